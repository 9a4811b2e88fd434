// Package voter runs one member of the quorum: an embedded etcd behind the controller listener.
//
// etcd supplies the consensus. What is decided here is who is a member: when a quorum may be founded, and how a node
// without a sound copy gets one. Both rest on one rule: a node that has lost its copy never votes under its old identity.
package voter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// Options are for [Start]. The caller has locked the quorum's directory.
type Options struct {
	quorum.Options
	Life   string
	Dialer *quorum.Dialer
	// HasLogs says that the node's log directories hold partitions, which a quorum without metadata would disown.
	HasLogs bool
	// OnMembers hears the addresses of the other members, again and again.
	OnMembers func(addresses []string)
}

// Voter is safe for concurrent use.
type Voter struct {
	options  Options
	settings config.Quorum
	dir      quorum.Dir
	log      *slog.Logger
	ticket   quorum.Ticket
	guests   guests
	port     *port

	member   atomic.Pointer[member]        // nil while etcd does not run
	standing atomic.Pointer[quorum.Report] // what to report meanwhile
	changing sync.Mutex                    // orders the leader's changes of members and roster

	alive   context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// New binds the controller listener. Nothing else happens until [Voter.Start].
func New(ctx context.Context, options Options) (*Voter, error) {
	v := &Voter{
		options: options, settings: options.Settings, dir: quorum.DirOf(options.Settings), log: options.Logger, ticket: quorum.NewTicket(),
	}
	v.stand(quorum.Report{State: quorum.Starting})
	if err := errors.Join(checkNoProxy(quorum.Addresses(v.settings.Voters)), writeTicket(v.dir, v.ticket)); err != nil {
		return nil, err
	}
	var err error
	if v.port, err = listen(ctx, v); err != nil {
		return nil, fmt.Errorf("cannot listen for the quorum; change %s in listeners: %w", v.settings.Listener.Name, err)
	}
	v.alive, v.stop = context.WithCancel(context.Background())
	return v, nil
}

// Start opens the node's copy, or begins to get one. Once it returns, the dialer keeps to the quorum of a copy that is sound.
func (v *Voter) Start() error {
	v.running.Go(v.port.accept)
	hasCopy, err := v.dir.HasCopy()
	if err == nil {
		err = claim(v.dir, v.settings.Node, hasCopy)
	}
	if err != nil {
		return err
	}
	var m *member
	if hasCopy && !isSuspect(v.dir) {
		m, err = v.open(nil)
	}
	v.running.Go(func() {
		if err := v.run(m, err); v.alive.Err() == nil {
			v.log.Error("the voter has failed, so the node stops; started again, it gets a new copy if the other voters have a leader", "error", err)
			v.options.OnFailure(fmt.Errorf("the quorum's voter in %s cannot go on: %w", v.dir, err))
		}
	})
	return nil
}

// run goes from one membership to the next, as a voter can be removed and added again, or have its copy replaced.
// It begins with what opening the copy gave, if that was tried.
func (v *Voter) run(m *member, err error) error {
	for {
		if m != nil {
			err = v.serve(m)
			v.member.Store(nil)
			m.close()
		}
		switch {
		case v.alive.Err() != nil, errors.Is(err, errHalted) && !errors.Is(err, errNeverRan):
			return err
		case errors.Is(err, errRemoved):
			v.log.Warn("this node has been removed from the quorum's voters")
			if err = v.dir.SetAside(); err != nil {
				return err
			}
		case err != nil:
			v.log.Warn("the voter's copy of the metadata cannot be used; it is replaced if the other voters have a leader", "error", err)
		}
		if m, err = v.enter(err); err != nil && !errors.Is(err, errRemoved) {
			return err
		}
	}
}

// open starts etcd on the node's copy, or on a new one that it gets from members.
func (v *Voter) open(members []quorum.Member) (*member, error) {
	if err := markSuspect(v.dir, true); err != nil { // as damage can also crash the process
		return nil, err
	}
	m, err := startMember(v.alive, v.memberOptions(v.dir.Copy(), members))
	if err != nil {
		return nil, err
	}
	if err = m.copy.Verify(v.alive); err == nil {
		err = markSuspect(v.dir, false)
	}
	if err == nil && !v.options.Dialer.KeepTo(m.quorum()) {
		err = errors.New("its copy is of another quorum than the one that its broker has joined")
	}
	if err != nil {
		if sched.IsClosed(m.StoppingNotify()) {
			err = errRemoved
		}
		m.close()
		return nil, cmp.Or(context.Cause(m.halted), err)
	}
	v.stand(quorum.Report{State: quorum.Starting})
	v.member.Store(m)
	return m, nil
}

func (v *Voter) memberOptions(dir string, members []quorum.Member) memberOptions {
	return memberOptions{
		self: quorum.Member{Node: v.settings.Node, Address: v.options.Address}, dir: dir, members: members,
		tls: ticketTLS(v.dir, v.ticket), log: v.log,
	}
}

func (v *Voter) stand(report quorum.Report) { v.standing.Store(&report) }

// Report returns what the voter says of itself.
func (v *Voter) Report() quorum.Report {
	report := *v.standing.Load()
	if m := v.member.Load(); m != nil {
		report = m.report()
	}
	report.Node, report.Life, report.Address = v.settings.Node, v.options.Life, v.options.Address
	report.Lineage = v.lineage()
	return report
}

func (v *Voter) lineage() quorum.Lineage {
	lineage := quorum.Lineage{Quorum: v.options.Dialer.Quorum()}
	if m := v.member.Load(); m != nil {
		lineage.Replaced, _ = znode.ReplacedQuorums(v.alive, m.copy) // Damage is for its upkeep to find.
	}
	return lineage
}

// Introduce adds a voter's part to its node's hello.
func (v *Voter) Introduce(hello *quorum.Hello) {
	hello.Address, hello.Ticket, hello.Running = v.options.Address, v.ticket, v.member.Load() != nil
}

// DialStore connects the node's own broker, without the network.
func (v *Voter) DialStore() (net.Conn, error) {
	m, err := v.storeMember()
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	m.clients.hand(far)
	return near, nil
}

// storeMember returns the member, if it can serve a store's client.
func (v *Voter) storeMember() (*member, error) {
	m := v.member.Load()
	switch report := v.Report(); {
	case m == nil || !report.State.Votes():
		return nil, fmt.Errorf("voter %d is %s", report.Node, report.State)
	case !m.roster().Formed:
		return nil, errors.New("the quorum waits for all of its founding voters")
	}
	return m, nil
}

// others returns the members but for this one.
func (v *Voter) others(members []quorum.Member) []quorum.Member {
	return slices.DeleteFunc(members, func(m quorum.Member) bool { return m.Node == v.settings.Node })
}

// Close hands the leadership on, and stops.
func (v *Voter) Close() {
	if m := v.member.Load(); m != nil {
		m.resign()
	}
	v.stop()
	v.port.close()
	v.running.Wait()
}
