package voter

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/store/etcd"
)

// leader changes who votes. It lasts for one change.
type leader struct {
	voter  *Voter
	etcd   *member
	roster etcd.Roster
}

func (v *Voter) asLeader(ctx context.Context, change func(leader) error) error {
	v.changing.Lock()
	defer v.changing.Unlock()
	m := v.member.Load()
	if m == nil || !m.leads() {
		return fmt.Errorf("voter %d does not lead", v.settings.Node)
	}
	if err := m.catchUp(ctx); err != nil {
		return err
	}
	roster, err := m.copy.Roster(ctx)
	if err != nil {
		return err
	}
	defer func() { v.announce(m.members()) }()
	return change(leader{v, m, roster})
}

// join makes a node a learner under a new identity. Its former one has promised and stored what it no longer knows.
func (l leader) join(ctx context.Context, node int32, address string) error {
	_, _, malformed := net.SplitHostPort(address)
	switch {
	case malformed != nil:
		return final("%v", malformed)
	case !slices.Contains(l.roster.Voters, node):
		return final("node %d is not a voter; to make it one, run `millrace quorum add --node %[1]d`", node)
	case l.isRunning(node):
		return fmt.Errorf("another process is voter %d; give each node its own node.id", node)
	}
	if err := l.dropMember(ctx, node); err != nil {
		return err
	}
	learner := membership.Member{ID: types.ID(rand.Uint64() | 1)}
	learner.Name, learner.PeerURLs, learner.IsLearner = memberName(node), peerURLs(address).StringSlice(), true
	_, err := l.etcd.AddMember(ctx, learner)
	return err
}

func (l leader) isRunning(node int32) bool {
	return node == l.voter.settings.Node || l.voter.guests.has(func(g guest) bool { return g.Node == node && g.Running })
}

func (l leader) dropMember(ctx context.Context, node int32) error {
	for _, m := range l.etcd.Cluster().Members() {
		if describeMember(m).Node == node {
			if _, err := l.etcd.RemoveMember(ctx, uint64(m.ID)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l leader) add(ctx context.Context, node int32) error {
	switch {
	case slices.Contains(l.roster.Voters, node):
		return nil
	case len(l.roster.Voters) >= config.MaxVoters:
		return final("a quorum has at most %d voters", config.MaxVoters)
	}
	l.roster.Voters = append(l.roster.Voters, node)
	slices.Sort(l.roster.Voters)
	return l.roster.Write(ctx, l.etcd)
}

func (l leader) remove(ctx context.Context, node int32) error {
	var staying, running int
	for _, m := range l.etcd.members() {
		if m.Node != node && !m.Learner {
			staying++
			if l.isRunning(m.Node) {
				running++
			}
		}
	}
	switch {
	case staying == 0:
		return final("node %d is the only voter", node)
	case running <= staying/2:
		return final("that would leave %d voters, of which %d run: no majority", staying, running)
	case node == l.voter.settings.Node:
		l.etcd.resign()
		return errors.New("the leader hands over first")
	}
	// The roster comes first, or the node would join again. If the rest fails, tend finishes it.
	l.roster.Voters = slices.DeleteFunc(l.roster.Voters, func(other int32) bool { return other == node })
	if err := l.roster.Write(ctx, l.etcd); err != nil {
		return err
	}
	return l.dropMember(ctx, node)
}

// chore returns the next change that needs no call, or nil. It reads nothing but memory and the roster.
func (l leader) chore() func(context.Context) error {
	voting := 0
	for _, listed := range l.etcd.Cluster().Members() {
		m := describeMember(listed)
		switch address := l.addressOf(m.Node); {
		case !slices.Contains(l.roster.Voters, m.Node) && m.Node != l.voter.settings.Node:
			return func(ctx context.Context) error { return l.dropMember(ctx, m.Node) }
		case address != "" && address != m.Address && !m.Learner:
			listed.PeerURLs = peerURLs(address).StringSlice()
			return func(ctx context.Context) error { _, err := l.etcd.UpdateMember(ctx, *listed); return err }
		case !m.Learner:
			voting++
		}
	}
	if !l.roster.Formed && voting == len(l.roster.Voters) {
		l.roster.Formed = true
		return func(ctx context.Context) error { return l.roster.Write(ctx, l.etcd) }
	}
	return nil
}

// promote gives a vote to each learner that has caught up.
func (l leader) promote(ctx context.Context) {
	for _, m := range l.etcd.Cluster().Members() {
		node := describeMember(m).Node
		if m.IsLearner && l.voter.guests.has(func(g guest) bool { return g.Node == node }) {
			if _, err := l.etcd.PromoteMember(ctx, uint64(m.ID)); err == nil {
				l.voter.log.Info("a voter has joined the quorum", "node", node)
			}
		}
	}
}

// addressOf returns where a running voter says that it is, or "" unless all that claim its id agree.
func (l leader) addressOf(node int32) string {
	if node == l.voter.settings.Node {
		return l.voter.options.Address
	}
	claims := l.voter.guests.where(func(g guest) bool { return g.Node == node && g.Running })
	if len(claims) == 0 || slices.ContainsFunc(claims, func(g guest) bool { return g.Address != claims[0].Address }) {
		return ""
	}
	return claims[0].Address
}

// tend does what is due. Most of the time that is nothing, which it finds without asking the other members.
func (v *Voter) tend(ctx context.Context, m *member) {
	roster := m.roster()
	hasLearner := slices.ContainsFunc(m.members(), func(m quorum.Member) bool { return m.Learner })
	if len(roster.Voters) == 0 || !hasLearner && (leader{v, m, roster}).chore() == nil {
		return
	}
	err := v.asLeader(ctx, func(l leader) error {
		l.promote(ctx)
		if chore := l.chore(); chore != nil {
			return chore(ctx)
		}
		return nil
	})
	if err != nil {
		v.log.Debug("cannot change the quorum's members yet", "error", err)
	}
}
