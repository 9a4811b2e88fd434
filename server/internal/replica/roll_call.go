package replica

import (
	"context"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// RollCall lets one request find out whether this broker has been succeeded
// without hearing of it. A successor comes from the in-sync set and stops
// fetching, so there is none if each member has sent a fetch since the request came.
//
// A fetch that arrives later may have been sent earlier. It proves something only
// if the reply before it, on its connection, was made after the roll call began.
type RollCall struct {
	number   uint64
	deadline time.Time
	waited   time.Duration
}

// NewRollCall begins one that lasts for limit. Nobody is asked anything until Confirm.
func (m *Manager) NewRollCall(limit time.Duration) *RollCall {
	return &RollCall{number: m.rollCalls.Add(1), deadline: time.Now().Add(limit)}
}

// LatestRollCall returns the number of the last one begun.
func (m *Manager) LatestRollCall() uint64 { return m.rollCalls.Load() }

// Confirm waits until the in-sync followers of p have answered, and hold all that its
// log does now. It fails when the leader epoch ends, or the roll call does.
func (c *RollCall) Confirm(ctx context.Context, p *Partition, leaderEpoch int32) error {
	end := int64(math.MaxInt64) // which no follower has, should this broker not lead yet
	p.asLeader(func() { end = p.log.Bounds().End })
	return c.await(ctx, p, leaderEpoch, end)
}

// Hear is Confirm for a caller to whom it does not matter how far the followers have got.
func (c *RollCall) Hear(ctx context.Context, p *Partition, leaderEpoch int32) error {
	return c.await(ctx, p, leaderEpoch, math.MinInt64)
}

func (c *RollCall) await(ctx context.Context, p *Partition, leaderEpoch int32, end int64) (err error) {
	var present bool
	p.asLeader(func() {
		present = p.leaderEpoch == leaderEpoch && p.leader.AllPresent(c.number, end)
		if !present {
			p.leader.CallRoll(c.number, time.Now())
			p.notifyLocked(RollCalled)
		}
	})
	if present {
		return nil
	}
	defer func(began time.Time) { c.waited += time.Since(began) }(time.Now())
	done := func() bool {
		present, err = p.allPresent(leaderEpoch, c.number, end)
		return present || err != nil
	}
	if !p.await(ctx, c.deadline, done) {
		return kerr.RequestTimedOut
	}
	return err
}

// Waited returns how long Confirm has waited in all.
func (c *RollCall) Waited() time.Duration { return c.waited }

func (p *Partition) allPresent(leaderEpoch int32, number uint64, end int64) (bool, error) {
	if err := p.roleMu.RLock(); err != nil {
		return false, err
	}
	defer p.roleMu.RUnlock()
	if err := p.checkLocked(leaderEpoch, true); err != nil {
		return false, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.leader.AllPresent(number, end), nil
}

// answerRollLocked reports whether the follower must fetch once more. The caller holds both locks.
func (p *Partition) answerRollLocked(read *Read) (again bool) {
	follower := p.leader.Follower(read.Follower)
	if !p.leader.Unanswered(follower) {
		return false
	}
	if follower.Answer(read.AfterRollCall, time.Now()) {
		p.notifyLocked(AttendanceChanged)
	}
	return p.leader.Unanswered(follower)
}
