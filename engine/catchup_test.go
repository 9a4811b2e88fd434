package engine

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/segment/batch"
)

const copier, copierPatience = 2, time.Minute

// copyBatch takes f one batch closer to source, as a follower that is behind does.
func (f *fixture) copyBatch(source *fixture) error {
	f.t.Helper()
	var r Range
	defer r.Release()
	end := f.Bounds().End
	f.ok(source.Read(end, ReadOptions{MaxBytes: 1, AtLeastOne: true, Isolation: ReadToEnd}, &r))
	records := make([]byte, r.Len())
	_, err := r.ReadAt(records, 0)
	f.ok(err)
	_, err = f.CatchUp(records, 9, Source{Hold: source.Hold(copier, end, copierPatience), Arrival: source.Arrival(end)})
	return err
}

func (f *fixture) copyAll(source *fixture) error {
	f.t.Helper()
	for f.Bounds().End < source.Bounds().End {
		if err := f.copyBatch(source); err != nil {
			return err
		}
	}
	source.ReleaseHold(copier)
	return nil
}

// deleteAndPurge has key a deleted, and runs the cleaner before and after the tombstone's horizon.
func (f *fixture) deleteAndPurge(meanwhile func()) {
	f.t.Helper()
	f.add(plain("a"))
	f.add(plain("z=1"))
	f.compactAll()
	time.Sleep(61 * time.Minute)
	meanwhile()
	f.clean()
}

func TestTombstonesWaitForAReplicaThatIsCatchingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, follower := newFixture(t, compacting()), newFixture(t, compacting())
		leader.add(plain("a=1"))
		leader.add(plain("b=1"))
		leader.add(plain("c=1"))
		follower.ok(follower.copyBatch(leader))
		leader.deleteAndPurge(func() { follower.ok(follower.copyBatch(leader)) })
		equal(t, "held", leader.contents(ReadToEnd), "1:b=1 2:c=1 3:a 4:z=1")

		follower.ok(follower.copyAll(leader))
		leader.clean()
		equal(t, "released", leader.contents(ReadToEnd), "1:b=1 2:c=1 4:z=1")

		// The tombstone came with a horizon that has passed. A copy of this copy may have just read its value.
		follower.rollNow()
		_, err := newCleaner(follower.engine, follower.engine.opts.Cleaner).compact(t.Context(), follower.Log)
		follower.ok(err)
		equal(t, "the follower's first pass", follower.contents(ReadToEnd), "1:b=1 2:c=1 3:a 4:z=1")
		follower.clean()
		equal(t, "the follower's second pass", follower.contents(ReadToEnd), "1:b=1 2:c=1 4:z=1")
	})
}

func TestACopyThatFellSilentIsStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, follower := newFixture(t, compacting()), newFixture(t, compacting())
		leader.add(plain("a=1"))
		leader.add(plain("b=1"))
		follower.ok(follower.copyBatch(leader))
		leader.deleteAndPurge(func() {})
		equal(t, "the leader", leader.contents(ReadToEnd), "1:b=1 3:z=1")
		follower.fails(follower.copyAll(leader), ErrStaleCopy)
		follower.restart()
		follower.fails(follower.copyAll(leader), ErrStaleCopy)
		equal(t, "the stale copy has no gap", follower.contents(ReadToEnd), "0:a=1 1:b=1")
	})
}

func TestStartingOverKeepsTheFirstOldCopyUntilItIsDropped(t *testing.T) {
	f := newFixture(t, compacting())
	startOver := func() {
		t.Helper()
		var err error
		f.Log, err = f.engine.StartOver(testPartition)
		f.ok(err)
		equal(t, "the new log", f.Bounds().End, 0)
		equal(t, "its topic", f.TopicID(), testTopicID)
		f.restart()
	}
	f.add(plain("a=whole"))
	startOver()
	f.add(plain("a=partial"))
	startOver()
	kept := f.names("/a", "*-stray")
	equal(t, "old copies", len(kept), 1)
	f.edit("/a/"+kept[0]+"/00000000000000000000.log", func(data []byte) []byte {
		equal(t, "the first is kept", strings.Contains(string(data), "whole"), true)
		return data
	})
	f.ok(f.engine.DropSuperseded(testPartition))
	equal(t, "old copies once dropped", len(f.names("/a", "*-stray")), 0)

	startOver()
	f.ok(f.engine.Delete(testPartition))
	equal(t, "old copies of a deleted log", len(f.names("/a", "*-stray")), 0)
}

