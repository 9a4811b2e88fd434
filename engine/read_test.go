package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// onDisk is newFixture on the real file system.
func onDisk(tb testing.TB, config Config, adjust ...func(*Options)) *fixture {
	tb.Helper()
	opts := manualOptions(vfs.OS{}, config, tb.TempDir())
	for _, change := range adjust {
		change(&opts)
	}
	f := &fixture{t: tb, opts: opts}
	e, err := Open(context.Background(), opts)
	f.ok(err)
	tb.Cleanup(func() { f.ok(e.Close()) })
	f.engine = e
	f.Log = f.create(testPartition)
	return f
}

func TestReadLimits(t *testing.T) {
	f := newFixture(t, smallSegments(), replicated)
	f.fill(10) // Six to a segment.
	f.AdvanceHighWatermark(8)
	size := len(plain("k000=value"))
	var r Range
	defer r.Release()
	for _, c := range []struct {
		offset int64
		opts   ReadOptions
		bytes  int
		more   bool
	}{
		{0, ReadOptions{MaxBytes: 1 << 20}, 6 * size, true},
		{6, ReadOptions{MaxBytes: 1 << 20}, 2 * size, false},
		{6, ReadOptions{MaxBytes: 1 << 20, Isolation: ReadToEnd}, 4 * size, false},
		{1, ReadOptions{MaxBytes: size + 5}, size, true},
		{1, ReadOptions{MaxBytes: 4*size - 1}, 3 * size, true},
		{1, ReadOptions{MaxBytes: 4 * size}, 4 * size, true},
		{1, ReadOptions{MaxBytes: size - 1}, 0, true},
		{1, ReadOptions{MaxBytes: -1, AtLeastOne: true}, size, true},
		{7, ReadOptions{AtLeastOne: true}, size, false},
		{8, ReadOptions{MaxBytes: 1 << 20, AtLeastOne: true}, 0, false},
		{10, ReadOptions{MaxBytes: 1 << 20, Isolation: ReadToEnd}, 0, false},
	} {
		f.ok(f.Read(c.offset, c.opts, &r))
		equal(t, fmt.Sprint("bytes of ", c), r.Len(), c.bytes)
		equal(t, fmt.Sprint("more after ", c), r.More, c.more)
	}
	for _, offset := range []int64{-1, 11} {
		r = Range{}
		f.fails(f.Read(offset, ReadOptions{}, &r), ErrOffsetOutOfRange)
		equal(t, "bounds", r.Bounds, Bounds{LastStable: 8, HighWatermark: 8, End: 10})
	}
}

func TestAMarkerDecidesOnlyOnceItIsCommitted(t *testing.T) {
	f := newFixture(t, DefaultConfig(), replicated)
	f.add(plain("a=1"))
	f.add(transactional(1, 0, "b=aborted"))
	f.add(transactional(2, 0, "c=committed"))
	f.add(marker(1, false))
	f.add(marker(2, true))
	for highWatermark, want := range []string{"", "0:a=1", "0:a=1", "0:a=1", "0:a=1", "0:a=1 2:c=committed"} {
		f.AdvanceHighWatermark(int64(highWatermark))
		equal(t, "contents", f.contents(ReadCommitted), want)
		equal(t, "last stable offset", f.Bounds().LastStable, []int64{0, 1, 1, 1, 2, 5}[highWatermark])
	}
}

func TestOnlyOverlappingAbortsAreListed(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	for i := range int32(1000) {
		f.add(transactional(1, i, "k=v"))
		f.add(marker(1, false))
	}
	var r Range
	defer r.Release()
	f.ok(f.Read(1000, ReadOptions{MaxBytes: 200, Isolation: ReadCommitted}, &r))
	equal(t, "first", r.Aborted[0], AbortedTxn{ProducerID: 1, FirstOffset: 1000})
	equal(t, "no more than an index interval's worth", len(r.Aborted) < 32, true)
	equal(t, "contents", f.contents(ReadCommitted), "")
}

func TestLookUpsByTime(t *testing.T) {
	f := newFixture(t, smallSegments())
	_, found, err := f.MaxTimestamp()
	f.ok(err)
	equal(t, "found in an empty log", found, false)
	for _, ms := range []int64{10, 90, 20, 30, 70, 40, 50, 70, 60, 55} {
		var b batch.Builder
		b.Add(ms-1, nil, nil)
		b.Add(ms, nil, nil)
		f.add(b.Build())
	}
	expect := func(want TimedOffset) func(TimedOffset, bool, error) {
		return func(got TimedOffset, _ bool, err error) {
			t.Helper()
			f.ok(err)
			equal(t, "found", got, want)
		}
	}
	expect(TimedOffset{Offset: 2, TimestampMs: 89})(f.OffsetForTime(11))
	expect(TimedOffset{Offset: 3, TimestampMs: 90})(f.MaxTimestamp())
	f.ok(f.AdvanceStart(5))
	expect(TimedOffset{Offset: 5, TimestampMs: 20})(f.OffsetForTime(11))
	expect(TimedOffset{Offset: 9, TimestampMs: 70})(f.MaxTimestamp())
	_, found, err = f.OffsetForTime(71)
	f.ok(err)
	equal(t, "found a deleted record", found, false)
}

