package voter

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store/etcd"
)

const (
	// roundInterval is how often a member looks at what is due, and formingInterval how often until the quorum has formed.
	roundInterval, formingInterval = 200 * time.Millisecond, 10 * time.Millisecond
	upkeepInterval                 = 5 * time.Minute
	// A database is rewritten when this much of it is free, and more than is in use.
	minFreeBytes = 32 << 20
)

var errRemoved = errors.New("it has been removed")

// serve does a member's duties, and returns why they have ended.
func (v *Voter) serve(m *member) error {
	ctx, end := context.WithCancelCause(v.alive)
	defer context.AfterFunc(m.halted, func() { end(context.Cause(m.halted)) })()
	var duties sync.WaitGroup
	duties.Go(func() { v.makeRounds(ctx, m) })
	duties.Go(func() { catchUpOnce(ctx, m) })
	duties.Go(func() { v.reap(ctx, m) })
	duties.Go(func() { end(v.keepUp(ctx, m)) })
	select {
	case <-ctx.Done():
	case <-m.StoppingNotify():
		end(errRemoved)
	}
	m.within(stopTime, duties.Wait)
	cause := context.Cause(ctx)
	if errors.Is(cause, errHalted) || errors.Is(cause, etcd.ErrDamaged) {
		return errors.Join(cause, markSuspect(v.dir, true))
	}
	return cause
}

func catchUpOnce(ctx context.Context, m *member) {
	for !m.caughtUp.Load() && sched.Sleep(ctx, formingInterval) == nil {
		if m.Leader() != 0 {
			attempt, cancel := context.WithTimeout(ctx, electionTicks*tick)
			_ = m.catchUp(attempt) // The loop finds out.
			cancel()
		}
	}
}

func (v *Voter) makeRounds(ctx context.Context, m *member) {
	m.electAlone(ctx)
	var state quorum.State
	formed := false
	for pause := time.Duration(0); sched.Sleep(ctx, pause) == nil; {
		v.announce(m.members())
		if m.leads() {
			round, cancel := context.WithTimeout(ctx, quorum.CallTime/2)
			v.tend(round, m)
			cancel()
		}
		if now := m.report().State; now != state {
			state = now
			v.log.Info("the voter's state has changed", "state", state, "term", m.Term())
		}
		if pause = formingInterval; !formed && m.roster().Formed {
			formed = v.dropSeed()
		}
		if formed || !m.leads() {
			pause = roundInterval
		}
	}
}

func (v *Voter) announce(members []quorum.Member) {
	var addresses []string
	for _, other := range v.others(slices.Clone(members)) {
		addresses = append(addresses, other.Address)
	}
	v.options.OnMembers(addresses)
}

// dropSeed keeps a later founding from going back to old metadata. It reports whether the seed is gone.
func (v *Voter) dropSeed() bool {
	err := v.dir.DropSeed()
	if err != nil {
		v.port.refusals.Warn("cannot remove the metadata with which the quorum was founded", "error", err)
	}
	return err == nil
}

// keepUp looks for damage, and gives back the room that compaction has freed.
func (v *Voter) keepUp(ctx context.Context, m *member) error {
	for sched.Sleep(ctx, upkeepInterval) == nil {
		if err := m.copy.Verify(ctx); errors.Is(err, etcd.ErrDamaged) {
			return err
		}
		if err := m.shrink(); err != nil {
			v.log.Warn("cannot shrink the quorum's database", "error", err)
		}
	}
	return ctx.Err()
}

// shrink rewrites a database that is mostly free.
func (m *member) shrink() error {
	m.Backend().ForceCommit() // Pages count as free only after the next commit, which a quiet cluster never makes.
	if used := m.Backend().SizeInUse(); m.Backend().Size()-used <= max(used, minFreeBytes) {
		return nil
	}
	m.resign() // It answers nothing meanwhile.
	return m.Defragment()
}