func TestAnOldCopyIsReinstatedWhileItIsTheLonger(t *testing.T) {
	for copied, want := range map[int]string{0: "1:b=old 2:c=old", 1: "1:b=old 2:c=old", 2: "1:k001=value 2:k002=value"} {
		f := newFixture(t, compacting())
		f.add(plain("a=old"))
		f.add(plain("b=old", "c=old"))
		f.ok(f.AdvanceStart(1))
		_, err := f.engine.StartOver(testPartition)
		f.ok(err)
		f.kill()
		f.fill(copied)
		f.ok(f.engine.Reinstate(t.Context(), testPartition, testTopicID))
		f.Log = f.create(testPartition)
		equal(t, "contents", f.contents(ReadToEnd), want)
		f.add(plain("d=new"))
		f.restart()
		equal(t, "contents after a restart", f.contents(ReadToEnd), want+" 3:d=new")
	}
}

func TestAnOldCopyThatIsNotReinstatedIsLeftToTheOperator(t *testing.T) {
	f := newFixture(t, compacting())
	f.add(plain("a=old"))
	_, err := f.engine.StartOver(testPartition)
	f.ok(err)
	f.ok(f.engine.Reinstate(t.Context(), testPartition, TopicID{9}))
	f.restart()
	equal(t, "records, for another topic", f.count(), 0)
	_, err = f.engine.StartOver(testPartition)
	f.ok(err)
	equal(t, "old copies, as the second is no partial one", len(f.names("/a", "*-stray")), 2)
}

func TestCompactionKeepsTheLastRecord(t *testing.T) {
	for name, c := range map[string]struct {
		last        []batch.Batch
		idle, later string
	}{
		"a tombstone": {[]batch.Batch{plain("b", "a")}, "3:a", "4:z=1"},
		"a marker":    {[]batch.Batch{transactional(1, 0, "b", "a"), marker(1, true)}, "", "5:z=1"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, compacting())
			f.add(plain("a=1", "b=1"))
			for _, b := range c.last {
				f.add(b)
			}
			f.compactAll()
			for range 4 {
				f.expireProducers(time.Now().Add(48 * time.Hour))
				time.Sleep(2 * time.Hour)
				f.restart()
				time.Sleep(2 * time.Hour)
				f.clean()
			}
			shape := f.shape()
			equal(t, name+": the last batch has a record", strings.ContainsAny(shape[len(shape)-1:], "DM"), true)
			equal(t, name+": while idle", f.contents(ReadToEnd), c.idle)
			f.add(plain("z=1"))
			f.clean()
			equal(t, name+": once it is not the last", f.contents(ReadToEnd), c.later)
		})
	}
}

func TestConsumersAreNotSentARunOfEmptyBatches(t *testing.T) {
	f := newFixture(t, compacting())
	f.add(idempotent(1, 0, 0, "a=1"))
	f.add(idempotent(2, 0, 0, "a=2"))
	f.rollNow()
	config := compacting()
	config.SegmentBytes = 150 // Too small to merge the two.
	f.SetConfig(config)
	f.add(plain("a=3"))
	f.compactAll()
	equal(t, "batches", f.shape(), "ddD")
	var r Range
	defer r.Release()
	f.ok(f.Read(0, ReadOptions{MaxBytes: 1000}, &r))
	for b, err := range r.Batches() {
		f.ok(err)
		equal(t, "the batch sent", b.BaseOffset(), 2)
	}
}
