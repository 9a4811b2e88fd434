package bench

import (
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Logs start afresh at this size, which keeps a long run in the page cache.
const engineRunBytes = 512 * mib

func openLogs(b *testing.B, dir string, partitions int, durable bool) (logs []*engine.Log, closeAll func()) {
	b.Helper()
	config := engine.DefaultConfig()
	config.Durable = durable
	e, err := engine.Open(b.Context(), engine.Options{Dirs: []string{dir}})
	must(b, err)
	for i := range int32(partitions) {
		log, err := e.Create(kafka.Partition{Topic: topic, Index: i}, kafka.TopicID{1})
		must(b, err)
		log.SetConfig(config)
		logs = append(logs, log)
	}
	return logs, func() {
		must(b, e.Close())
		must(b, os.RemoveAll(dir))
	}
}

func produce(log *engine.Log, records batch.Batch) error {
	records.SetBaseOffset(0)
	_, err := log.Append(records, engine.AppendOptions{})
	return err
}

// measureWrites writes one batch to each of the logs in turn. Bytes count before compression.
func measureWrites(b *testing.B, s shape, codec batch.Codec, write func(*engine.Log, batch.Batch) error) {
	b.Helper()
	options, dir := s.options(), b.TempDir()
	options.Codec = codec
	records, plainBytes := options.Batch()
	warmMemory(b, dir, engineRunBytes)
	open := func() ([]*engine.Log, func()) {
		logs, closeAll := openLogs(b, dir, s.partitions, false)
		for _, log := range logs {
			must(b, write(log, records)) // the first waits for the disk
		}
		return logs, closeAll
	}
	logs, closeAll := open()
	b.SetBytes(int64(plainBytes))
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if i > 0 && i%(engineRunBytes/len(records)) == 0 {
			b.StopTimer()
			closeAll()
			logs, closeAll = open()
			b.StartTimer()
		}
		if err := write(logs[i%len(logs)], records); err != nil {
			b.Fatal(err)
		}
	}
	closeAll()
}

func BenchmarkEngineProduce(b *testing.B) {
	for _, s := range shapes {
		b.Run(s.String(), func(b *testing.B) { measureWrites(b, s, batch.None, produce) })
	}
}

func BenchmarkEngineProduceCompressed(b *testing.B) {
	for _, codec := range []batch.Codec{batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd} {
		b.Run("codec="+codec.String(), func(b *testing.B) { measureWrites(b, shape{64 * kib, 1}, codec, produce) })
	}
}

// BenchmarkEngineReplicate is a follower's append.
func BenchmarkEngineReplicate(b *testing.B) {
	replicate := func(log *engine.Log, records batch.Batch) error {
		records.SetBaseOffset(log.Bounds().End)
		records.SetLeaderEpoch(0)
		_, err := log.Replica().Replicate(records, 0)
		return err
	}
	for _, s := range shapes {
		b.Run(s.String(), func(b *testing.B) { measureWrites(b, s, batch.None, replicate) })
	}
}

// BenchmarkEngineGroupCommit has writers append one record to each partition, and wait until all are on disk.
func BenchmarkEngineGroupCommit(b *testing.B) {
	for _, partitions := range []int{1, 100} {
		for _, writers := range []int{1, 64} {
			name := fmt.Sprint("partitions=", partitions, "/writers=", writers)
			b.Run(name, func(b *testing.B) { measureDurableWrites(b, partitions, writers) })
		}
	}
}

func measureDurableWrites(b *testing.B, partitions, count int) {
	b.Helper()
	logs, closeAll := openLogs(b, b.TempDir(), partitions, true)
	defer closeAll()
	record := shape{0, 1}.batch()
	must(b, produceDurably(logs, record)) // the first makes files
	var begun atomic.Int64
	var writers errgroup.Group
	b.ReportAllocs()
	b.ResetTimer()
	for range count {
		writers.Go(func() (err error) {
			for own := slices.Clone(record); err == nil && begun.Add(1) <= int64(b.N); {
				err = produceDurably(logs, own)
			}
			return err
		})
	}
	must(b, writers.Wait())
	b.StopTimer()
	b.ReportMetric(float64(b.N*partitions)/b.Elapsed().Seconds(), "appends/s")
}

// produceDurably appends to all the logs before it waits for any, as a produce request does.
func produceDurably(logs []*engine.Log, records batch.Batch) error {
	ends := make([]int64, 0, 100) // a constant keeps it on the stack
	for _, log := range logs {
		records.SetBaseOffset(0)
		result, err := log.Append(records, engine.AppendOptions{})
		if err != nil {
			return err
		}
		ends = append(ends, result.LastOffset+1)
	}
	for i, log := range logs {
		if err := log.Sync(ends[i]); err != nil {
			return err
		}
	}
	return nil
}

// BenchmarkEngineFetch finds and pins ranges. It copies nothing, as a fetch
// does not, so its MB/s is the rate at which ranges can be handed to a socket.
func BenchmarkEngineFetch(b *testing.B) {
	const loadedBytes = 64 * mib
	for _, s := range shapes {
		b.Run(s.String(), func(b *testing.B) {
			records := s.batch()
			logs, closeAll := openLogs(b, b.TempDir(), s.partitions, false)
			defer closeAll()
			batches := loadedBytes / len(records) / len(logs)
			for i := range batches * len(logs) {
				must(b, produce(logs[i%len(logs)], records))
			}
			var found engine.Range
			defer found.Release()
			b.SetBytes(int64(len(records)))
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				offset := int64(i/len(logs)%batches) * int64(records.Count())
				err := logs[i%len(logs)].Read(offset, engine.ReadOptions{MaxBytes: len(records)}, &found)
				if err != nil || found.Len() != len(records) {
					b.Fatalf("read %d bytes at offset %d: %v", found.Len(), offset, err)
				}
			}
		})
	}
}
