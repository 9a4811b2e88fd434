package engine

import (
	"errors"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// countCalls counts the calls of one kind on files whose names end in suffix.
func (f *fixture) countCalls(counted memfs.Op, suffix string) *atomic.Int64 {
	var n atomic.Int64
	f.disk.SetHook(func(op memfs.Op, path string) error {
		if op == counted && strings.HasSuffix(path, suffix) {
			n.Add(1)
		}
		return nil
	})
	return &n
}

func (f *fixture) failCalls(failed memfs.Op, suffix string, err error) {
	f.disk.SetHook(func(op memfs.Op, path string) error {
		if op == failed && strings.HasSuffix(path, suffix) {
			return err
		}
		return nil
	})
}

func (f *fixture) refused(b batch.Batch, opts AppendOptions, want error) {
	f.t.Helper()
	before := f.Bounds()
	result, err := f.Append(b, opts)
	f.fails(err, want)
	equal(f.t, "offset of a refused batch", result.FirstOffset, -1)
	equal(f.t, "bounds after a refused batch", f.Bounds(), before)
}

func TestAppendAllJudgesEachBatchAndWritesOnce(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.fill(1)
	writes := f.countCalls(memfs.OpWrite, "")
	appends := []Append{
		{Records: idempotent(1, 0, 0, "a=1", "b=1")},
		{Records: flip(-1)(plain("c=1"))},
		{Records: idempotent(1, 0, 0, "a=1", "b=1")},
		{Records: idempotent(1, 0, 5, "d=1")},
		{Records: idempotent(1, 0, 2, "e=1")},
	}
	f.AppendAll(appends, AppendOptions{})
	for i, want := range []error{nil, batch.ErrCorrupt, nil, ErrOutOfOrderSequence, nil} {
		f.fails(appends[i].Err, want)
	}
	equal(t, "duplicate", appends[2].Result, AppendResult{FirstOffset: 1, LastOffset: 2, LogAppendTimeMs: -1, Duplicate: true})
	equal(t, "writes", writes.Load(), 1)
	equal(t, "contents", f.contents(ReadToEnd), "0:k000=value 1:a=1 2:b=1 3:e=1")
}

func TestTheLastFiveBatchesAreRecognised(t *testing.T) {
	for name, interrupt := range map[string]func(*fixture){
		"at once":         func(*fixture) {},
		"after a restart": func(f *fixture) { f.restart() },
		"after a kill":    func(f *fixture) { f.kill() },
		"on a follower": func(f *fixture) {
			follower := f.create(Partition{Topic: "copy"})
			f.ok(copyLog(follower, f.Log))
			f.Log = follower
		},
		"after retention": func(f *fixture) {
			f.rollNow()
			f.ok(f.AdvanceStart(f.end))
			f.retain()
			f.kill()
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, smallSegments())
			for sequence := range int32(9) {
				f.add(idempotent(7, 0, sequence, "k=v"))
			}
			interrupt(f)
			for sequence := int32(4); sequence < 9; sequence++ {
				result := f.add(idempotent(7, 0, sequence, "k=v"))
				equal(t, "duplicate", result.Duplicate, true)
				equal(t, "its offset", result.FirstOffset, int64(sequence))
			}
			f.refused(idempotent(7, 0, 3, "k=v"), AppendOptions{}, ErrOutOfOrderSequence)
		})
	}
}

func TestProducerRules(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.ok(f.Reset(10))
	f.add(idempotent(1, 3, math.MaxInt32, "a producer that may be forgotten=starts anywhere"))
	f.add(idempotent(1, 3, 0, "sequences=wrap"))
	f.refused(idempotent(1, 2, 1, "k=v"), AppendOptions{}, ErrProducerFenced)
	f.refused(idempotent(1, 4, 1, "k=v"), AppendOptions{}, ErrOutOfOrderSequence)
	f.add(idempotent(1, 4, 0, "a new epoch=starts at 0"))

	f.add(transactional(2, 0, "k=v"))
	f.refused(idempotent(2, 0, 1, "k=v"), AppendOptions{}, ErrInvalidTxnState)
	f.refused(marker(2, true), AppendOptions{}, batch.ErrInvalidRecord)
	f.add(batch.NewMarker(2, 1, batch.Marker{CoordinatorEpoch: 5}, 1234))
	f.refused(batch.NewMarker(2, 1, batch.Marker{CoordinatorEpoch: 4}, 0), AppendOptions{Internal: true}, ErrCoordinatorFenced)
	f.refused(transactional(2, 1, "k=v"), AppendOptions{}, ErrProducerFenced)
	f.restart()
	equal(t, "producer", f.Producers()[1], Producer{ID: 2, Epoch: 1, LastSequence: -1, LastTimestampMs: 1234, CoordinatorEpoch: 5, TxnFirstOffset: -1})
}

