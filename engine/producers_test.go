package engine

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// interruptions are the ways in which a log comes to rebuild its producers.
var interruptions = map[string]func(*fixture){
	"at once":         func(*fixture) {},
	"after a restart": func(f *fixture) { f.restart() },
	"after a kill":    func(f *fixture) { f.kill() },
	"after a roll and a kill": func(f *fixture) {
		f.rollNow()
		f.ok(f.flushRolled())
		f.kill()
	},
	"after a truncation": func(f *fixture) {
		f.fill(1)
		f.ok(f.Truncate(f.end - 1))
	},
	"on a follower": func(f *fixture) {
		follower := f.create(Partition{Topic: "copy"})
		f.ok(copyLog(follower, f.Log))
		f.Log = follower
	},
}

func (f *fixture) expireProducersAfter(wait time.Duration) {
	f.t.Helper()
	f.ok(f.dir.expireProducers(context.Background(), time.Now().Add(wait)))
}

// dropSnapshotNotes leaves the snapshot at offset as Kafka would have written it.
func (f *fixture) dropSnapshotNotes(offset int64) {
	f.edit(logFile(offset, logdir.SnapshotSuffix), func(data []byte) []byte {
		entries, err := producers.DecodeSnapshot(data)
		f.ok(err)
		return producers.EncodeSnapshot(slices.DeleteFunc(entries, producers.SnapshotEntry.IsNote))
	})
}

func stamped(id int64, at time.Time) batch.Batch {
	b := batch.Builder{Producer: &batch.Producer{ID: id}}
	b.Add(at.UnixMilli(), []byte("k"), []byte("v"))
	return b.Build()
}

func TestANewProducerMustBeginAtZero(t *testing.T) {
	for name, interrupt := range interruptions {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, DefaultConfig())
			f.add(idempotent(1, 0, 0, "k=v"))
			f.expireProducersAfter(25 * time.Hour)
			interrupt(f)
			for _, sequence := range []int32{1, 2, 1} {
				f.refused(idempotent(2, 0, sequence, "k=v"), AppendOptions{}, ErrFirstBatchMissing)
			}
			f.add(idempotent(2, 0, 0, "k=v"))
			f.add(idempotent(2, 0, 1, "k=v"))
			f.add(idempotent(1, 0, 1, "the expired one=goes on"))
		})
	}
}

func TestAProducerThatMayBeForgottenBeginsAnywhere(t *testing.T) {
	for name, forget := range map[string]func(*fixture){
		"a snapshot of Kafka's": func(f *fixture) { f.restart(func() { f.dropSnapshotNotes(1) }) },
		"a late start":          func(f *fixture) { f.ok(f.Reset(10)) },
		"a late start, saved": func(f *fixture) {
			f.ok(f.Reset(10))
			f.fill(1)
			f.restart()
		},
		"a gap in what is copied": func(f *fixture) {
			b := plain("k=v")
			b.SetBaseOffset(10)
			_, err := f.Replicate(b, 0)
			f.ok(err)
		},
		"a marker after expiry": func(f *fixture) {
			f.add(transactional(7, 0, "k=v"))
			f.add(marker(7, true))
			f.expireProducersAfter(25 * time.Hour)
			f.add(marker(7, false))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, DefaultConfig())
			f.fill(1)
			forget(f)
			f.add(idempotent(7, 0, 40, "k=v"))

			f.refused(idempotent(6, 0, 41, "k=v"), AppendOptions{MayOvertake: true}, ErrFirstBatchMissing)
			f.refused(idempotent(6, 0, 42, "k=v"), AppendOptions{}, ErrFirstBatchMissing)
			_, err := f.Append(idempotent(6, 0, 41, "k=v"), AppendOptions{MayOvertake: true})
			f.ok(err)
		})
	}
}

func TestNoBatchOvertakesAFirstWhoseWriteFailed(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.ok(f.Reset(10))
	f.failCalls(memfs.OpWrite, ".log", syscall.ENOSPC)
	f.refused(idempotent(1, 0, 5, "k=v"), AppendOptions{}, ErrDiskFull)
	f.disk.SetHook(nil)
	f.refused(idempotent(1, 0, 6, "k=v"), AppendOptions{}, ErrFirstBatchMissing)
	f.add(idempotent(1, 0, 5, "k=v"))
}

func TestAProducerWithNoEarlierBatchIsLetInInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // As when its topic has been deleted and made again.
		f := newFixture(t, DefaultConfig())
		f.refused(idempotent(1, 0, 39, "given=up"), AppendOptions{}, ErrFirstBatchMissing)
		for range 10 {
			f.refused(idempotent(1, 0, 40, "k=v"), AppendOptions{}, ErrFirstBatchMissing)
			time.Sleep(time.Second)
		}
		f.add(idempotent(1, 0, 40, "k=v"))
	})
}

func TestProducersExpireByTheBrokersClock(t *testing.T) {
	for name, interrupt := range interruptions {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, DefaultConfig())
			f.add(stamped(1, time.Now().Add(-48*time.Hour)))
			f.add(stamped(2, time.Now().Add(48*time.Hour)))
			interrupt(f)
			f.expireProducersAfter(23 * time.Hour)
			equal(t, "producers", len(f.Producers()), 2)
			f.expireProducersAfter(25 * time.Hour)
			equal(t, "producers", len(f.Producers()), 0)
		})
	}
}

func TestRestartsDoNotKeepAProducerAlive(t *testing.T) {
	for _, fromKafka := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, DefaultConfig())
			f.add(stamped(1, time.Now().Add(-48*time.Hour)))
			f.restart(func() {
				if fromKafka {
					f.dropSnapshotNotes(1)
				}
			})
			for _, want := range []int{1, 1, 0} {
				time.Sleep(10 * time.Hour)
				f.fill(1)
				f.restart()
				f.expireProducersAfter(0)
				equal(t, "producers", len(f.Producers()), want)
			}
		})
	}
}

