package engine

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

func compacting() Config {
	c := DefaultConfig()
	c.Compact, c.Delete, c.MinCleanableRatio, c.DeleteRetention = true, false, 0.01, time.Hour
	return c
}

// compactAll closes the active segment and runs the cleaner.
func (f *fixture) compactAll() {
	f.t.Helper()
	f.rollNow()
	f.clean()
	f.ok(f.CompactionError())
}

// shape lists the batches: D for data, M for a marker, and in lower case once emptied.
func (f *fixture) shape() string {
	var letters strings.Builder
	f.ok(f.list().Scan(0, f.end, func(b batch.Batch) error {
		letter := map[bool]string{false: "D", true: "M"}[b.IsControl()]
		if b.Count() == 0 {
			letter = strings.ToLower(letter)
		}
		letters.WriteString(letter)
		return nil
	}))
	return letters.String()
}

func TestTombstonesStayForTheirTimeFromTheFirstCleaning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, compacting())
		var keyless batch.Builder
		keyless.Add(0, nil, []byte("v"))
		f.refused(keyless.Build(), AppendOptions{}, batch.ErrInvalidRecord)
		f.add(plain("a=1", "b=1"))
		f.add(plain("a", "b=2"))
		time.Sleep(5 * time.Hour)
		f.compactAll()
		equal(t, "first cleaning", f.contents(ReadToEnd), "2:a 3:b=2")
		time.Sleep(59 * time.Minute)
		f.add(plain("c=1"))
		f.compactAll()
		equal(t, "before the horizon", f.contents(ReadToEnd), "2:a 3:b=2 4:c=1")
		equal(t, "segments once merged", len(f.list()), 2)
		time.Sleep(2 * time.Minute)
		f.clean()
		equal(t, "after the horizon, with nothing dirty", f.contents(ReadToEnd), "3:b=2 4:c=1")
	})
}

func TestMarkersOutliveTheirDataAndProducersKeepTheirLastBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, compacting())
		pass := func(want string) {
			t.Helper()
			time.Sleep(2 * time.Hour)
			f.add(plain("z=1"))
			f.compactAll()
			f.restart()
			equal(t, "batches", f.shape(), want)
			equal(t, "aborted data is hidden", strings.Contains(f.contents(ReadCommitted), "aborted"), false)
			equal(t, "committed data is kept", strings.HasPrefix(f.contents(ReadCommitted), "0:a=committed"), true)
		}
		f.add(transactional(1, 0, "a=committed"))
		f.add(marker(1, true))
		f.add(transactional(2, 0, "a=aborted"))
		f.rollNow()
		f.add(marker(2, false))
		pass("DMdMD")
		pass("DMdMD") // The empty batch keeps producer 2's sequence, and with it the marker.
		f.expireProducers(time.Now().Add(48 * time.Hour))
		pass("DMMD")
		pass("DMMD") // Only now is the marker seen without data, and given its horizon.
		pass("DMD")
	})
}

func TestConsumersGetALoneEmptyBatchOnlyWhereNothingFollows(t *testing.T) {
	config := compacting()
	config.SegmentBytes = 100
	f := newFixture(t, config)
	f.add(plain("a=1"))
	f.add(plain("a=2"))
	f.add(plain("a=3"))
	f.add(plain("b=1"))
	f.compactAll()
	firstRead := func(offset int64, isolation Isolation) int64 {
		var r Range
		defer r.Release()
		f.ok(f.Read(offset, ReadOptions{MaxBytes: 1000, Isolation: isolation}, &r))
		header := make(batch.Batch, batch.HeaderSize)
		_, err := r.ReadAt(header, 0)
		f.ok(err)
		return header.BaseOffset()
	}
	equal(t, "batches", f.shape(), "ddDD")
	equal(t, "for a consumer", firstRead(0, ReadToHighWatermark), 2)
	equal(t, "for a consumer of committed records", firstRead(0, ReadCommitted), 2)
	equal(t, "for a follower", firstRead(0, ReadToEnd), 0)

	_, err := f.Replicate(batch.NewEmpty(4, 5, 0), 9)
	f.ok(err)
	f.rollNow()
	equal(t, "at the end of the log", firstRead(4, ReadToHighWatermark), 4)
}