func TestVerification(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	try := func(sequence int32, token VerificationToken) error {
		appends := []Append{{Records: transactional(1, sequence, "k=v"), Verified: token}}
		f.AppendAll(appends, AppendOptions{RequireVerification: true})
		return appends[0].Err
	}
	f.fails(try(0, 0), ErrInvalidTxnState)
	stale, needed := f.BeginVerification(1, 0, 0)
	equal(t, "needed", needed, true)
	f.add(marker(1, false))
	f.fails(try(0, stale), ErrInvalidTxnState)

	token, _ := f.BeginVerification(1, 0, 0)
	f.fails(try(0, stale), ErrInvalidTxnState)
	f.fails(try(1, token), ErrOutOfOrderSequence)
	f.ok(try(0, token))
	_, needed = f.BeginVerification(1, 0, 1)
	equal(t, "needed within a transaction", needed, false)
	f.ok(try(1, 0))
}

func TestALateDuplicateDoesNotBlockTheNextTransaction(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	send := func(sequence int32) error {
		token, _ := f.BeginVerification(1, 0, sequence)
		appends := []Append{{Records: transactional(1, sequence, "k=v"), Verified: token}}
		f.AppendAll(appends, AppendOptions{RequireVerification: true})
		return appends[0].Err
	}
	f.ok(send(0))
	f.add(marker(1, true))
	f.ok(send(0))
	f.ok(send(1))
	equal(t, "the end", f.Bounds().End, 3)
}

func TestProducersExpireUnlessInATransaction(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.add(idempotent(1, 0, 0, "k=v"))
	f.add(transactional(2, 0, "k=v"))
	f.expireProducers(time.Now().Add(23 * time.Hour))
	equal(t, "producers", len(f.Producers()), 2)
	f.expireProducers(time.Now().Add(25 * time.Hour))
	equal(t, "producers", len(f.Producers()), 1)
	equal(t, "the one left", f.Producers()[0].ID, 2)
}

func TestAFailedWriteLeavesNoTrace(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.add(idempotent(1, 0, 0, "a=1"))
	f.failCalls(memfs.OpWrite, ".log", syscall.ENOSPC)
	appends := []Append{{Records: transactional(1, 1, "b=1")}, {Records: transactional(1, 1, "b=1")}}
	f.AppendAll(appends, AppendOptions{})
	f.fails(appends[0].Err, ErrDiskFull)
	f.fails(appends[1].Err, ErrDiskFull)
	equal(t, "open transaction", f.Producers()[0].TxnFirstOffset, -1)
	f.disk.SetHook(nil)
	equal(t, "retry", f.add(appends[0].Records), AppendResult{FirstOffset: 1, LastOffset: 1, LogAppendTimeMs: -1})
}

func TestLimitsAndLogAppendTime(t *testing.T) {
	config := smallSegments()
	config.MaxBatchBytes, config.LogAppendTime = 1000, true
	f := newFixture(t, config)
	f.refused(plain("k="+strings.Repeat("v", 600)), AppendOptions{}, ErrBatchLargerThanSegment)
	f.refused(plain("k="+strings.Repeat("v", 1000)), AppendOptions{}, batch.ErrTooLarge)
	stamped := f.add(idempotent(1, 0, 0, "k=v")).LogAppendTimeMs
	found, _, err := f.MaxTimestamp()
	f.ok(err)
	equal(t, "stored time", found.TimestampMs, stamped)
	equal(t, "a duplicate's time", f.add(idempotent(1, 0, 0, "k=v")).LogAppendTimeMs, stamped)
}

func TestNothingIsVisibleOrAcknowledgedBeforeItsSync(t *testing.T) {
	config := DefaultConfig()
	config.FlushMessages = 1
	f := newFixture(t, config, replicated)
	equal(t, "needs sync", f.add(idempotent(1, 0, 0, "k=v")).NeedsSync, true)
	equal(t, "a duplicate needs sync", f.add(idempotent(1, 0, 0, "k=v")).NeedsSync, true)
	equal(t, "high watermark moved", f.AdvanceHighWatermark(1), false)
	f.ok(f.Sync(1))
	equal(t, "high watermark moved", f.AdvanceHighWatermark(9), true)
	equal(t, "bounds", f.Bounds(), Bounds{LastStable: 1, HighWatermark: 1, End: 1})
	equal(t, "a synced duplicate needs sync", f.add(idempotent(1, 0, 0, "k=v")).NeedsSync, false)
	f.fails(f.Sync(2), ErrOffsetOutOfRange)
}

func TestWaitersShareOneSyncWhileAppendsAndReadsGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, DefaultConfig())
		f.fill(1)
		var syncs atomic.Int64
		slowDisk := make(chan struct{})
		f.disk.SetHook(func(op memfs.Op, _ string) error {
			if op == memfs.OpSync {
				syncs.Add(1)
				<-slowDisk
			}
			return nil
		})
		var writers sync.WaitGroup
		for range 20 {
			end := f.add(plain("k=v")).LastOffset + 1
			writers.Go(func() {
				if err := f.Sync(end); err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		equal(t, "records read during the sync", f.count(), 21)
		close(slowDisk)
		writers.Wait()
		equal(t, "syncs", syncs.Load(), 2)
	})
}

