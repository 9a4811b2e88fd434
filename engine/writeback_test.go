package engine

import (
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

// writeBackCounter is a disk that counts the bytes that it is asked to write back.
type writeBackCounter struct {
	vfs.FS
	bytes, calls atomic.Int64
}

type countedFile struct {
	vfs.File
	disk *writeBackCounter
}

func (d *writeBackCounter) Open(path string, flag int) (vfs.File, error) {
	file, err := d.FS.Open(path, flag)
	if err != nil {
		return nil, err
	}
	return countedFile{file, d}, nil
}

func (f countedFile) WriteBack(_, length int64) {
	f.disk.bytes.Add(length)
	f.disk.calls.Add(1)
}

func TestAppendsAreWrittenBackOnceTheirBurstHasPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stretch = 8 << 20
		disk := &writeBackCounter{FS: memfs.New()}
		e, err := Open(t.Context(), manualOptions(disk, DefaultConfig(), "/a"))
		f := &fixture{t: t, engine: e}
		f.ok(err)
		f.Log = f.create(testPartition)
		records := batchOf(512 << 10)
		writtenBackAfter := func(pause time.Duration) int64 {
			time.Sleep(pause)
			synctest.Wait()
			return disk.bytes.Load()
		}

		f.repeat(records, 17)
		equal(t, "during the head start", writtenBackAfter(writeBackTick), 0)
		equal(t, "after it", writtenBackAfter(time.Second), stretch)

		f.dir.writeBacks.appendedBytes.Store(1)
		equal(t, "once idle", writtenBackAfter(time.Minute), stretch)
		equal(t, "what an idle loop leaves unread", f.dir.writeBacks.appendedBytes.Load(), 1)

		f.repeat(records, 16)
		equal(t, "during the next head start", writtenBackAfter(writeBackTick), stretch)
		began := time.Now()
		f.ok(e.Close())
		equal(t, "the wait of a stop for what is held", time.Since(began), 0)
	})
}

func TestOnlyAGentleLoadIsWrittenBackInSlices(t *testing.T) {
	for pause, want := range map[time.Duration]int64{10 * time.Millisecond: sliceBytes, 2 * time.Millisecond: 8 << 20} {
		synctest.Test(t, func(t *testing.T) {
			disk := &writeBackCounter{FS: memfs.New()}
			e, err := Open(t.Context(), manualOptions(disk, DefaultConfig(), "/a"))
			f := &fixture{t: t, engine: e}
			f.ok(err)
			f.Log = f.create(testPartition)
			for records := batchOf(256 << 10); disk.bytes.Load() < 8<<20; time.Sleep(pause) {
				f.repeat(records, 1)
			}
			f.ok(e.Close())
			equal(t, "bytes a call", disk.bytes.Load()/disk.calls.Load(), want)
		})
	}
}

func TestWriteBackYieldsOnlyToAShortBurst(t *testing.T) {
	const mib, steady, held, all = 1 << 20, 10 << 20, 0, math.MaxInt64
	type phase struct {
		mibPerSecond int64
		lasts        time.Duration
		// settles is how long the phase may take to reach its quota.
		settles time.Duration
		quota   int64
	}
	for name, phases := range map[string][]phase{
		"a trickle":                 {{10, time.Minute, 100 * time.Millisecond, steady}},
		"a load that stalls":        {{350, 5 * time.Second, time.Second, steady}, {0, 200 * time.Millisecond, 0, steady}, {700, 200 * time.Millisecond, 0, steady}},
		"a burst, and its end":      {{1000, time.Second, 0, held}, {0, 5 * time.Second, 2 * time.Second, steady}},
		"a burst that goes on":      {{1000, time.Second, 0, held}, {1000, time.Minute, 50 * time.Millisecond, all}},
		"a load just above the bar": {{410, time.Minute, 3 * time.Second, all}},
		"a burst after a long load": {{1000, time.Minute, 2 * time.Second, all}, {0, 3 * time.Second, 2750 * time.Millisecond, steady}, {1000, time.Second, 200 * time.Millisecond, held}},
	} {
		gauge := burstGauge{ahead: headStartBytes}
		for i, p := range phases {
			for at := time.Duration(0); at < p.lasts; at += writeBackTick {
				got := gauge.quota(p.mibPerSecond*mib/int64(time.Second/writeBackTick), writeBackTick)
				if at >= p.settles && got != p.quota {
					t.Fatalf("%s: %v into phase %d the quota is %d, want %d", name, at, i, got, p.quota)
				}
			}
		}
	}
}
