package engine

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// removeSegment erases the files of a segment that have these suffixes.
func (f *fixture) removeSegment(base int64, suffixes ...string) func() {
	return func() {
		for _, suffix := range suffixes {
			f.ok(f.disk.Remove(logFile(base, suffix)))
		}
	}
}

var wholeSegment = []string{".log", ".index", ".timeindex"}

func threeSegments(t *testing.T, config Config) *fixture {
	t.Helper()
	f := newFixture(t, config)
	for range 3 {
		f.fill(2)
		f.rollNow()
	}
	return f
}

func onlyReplica(o *Options) { o.OnlyReplica = func(context.Context, Partition) bool { return true } }

func TestAGapThatNothingExplainsIsDamage(t *testing.T) {
	f := newScrubFixture(t)
	f.restart(f.removeSegment(6, wholeSegment...))
	f.logged("offsets 6 to 11 are missing")
	for range 2 {
		equal(t, "damaged logs", len(f.engine.Damaged()), 1)
		f.kill()
	}
}

func TestAnOnlyReplicaIsServedAroundAGap(t *testing.T) {
	for _, name := range []string{"a removed segment", "a cut between batches"} {
		for _, stop := range []func(*fixture, ...func()){(*fixture).restart, (*fixture).kill} {
			t.Run(name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					f := newScrubFixture(t, onlyReplica)
					f.ok(f.engine.Checkpoint())
					contents, peer := f.contents(ReadToEnd), f.copyAsPeer()
					stop(f, func() { harms[name].do(f) })
					for range 2 {
						equal(t, "logs set aside", len(f.engine.Damaged()), 0)
						equal(t, "damage", f.damaged(), harms[name].want)
						f.servesAround()
						f.settle()
						f.kill()
					}
					f.mendThroughCrashes(peer, contents)
				})
			})
		}
	}
}

func TestAGapIsNotMendedWithAnAbortThatNoIndexHas(t *testing.T) {
	f := newFixture(t, DefaultConfig(), unthrottled)
	f.fill(1)
	f.rollNow()
	f.add(transactional(1, 0, "aborted=v"))
	f.add(marker(1, false))
	f.rollNow()
	f.fill(1)
	peer := f.copyAsPeer()
	f.restart(f.removeSegment(1, ".log"))
	f.fails(f.mendAll(peer), ErrCannotMend)
	equal(t, "damage", f.damaged(), "1-2")
}

func TestAGapThatMayHaveHeldAMarkerOrUnknownProducersSetsTheLogAside(t *testing.T) {
	for name, open := range map[string]bool{"a transaction was open": true, "no snapshot follows": false} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, DefaultConfig())
			f.add(transactional(1, 0, "k=v"))
			if open {
				f.fill(1)
			} else {
				f.add(marker(1, false))
			}
			for range 2 {
				f.rollNow()
				f.fill(2)
			}
			f.restart(f.removeSegment(2, wholeSegment...), func() {
				if !open {
					f.removeSegment(4, ".snapshot")()
				}
			})
			f.logged("offsets 2 to 3 are missing")
			for range 2 {
				equal(t, "damaged logs", len(f.engine.Damaged()), 1)
				f.kill()
			}
		})
	}
}

func TestALossThatOnlyAnotherReplicaCanConfirmMarksTheLog(t *testing.T) {
	compacted := func() *fixture {
		config := compacting()
		config.SegmentBytes = 200
		f := threeSegments(t, config)
		f.clean()
		return f
	}
	for name, lose := range map[string]func() *fixture{
		"the first segment": func() *fixture {
			f := threeSegments(t, DefaultConfig())
			f.restart(f.removeSegment(0, wholeSegment...))
			return f
		},
		"a segment that has yet to be compacted": func() *fixture {
			f := threeSegments(t, compacting())
			f.restart(f.removeSegment(2, wholeSegment...))
			return f
		},
		"a compacted segment": func() *fixture {
			f := compacted()
			f.restart(f.removeSegment(2, wholeSegment...))
			return f
		},
		"one that Kafka compacted, whose index is left": func() *fixture {
			f := compacted()
			f.restart(f.removeSegment(2, ".log"), func() { f.ok(f.disk.Remove("/a/t-0/millrace-gaps")) })
			return f
		},
	} {
		f := lose()
		equal(t, name, f.Incomplete(), true)
		f.restart()
		equal(t, name+", at the next start", f.Incomplete(), true)
	}
}