func TestCompactionStopsAtOpenTransactionsAndYoungRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := compacting()
		config.MinCompactionLag = time.Minute
		f := newFixture(t, config)
		f.add(plain("a=1", "a=2"))
		f.compactAll()
		equal(t, "young", f.contents(ReadToEnd), "0:a=1 1:a=2")
		f.add(transactional(1, 0, "a=3"))
		time.Sleep(time.Hour)
		f.compactAll()
		equal(t, "undecided", f.contents(ReadToEnd), "1:a=2 2:a=3")
	})
}

func TestDirtyRatioAndMaximumLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := compacting()
		config.MinCleanableRatio, config.MaxCompactionLag = 0.5, time.Hour
		f := newFixture(t, config)
		f.fill(10)
		f.compactAll()
		f.add(plain("k000=new"))
		f.compactAll()
		equal(t, "below the ratio", f.count(), 11)
		f.add(plain("k001=new"))
		time.Sleep(61 * time.Minute)
		f.clean()
		equal(t, "overdue, with the active segment", f.count(), 10)
	})
}

func TestAKeyMapSmallerThanOneBatchStillGetsThrough(t *testing.T) {
	f := newFixture(t, compacting(), func(o *Options) { o.Cleaner.DedupeBufferBytes = 1 })
	f.add(plain("a=1", "b=1", "c=1", "a=2", "b=2", "d=1", "c"))
	f.compactAll()
	equal(t, "contents", f.contents(ReadToEnd), "3:a=2 4:b=2 5:d=1 6:c")
}

func TestCompactionAcrossHugeGaps(t *testing.T) {
	f := newFixture(t, compacting())
	for i := range int64(4) {
		_, err := f.Replicate(build(batch.Builder{BaseOffset: i * 3 * segment.MaxSpan / 2}, fmt.Sprint("a=", i), fmt.Sprint("k", i, "=v")), 0)
		f.ok(err)
	}
	f.compactAll()
	f.restart()
	equal(t, "records", f.count(), 5)
	for _, s := range f.list() {
		equal(t, "a segment's span fits its index", s.End()-1-s.Base() <= segment.MaxSpan, true)
	}
}

func TestABadLogIsSetAsideAndRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, compacting())
		bad, good := f.Log, f.create(Partition{Topic: "u"})
		for _, f.Log = range []*Log{bad, good} {
			f.add(plain("a=1", "a=2"))
			f.rollNow()
		}
		f.edit(logFile(0, ".log"), flip(-1))
		f.clean()
		f.fails(bad.CompactionError(), ErrCorruptLog)
		f.logged("compaction failed")
		equal(t, "the good log", f.contents(ReadToEnd), "1:a=2")

		f.Log = bad
		f.edit(logFile(0, ".log"), flip(-1))
		f.clean()
		f.fails(bad.CompactionError(), ErrCorruptLog)
		time.Sleep(time.Minute)
		f.clean()
		f.ok(bad.CompactionError())
		equal(t, "the mended log", f.contents(ReadToEnd), "1:a=2")
	})
}

func TestAThrottledPassTakesItsTimeAndYieldsToTruncation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, compacting(), func(o *Options) { o.Cleaner.MaxBytesPerSecond = 100_000 })
		for range 10 {
			f.add(plain("a=" + strings.Repeat("v", 100_000)))
		}
		f.rollNow()
		finished := make(chan struct{})
		go func() {
			newCleaner(f.engine, f.engine.opts.Cleaner).run(context.Background())
			close(finished)
		}()
		time.Sleep(12 * time.Second)
		equal(t, "finished early", isDone(finished), false)
		f.ok(f.Truncate(5))
		<-finished
		f.ok(f.CompactionError())
		equal(t, "records", f.count(), 5)
		equal(t, "files left by the pass", len(f.names("/a/t-0", "*.cleaned")), 0)
	})
}