func TestCompactionKeepsTheLastBatchOfAProducerOfOldRecords(t *testing.T) {
	config := DefaultConfig()
	config.Compact, config.MinCleanableRatio = true, 0
	f := newFixture(t, config)
	old := time.Now().Add(-48 * time.Hour)
	f.add(stamped(1, old))
	f.add(plain("k=later"))
	f.rollNow()
	f.expireProducersAfter(0)
	f.clean()
	equal(t, "records", f.contents(ReadToEnd), "1:k=later")
	interruptions["on a follower"](f)
	equal(t, "duplicate", f.add(stamped(1, old)).Duplicate, true)
}

const producerLimitInTests = 200

func fewProducers(o *Options) { o.MaxProducers = producerLimitInTests }

// flood offers n new producers with ids from first on, and returns how many got in.
func (f *fixture) flood(first, n int64, clientOf func(id int64) Client) (admitted int) {
	f.t.Helper()
	for id := first; id < first+n; id++ {
		if _, err := f.Append(idempotent(id, 0, 0, "k=v"), AppendOptions{Client: clientOf(id)}); err == nil {
			admitted++
		} else {
			f.fails(err, ErrTooManyProducers)
		}
	}
	return admitted
}

func named(name string) func(int64) Client { return func(int64) Client { return Client{ID: name} } }

func TestAFloodOfProducersIsHeldBackAndNobodyForgotten(t *testing.T) {
	f := newFixture(t, DefaultConfig(), fewProducers)
	equal(t, "of the flood", f.flood(0, 1000, named("flood")), producerLimitInTests)
	f.logged("millrace.max.producers")
	equal(t, "of another client", f.flood(1000, 5, named("other")), 5)
	equal(t, "under made-up names", f.flood(2000, 1000, func(id int64) Client { return Client{ID: fmt.Sprint(id)} }), 20)
	equal(t, "of another host", f.flood(3000, 5, func(int64) Client { return Client{Host: netip.IPv6Loopback()} }), 5)
	equal(t, "of ever new users", f.flood(4000, 1000, func(id int64) Client { return Client{Principal: fmt.Sprint(id)} }), 20)
	f.add(marker(5000, true))
	for range 2 {
		f.expireProducersAfter(producers.LongestRetry - time.Minute)
		equal(t, "the first producer is remembered", f.add(idempotent(0, 0, 0, "k=v")).Duplicate, true)
		f.kill()
	}
}

func TestLongIdleProducersOfAnyLogMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, DefaultConfig(), fewProducers, func(o *Options) { sched.Choose(o, nil) })
		f.add(transactional(1000, 0, "k=v"))
		f.flood(0, 100, named("flood"))
		idle := f.Log
		time.Sleep(2 * producers.LongestRetry)
		equal(t, "producers while there is room", len(idle.Replica().Producers()), 101)
		f.Log = f.create(Partition{Topic: "busy"})
		f.flood(0, 99, named("flood"))
		synctest.Wait()
		equal(t, "producers with an open transaction", len(idle.Replica().Producers()), 1)
		equal(t, "admitted", f.flood(100, 1000, named("flood")), 100)
	})
}

func TestDroppedProducersNoLongerCount(t *testing.T) {
	for name, drop := range map[string]func(*fixture) error{
		"truncated": func(f *fixture) error { return f.Truncate(0) },
		"reset":     func(f *fixture) error { return f.Reset(1000) },
		"deleted":   func(f *fixture) error { return f.engine.Delete(testPartition) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, DefaultConfig(), fewProducers)
			f.flood(0, 1000, named("flood"))
			f.ok(drop(f))
			f.Log = f.create(testPartition)
			equal(t, "admitted", f.flood(1000, 1000, named("flood")), producerLimitInTests)
			f.ok(f.engine.Close())
			equal(t, "producers of closed logs", f.engine.producers.Total(), 0)
			equal(t, "producers of clients", f.engine.producers.Admitted(), 0)
		})
	}
}

func TestAFollowerRemembersAllThatTwoLeadersLetIn(t *testing.T) {
	leader := newFixture(t, DefaultConfig())
	leader.flood(0, 2*producerLimitInTests*5/4, named("flood"))
	f := newFixture(t, DefaultConfig(), fewProducers)
	f.ok(copyLog(f.Log, leader.Log))
	equal(t, "the first producer is remembered", f.add(idempotent(0, 0, 0, "k=v")).Duplicate, true)
}

func TestAFollowerRefusesNoProducerAndStaysBounded(t *testing.T) {
	const flood = 3000
	leader := newFixture(t, DefaultConfig())
	leader.add(transactional(flood, 0, "k=v"))
	leader.flood(0, flood, named("flood"))
	f := newFixture(t, DefaultConfig(), fewProducers)
	quiet := f.create(Partition{Topic: "quiet"})
	_, err := quiet.Append(idempotent(1, 0, 0, "k=v"), AppendOptions{})
	f.ok(err)
	f.ok(copyLog(f.Log, leader.Log))
	equal(t, "producers of another log", len(quiet.Replica().Producers()), 1)
	for range 2 {
		equal(t, "bounds", f.Bounds(), leader.Bounds())
		equal(t, "the limit holds", len(f.Producers()) <= 3*producerLimitInTests, true)
		equal(t, "all that a leader lets in are remembered", f.add(idempotent(flood-producerLimitInTests, 0, 0, "k=v")).Duplicate, true)
		f.kill()
	}
}