func TestReplicate(t *testing.T) {
	at := func(offset int64, epoch int32, records ...string) []byte {
		return build(batch.Builder{BaseOffset: offset, LeaderEpoch: epoch}, records...)
	}
	f := newFixture(t, DefaultConfig(), replicated)
	f.ok(f.Reset(5))
	replicate := func(maxEpoch int32, runs ...[]byte) (AppendResult, error) {
		var data []byte
		for _, run := range runs {
			data = append(data, run...)
		}
		return f.Replicate(data, maxEpoch)
	}
	result, err := replicate(1, at(4, 1, "a=straddles", "b=the start"), at(10, 1, "c=after a gap"), at(11, 1, "partial")[:30])
	f.ok(err)
	equal(t, "result", result, AppendResult{FirstOffset: 4, LastOffset: 10, LogAppendTimeMs: -1, Start: 4})

	result, err = replicate(1, at(11, 2, "d=written after the leader changed"))
	f.ok(err)
	equal(t, "offset of nothing", result.LastOffset, -1)
	_, err = replicate(1, at(11, 1, "e=1"), flip(-1)(at(12, 1, "f=1")))
	f.fails(err, batch.ErrCorrupt)
	_, err = replicate(1, at(12, 1, "e=1"), at(12, 1, "f=1"))
	f.fails(err, batch.ErrCorrupt)
	_, err = replicate(1, at(10, 1, "e=1"))
	f.fails(err, ErrOffsetOutOfRange)
	equal(t, "end", f.Bounds().End, 11)

	far := int64(11 + 2*segment.MaxSpan)
	_, err = replicate(2, at(segment.MaxSpan, 2, "g=1"), at(segment.MaxSpan+10, 2, "h=1"), at(far+100, 2, "i=1"))
	f.ok(err)
	want := f.contents(ReadToEnd)
	f.kill()
	equal(t, "contents", f.contents(ReadToEnd), want)
	for _, s := range f.list() {
		equal(t, "a segment's span fits its index", s.End()-1-s.Base() <= segment.MaxSpan, true)
	}
}

func TestLeaderEpochs(t *testing.T) {
	f := newFixture(t, smallSegments(), replicated)
	type answer struct {
		epoch int32
		end   int64
	}
	expect := func(want map[int32]answer) {
		t.Helper()
		for asked, a := range want {
			epoch, end := f.EpochEnd(asked)
			equal(t, "end of an epoch", answer{epoch, end}, a)
		}
	}
	expect(map[int32]answer{0: {-1, -1}})
	f.ok(f.BeginEpoch(2))
	f.fill(10)
	f.ok(f.BeginEpoch(5))
	f.fill(10)
	f.ok(f.BeginEpoch(7)) // It never writes.
	f.restart()
	expect(map[int32]answer{-1: {-1, -1}, 1: {1, 0}, 2: {2, 10}, 4: {2, 10}, 6: {5, 20}, 7: {7, 20}, 8: {-1, -1}})
	f.ok(f.Truncate(20))
	expect(map[int32]answer{5: {5, 20}, 7: {-1, -1}})
	f.AdvanceHighWatermark(20)
	f.ok(f.AdvanceStart(12))
	expect(map[int32]answer{2: {2, 12}, 5: {5, 20}})
	equal(t, "epoch below the start", f.EpochAt(11), -1)
}

func TestBoundsStayInOrder(t *testing.T) {
	config := smallSegments()
	config.RetentionBytes = 0
	f := newFixture(t, config, replicated)
	f.fill(20)
	f.AdvanceHighWatermark(8)
	f.fails(f.AdvanceStart(9), ErrOffsetOutOfRange)
	f.retain()
	equal(t, "after retention", f.Bounds(), Bounds{Start: 6, LastStable: 8, HighWatermark: 8, End: 20})
	f.SetHighWatermark(0)
	equal(t, "a follower's", f.Bounds().HighWatermark, 6)
	f.SetHighWatermark(15)
	f.restart()
	equal(t, "restored", f.Bounds().HighWatermark, 15)
	f.ok(f.Truncate(13))
	equal(t, "truncated", f.Bounds(), Bounds{Start: 6, LastStable: 13, HighWatermark: 13, End: 13})
	f.ok(f.Truncate(2))
	equal(t, "truncated below the start", f.Bounds(), Bounds{2, 2, 2, 2})
	f.ok(f.Reset(100))
	f.kill()
	equal(t, "reset", f.Bounds(), Bounds{100, 100, 100, 100})
	f.fails(errors.Join(f.Truncate(-1), f.Reset(-1)), ErrOffsetOutOfRange)
}
