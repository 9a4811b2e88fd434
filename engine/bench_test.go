package engine

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment/batch"
)

// batchOf returns a batch of about size bytes, made of 100-byte records.
func batchOf(size int) batch.Batch {
	var b batch.Builder
	for b.Count() == 0 || b.Size()+110 <= size {
		b.Add(time.Now().UnixMilli(), nil, make([]byte, 100))
	}
	return b.Build()
}

func (f *fixture) repeat(b batch.Batch, n int) {
	for range n {
		b.SetBaseOffset(0)
		f.add(b)
	}
}

// Each run recovers 8 partitions from the page cache. B/op shows that memory does not follow the size of the log.
func BenchmarkCrashRecovery(b *testing.B) {
	const partitions = 8
	for _, c := range []struct{ totalMiB, batchKiB int }{{64, 1}, {512, 1}, {512, 16}, {512, 256}} {
		size, bytesEach := c.batchKiB<<10, c.totalMiB<<20/partitions
		b.Run(fmt.Sprintf("MiB=%d/batch=%dKiB", c.totalMiB, c.batchKiB), func(b *testing.B) {
			f := onDisk(b, DefaultConfig(), func(o *Options) { o.RecoveryThreads = 0 })
			var total int64
			for i := range int32(partitions) {
				f.Log = f.create(Partition{Topic: "t", Index: i})
				f.repeat(batchOf(size), bytesEach/size)
				total += f.Size()
			}
			b.SetBytes(total)
			b.ReportAllocs()
			e := f.engine
			for b.Loop() {
				b.StopTimer()
				f.ok(errors.Join(e.Close(), os.Remove(filepath.Join(f.Dir(), logdir.CleanShutdownFile))))
				b.StartTimer()
				var err error
				e, err = Open(context.Background(), f.opts)
				f.ok(err)
			}
			f.ok(e.Close())
		})
	}
}

// Each key is written twice, so half the log goes.
func BenchmarkCompaction(b *testing.B) {
	for _, keys := range []int{1_000_000, 10_000_000} {
		b.Run(fmt.Sprintf("keys=%dM", keys/1_000_000), func(b *testing.B) {
			f := onDisk(b, compacting(), func(o *Options) { o.Cleaner.DedupeBufferBytes = int64(keys) * 32 })
			var builder batch.Builder
			key, value := make([]byte, 16), make([]byte, 16)
			for b.Loop() {
				b.StopTimer()
				f.ok(f.Reset(0))
				for i := range 2 * keys {
					binary.BigEndian.PutUint64(key, uint64(i%keys))
					if builder.Add(1, key, value); builder.Count() == 500 {
						f.add(builder.Build())
					}
				}
				f.rollNow()
				f.ok(f.flushRolled())
				before := f.Size()
				b.SetBytes(before)
				b.StartTimer()
				f.clean()
				equal(b, "the log has halved", f.Size() < before*51/100, true)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*keys), "ns/key")
		})
	}
}

// The life of 4,000 partitions that get one batch each.
func BenchmarkManyPartitions(b *testing.B) {
	spent := map[string]time.Duration{}
	timed := func(phase string, do func()) {
		began := time.Now()
		do()
		spent[phase] += time.Since(began)
	}
	for b.Loop() {
		f := onDisk(b, DefaultConfig(), func(o *Options) { o.RecoveryThreads = 0 })
		timed("create", func() {
			for i := range int32(4000) {
				f.ok(f.create(Partition{Topic: "t", Index: i}).Replica().BeginEpoch(0))
			}
		})
		timed("append", func() {
			for _, f.Log = range f.engine.Logs() {
				f.fill(1)
			}
		})
		timed("stop", func() { f.ok(f.engine.Close()) })
		var err error
		timed("restart", func() { f.engine, err = Open(context.Background(), f.opts) })
		f.ok(err)
		f.ok(f.engine.Close())
	}
	for phase, d := range spent {
		b.ReportMetric(float64(d.Milliseconds())/float64(b.N), phase+"-ms")
	}
}

func BenchmarkOpenEmpty(b *testing.B) {
	root := b.TempDir()
	for i := 0; b.Loop(); i++ {
		e, err := Open(context.Background(), Options{Dirs: []string{filepath.Join(root, fmt.Sprint(i))}})
		b.StopTimer()
		if err != nil || e.Close() != nil {
			b.Fatal("open or close failed:", err)
		}
		b.StartTimer()
	}
}

// A consumer works through a log in reads of 1 MiB, which check every header and copy nothing out.
func BenchmarkLargeReads(b *testing.B) {
	const logBytes = 64 << 20
	for _, size := range []int{170, 1 << 10, 16 << 10, 256 << 10} {
		b.Run(fmt.Sprintf("batch=%dB", size), func(b *testing.B) {
			f := onDisk(b, DefaultConfig())
			data := batchOf(size)
			f.repeat(data, logBytes/len(data))
			var r Range
			defer r.Release()
			var offset int64
			for b.Loop() {
				f.ok(f.Read(offset, ReadOptions{MaxBytes: 1 << 20}, &r))
				offset = (offset + int64(r.Len()/len(data)*int(data.Count()))) % r.Bounds.End
			}
		})
	}
}

// A consumer works through a log in reads of one small batch.
func BenchmarkSmallReads(b *testing.B) {
	f := onDisk(b, DefaultConfig())
	data := batchOf(1 << 10)
	f.repeat(data, 32<<10)
	var r Range
	defer r.Release()
	var offset int64
	buffer := make([]byte, len(data))
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		err := f.Read(offset, ReadOptions{MaxBytes: len(data)}, &r)
		if _, readErr := r.ReadAt(buffer, 0); err != nil || readErr != nil {
			b.Fatal(err, readErr)
		}
		offset = (offset + int64(data.Count())) % r.Bounds.End
	}
}