func TestAMappedRangeOutlivesTruncationAndDeletion(t *testing.T) {
	f := onDisk(t, DefaultConfig())
	f.fill(500)
	var r Range
	defer r.Release()
	for range 10 {
		f.ok(f.Read(400, ReadOptions{MaxBytes: 4000}, &r))
	}
	want := bytes.Clone(r.Mapped())
	equal(t, "mapped bytes", len(want), 4000-4000%len(plain("k000=value")))
	f.ok(f.Truncate(1))
	f.ok(f.engine.Delete(testPartition))
	equal(t, "the range is unchanged", bytes.Equal(r.Mapped(), want), true)
	f.fails(f.Read(0, ReadOptions{}, new(Range)), ErrClosed)
}

func TestAReaderLeavesNoMappingInTheSegmentsBehindIt(t *testing.T) {
	const segments, batches = 10, 600
	f := newFixture(t, DefaultConfig())
	read := func(offset int64, maxBytes int) {
		var r Range
		f.ok(f.Read(offset, ReadOptions{MaxBytes: maxBytes, AtLeastOne: true}, &r))
		r.Release()
	}
	mappings := func() int {
		_, n := f.engine.fs.Usage()
		return n
	}
	for offset := range int64(segments * batches) {
		if offset > 0 && offset%batches == 0 {
			f.rollNow()
		}
		f.fill(1)
		read(offset, 0)
	}
	equal(t, "mappings after following the tail", mappings(), 1)
	for _, maxBytes := range []int{0, 16 << 10} { // The larger reads ask the offset index where to end.
		for offset := range int64(segments * batches) {
			read(offset, maxBytes)
		}
		equal(t, "mappings after catching up", mappings(), 1)
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	f := onDisk(t, DefaultConfig())
	const runs = 400
	var sequenced []batch.Batch
	for i := range int32(runs + 1) {
		sequenced = append(sequenced, idempotent(1, 0, i, "k=v"))
	}
	f.add(transactional(2, 0, "k=v"))
	f.add(marker(2, false))
	one, many := plain("k=v"), make([]Append, 20)
	for i := range many {
		many[i].Records = plain("k=v")
	}
	var r Range
	defer r.Release()
	var offset int64
	read := func(isolation Isolation) {
		offset = (offset + 37) % f.Bounds().End
		f.ok(f.Read(offset, ReadOptions{MaxBytes: 1000, Isolation: isolation}, &r))
	}
	for _, c := range []struct {
		name string
		run  func()
	}{
		{"Append", func() { one.SetBaseOffset(0); f.add(one) }},
		{"idempotent Append", func() { f.add(sequenced[0]); sequenced = sequenced[1:] }},
		{"AppendAll", func() {
			for _, a := range many {
				batch.Batch(a.Records).SetBaseOffset(0)
			}
			f.AppendAll(many, AppendOptions{})
			f.ok(many[19].Err)
		}},
		{"Read", func() { read(ReadToHighWatermark) }},
		{"committed Read", func() { read(ReadCommitted) }},
	} {
		equal(t, "allocations of "+c.name, testing.AllocsPerRun(runs, c.run), 0)
	}
}

func TestReadersWritersAndUpkeepRunTogether(t *testing.T) {
	config := smallSegments()
	config.SegmentBytes, config.Compact, config.MinCleanableRatio, config.RetentionBytes, config.FileDeleteDelay = 4096, true, 0, 20_000, 0
	f := newFixture(t, config, func(o *Options) {
		sched.Choose(o, nil)
		o.MaxOpenFiles, o.MaxMappings = 2, 2
		o.RetentionCheckInterval, o.Cleaner.Backoff, o.HighWatermarkCheckpointInterval = time.Millisecond, time.Millisecond, time.Millisecond
	})
	var writers, readers sync.WaitGroup
	done := make(chan struct{})
	for id := range int64(3) {
		writers.Go(func() {
			for sequence := range int32(400) {
				_, err := f.Append(transactional(id, sequence, fmt.Sprint("k", sequence%50, "=", sequence%2 == 0)), AppendOptions{})
				result, markerErr := f.Append(marker(id, sequence%2 == 0), AppendOptions{Internal: true})
				if err = errors.Join(err, markerErr); err == nil && sequence%16 == 0 {
					err = f.Sync(result.LastOffset + 1)
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
		readers.Go(func() {
			for !isDone(done) {
				records, err := consume(f.Log, ReadCommitted, 700)
				if err != nil && !errors.Is(err, ErrOffsetOutOfRange) {
					t.Error(err)
				}
				for _, r := range records {
					if r.value != "true" {
						t.Errorf("read the aborted record %v", r)
					}
				}
			}
		})
	}
	writers.Wait()
	close(done)
	readers.Wait()
	f.ok(f.CompactionError())
	f.restart()
	equal(t, "end", f.Bounds().End, 2400)
}

func isDone(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
