package engine

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/producers"
)

// newForgetfulFollower has copied one batch each of more producers than it can remember, with ids from 0 on.
func newForgetfulFollower(t *testing.T, flood int64) *fixture {
	t.Helper()
	leader := newFixture(t, DefaultConfig())
	leader.flood(0, flood, named("flood"))
	f := newFixture(t, DefaultConfig(), fewProducers)
	f.ok(copyLog(f.Log, leader.Log))
	f.logged("forgot the idlest producers")
	return f
}

func TestTheRetryOfAForgottenProducerIsNotWrittenTwice(t *testing.T) {
	const flood = 4 * producerLimitInTests
	for name, interrupt := range interruptions {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newForgetfulFollower(t, flood)
				interrupt(f)
				for range 3 {
					f.refused(idempotent(0, 0, 0, "k=v"), AppendOptions{}, ErrTooManyProducers)
					time.Sleep(producers.LongestRetry / 3)
				}
				f.refused(idempotent(0, 0, 1, "it has given=the first up"), AppendOptions{}, ErrFirstBatchMissing)
				f.add(idempotent(0, 0, 1, "it has given=the first up"))
			})
		})
	}
}

func TestWhatCannotRepeatAForgottenBatchIsNotHeldBack(t *testing.T) {
	const flood = 4 * producerLimitInTests
	f := newForgetfulFollower(t, flood)
	f.add(idempotent(flood, 0, 0, "a later=id"))
	f.add(idempotent(0, 1, 0, "a later=epoch"))

	next := idempotent(1, 0, 1, "known=again")
	next.SetBaseOffset(f.Bounds().End)
	_, err := f.Replicate(next, 0)
	f.ok(err)
	f.refused(idempotent(1, 0, 0, "k=v"), AppendOptions{}, ErrTooManyProducers)
	equal(t, "duplicate", f.add(idempotent(1, 0, 1, "known=again")).Duplicate, true)
	f.add(idempotent(1, 0, 2, "a later=sequence"))
}

func TestProducersOutlastDamageThatIsDeleted(t *testing.T) {
	for name, c := range map[string]struct {
		start, cut int64
		erased     bool
	}{
		"a cut above it":        {start: 3, cut: 4},
		"a cut at the start":    {start: 4, cut: 4},
		"a cut after retention": {start: 5, cut: 6, erased: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, DefaultConfig(), replicated, unthrottled)
			f.add(idempotent(1, 0, 0, "k000=value"))
			f.fill(4)
			f.rollNow()
			f.fill(1)
			f.add(idempotent(1, 0, 1, "k=v"))
			f.SetHighWatermark(c.start)
			f.ok(f.Sync(7))
			f.ok(f.removeSnapshots(func(int64) bool { return true })) // As a roll with many producers leaves none.
			f.edit(logFile(0, ".log"), flip(filledSize+70))
			f.scrub()
			f.ok(f.AdvanceStart(c.start))
			if c.erased {
				f.ok(f.removeSnapshots(func(int64) bool { return true }))
				f.retain()
			}
			f.ok(errors.Join(f.Truncate(c.cut), f.engine.Checkpoint()))
			for range 2 {
				equal(t, "a deleted batch is a duplicate", f.add(idempotent(1, 0, 0, "k000=value")).Duplicate, true)
				f.kill()
			}
			equal(t, "a truncated one is", f.add(idempotent(1, 0, 1, "k=v")).Duplicate, false)
		})
	}
}
