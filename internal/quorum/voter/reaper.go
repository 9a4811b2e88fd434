package voter

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store/etcd"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// A lease is long, as a short one evicts brokers that are merely slow. One ends early only on proof that its process is
// gone: a majority of voters has lost its presence, and finds that its host refuses connections to its port.

const probeTime = time.Second

// reap has the leader end the sessions of dead brokers.
func (v *Voter) reap(ctx context.Context, m *member) {
	for sched.Sleep(ctx, roundInterval/2) == nil {
		if !m.leads() {
			continue
		}
		holders, _ := m.copy.Holders(ctx) // The next round tries again.
		var probing sync.WaitGroup
		for session, holder := range holders {
			if holder.Life == "" || v.IsPresent(holder.Life) {
				continue
			}
			probing.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, probeTime)
				defer cancel()
				if !v.findsDead(ctx, holder.Life) || !v.majorityAgrees(ctx, m, holder.Life) {
					return
				}
				if _, err := m.LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: session}); err == nil {
					v.log.Warn("ended the session of a broker whose port refuses connections", "broker", holder.Broker)
				}
			})
		}
		probing.Wait()
	}
}

// majorityAgrees counts this voter in, and waits for no more answers than it needs.
func (v *Voter) majorityAgrees(ctx context.Context, m *member, life string) bool {
	var voters []string
	for _, other := range v.others(m.members()) {
		if !other.Learner {
			voters = append(voters, other.Address)
		}
	}
	ctx, enough := context.WithCancel(ctx)
	defer enough()
	var missing atomic.Int32
	missing.Store(int32(len(voters)+1) / 2)
	var asking sync.WaitGroup
	for _, address := range voters {
		asking.Go(func() {
			answer, err := v.options.Dialer.Call(ctx, address, quorum.Call{Verb: quorum.Probe, Life: life})
			if err == nil && answer.Yes && missing.Add(-1) == 0 {
				enough()
			}
		})
	}
	asking.Wait()
	return missing.Load() <= 0
}

// IsPresent reports whether the voter is in contact with a process.
func (v *Voter) IsPresent(life string) bool {
	return life == v.options.Life || v.guests.has(func(g guest) bool { return g.Life == life })
}

// findsDead dials only what the broker has registered, whoever asks.
func (v *Voter) findsDead(ctx context.Context, life string) bool {
	m := v.member.Load()
	if m == nil || v.IsPresent(life) {
		return false
	}
	address, found := registeredAddress(ctx, m.copy, life)
	if !found {
		return false
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close() // It has told us enough.
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// registeredAddress returns where the other brokers reach the one that a process has registered.
func registeredAddress(ctx context.Context, tree etcd.Copy, life string) (address string, found bool) {
	holders, _ := tree.Holders(ctx) // What cannot be read proves nothing.
	brokers, _, _ := znode.Brokers(ctx, tree)
	for _, broker := range brokers {
		stat, _, _ := tree.Exists(ctx, znode.BrokerPath(broker.ID))
		if holder, held := holders[stat.EphemeralOwner]; held && holder.Life == life {
			endpoint, found := broker.Endpoint(holder.Listener)
			return endpoint.Address(), found
		}
	}
	return "", false
}