func TestGapsOfCompactionAndRetentionAreNoLoss(t *testing.T) {
	// Kafka's follower begins a segment at the first offset that it is sent, and has no checkpoint until it cleans.
	f := newFixture(t, DefaultConfig())
	for _, offset := range []int64{0, 3, 4} {
		_, err := f.Replicate(build(batch.Builder{BaseOffset: offset}, "k=v"), 0)
		f.ok(err)
	}
	f.appendMu.Lock()
	f.ok(f.roll(9))
	f.appendMu.Unlock()
	f.fill(1)
	f.restart()
	equal(t, "a copy of a compacted log", f.Incomplete(), false)

	f.ok(f.AdvanceStart(9))
	f.retain()
	f.kill()
	equal(t, "after retention", f.Incomplete(), false)
}

func TestTheInventoryTellsALostLogFromOneThatWasEmpty(t *testing.T) {
	f := newFixture(t, DefaultConfig(), twoDirs)
	never, recreated := Partition{Topic: "never"}, Partition{Topic: "recreated"}
	lost := func() int {
		return len(f.engine.TakeInventory(map[Partition]TopicID{testPartition: testTopicID, never: testTopicID, recreated: {2}}))
	}
	f.engine.TakeInventory(nil)
	f.create(recreated)
	f.fill(1)
	f.kill(func() { f.ok(f.disk.RemoveAll("/a/t-0")) })
	for range 2 {
		equal(t, "with a log removed", lost(), 1)
		f.restart()
	}
	f.restart(func() { f.ok(f.disk.RemoveAll("/b")) })
	for range 2 {
		equal(t, "with a disk gone, which may have had the only list", lost(), 3)
		f.restart()
	}
}

func TestFirstSegmentsThatGoWithoutACheckpointAreNoLoss(t *testing.T) {
	config := DefaultConfig()
	config.Delete, config.RetentionBytes = true, 150
	for name, drop := range map[string]func(*fixture){
		"a reset": func(f *fixture) {
			f.ok(f.Reset(100))
			f.fill(1)
		},
		"retention on a full disk": func(f *fixture) {
			f.disk.SetCapacity(1)
			f.fails(f.dir.enforceRetention(t.Context(), time.Now()), ErrDiskFull)
			f.disk.SetCapacity(1 << 30)
		},
	} {
		f := threeSegments(t, config)
		f.restart()
		drop(f)
		f.kill()
		equal(t, name+" took segments", f.Bounds().Start > 0, true)
		equal(t, "incomplete after "+name, f.Incomplete(), false)
	}
}

func TestAMovedLogStaysIncomplete(t *testing.T) {
	f := newFixture(t, DefaultConfig(), twoDirs)
	f.incomplete = true
	f.ok(f.local.MarkIncomplete())
	_, err := f.engine.CreateFuture(testPartition, "/b")
	f.ok(err)
	_, err = f.engine.PromoteFuture(testPartition)
	f.ok(err)
	f.restart()
	equal(t, "directory", f.Dir(), "/b")
	equal(t, "incomplete", f.Incomplete(), true)
}

func TestANewLogThatCannotBeListedHoldsUpNoOther(t *testing.T) {
	f := threeSegments(t, DefaultConfig())
	f.engine.TakeInventory(nil)
	f.create(Partition{Topic: "new"})
	f.kill(func() { f.disk.SetCapacity(1) })
	f.engine.TakeInventory(nil)
	f.ok(f.Truncate(2))
}

func TestACrashWhileFirstSegmentsGoIsNoLoss(t *testing.T) {
	config := DefaultConfig()
	config.Delete, config.RetentionBytes = true, 150
	for name, drop := range map[string]func(*fixture){
		"a reset":   func(f *fixture) { f.ok(f.Reset(100)) },
		"retention": (*fixture).retain,
		"retention on a full disk": func(f *fixture) {
			f.disk.SetCapacity(1)
			f.fails(f.dir.enforceRetention(t.Context(), time.Now()), ErrDiskFull)
			f.disk.SetCapacity(1 << 30)
		},
		"retention that erases at once, as an append has found the disk full": func(f *fixture) {
			f.disk.SetCapacity(1)
			f.dir.space.allowance.Store(0)
			_, err := f.Append(plain("a=b"), AppendOptions{})
			f.fails(err, ErrDiskFull)
			f.fails(f.dir.enforceRetention(t.Context(), time.Now()), ErrDiskFull)
			f.disk.SetCapacity(1 << 30)
		},
	} {
		f := threeSegments(t, config)
		f.restart()
		rng := rand.New(rand.NewPCG(1, 2))
		crash := func() []*memfs.FS { return []*memfs.FS{f.disk.Kill(), f.disk.PowerCut(rng)} }
		for i, disk := range f.crashesDuring(func() { drop(f) }, crash) {
			disk.SetCapacity(1 << 30)
			f.disk = disk
			f.open()
			equal(t, fmt.Sprint("incomplete after crash ", i, " during ", name), f.Incomplete(), false)
			f.ok(f.engine.Close())
		}
	}
}
