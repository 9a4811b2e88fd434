package bench

import (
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
	config.Durable, config.MaxBatchBytes = durable, maxBatchBytes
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
func measureWrites(b *testing.B, s shape, add func(*engine.Log, batch.Batch) error) {
	b.Helper()
	write := add
	if s.durability == disk {
		write = func(log *engine.Log, records batch.Batch) error {
			if err := add(log, records); err != nil {
				return err
			}
			return log.Sync(log.Bounds().End)
		}
	}
	records, plainBytes := s.batch()
	dir := b.TempDir()
	warmMemory(b, dir, min(b.N*len(records), engineRunBytes))
	open := func() ([]*engine.Log, func()) {
		logs, closeAll := openLogs(b, dir, s.partitions, s.durability == disk)
		for _, log := range logs {
			must(b, write(log, records)) // the first waits for the disk
		}
		return logs, closeAll
	}
	logs, closeAll := open()
	b.SetBytes(int64(plainBytes))
	b.ReportAllocs()
	b.ResetTimer()
	for i := range b.N { // and not b.Loop, which cannot say how much memory to warm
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
	b.StopTimer()
	closeAll()
}

func measureProduce(b *testing.B, s shape) {
	b.Helper()
	measureWrites(b, s, produce)
}

func BenchmarkEngineProduce(b *testing.B) { runShapes(b, shapesOver(1, ""), measureProduce) }

func BenchmarkEngineProduceCompressed(b *testing.B) {
	var shapes []shape
	for _, codec := range compressions {
		shapes = append(shapes, shape{batchBytes: 64 * kib, partitions: 1, codec: codec})
	}
	runShapes(b, shapes, measureProduce)
}

// BenchmarkEngineReplicate is a follower's append.
func BenchmarkEngineReplicate(b *testing.B) {
	replicate := func(log *engine.Log, records batch.Batch) error {
		records.SetBaseOffset(log.Bounds().End)
		records.SetLeaderEpoch(0)
		_, err := log.Replica().Replicate(records, 0)
		return err
	}
	runShapes(b, shapesOver(1, ""), func(b *testing.B, s shape) {
		b.Helper()
		measureWrites(b, s, replicate)
	})
}

// BenchmarkEngineGroupCommit has a writer for each connection append one record to each partition, and wait until all are on disk.
func BenchmarkEngineGroupCommit(b *testing.B) {
	var shapes []shape
	for _, partitions := range []int{1, 100} {
		for _, writers := range []int{1, 64} {
			shapes = append(shapes, shape{partitions: partitions, connections: writers})
		}
	}
	runShapes(b, shapes, measureDurableWrites)
}

func measureDurableWrites(b *testing.B, s shape) {
	b.Helper()
	if s.durability == replication {
		b.Skip("it measures syncs")
	}
	logs, closeAll := openLogs(b, b.TempDir(), s.partitions, true)
	defer closeAll()
	record, _ := s.batch()
	must(b, produceDurably(logs, record)) // the first makes files
	var begun atomic.Int64
	var writers errgroup.Group
	b.ReportAllocs()
	b.ResetTimer()
	for range s.connections {
		writers.Go(func() (err error) {
			for own := slices.Clone(record); err == nil && begun.Add(1) <= int64(b.N); {
				err = produceDurably(logs, own)
			}
			return err
		})
	}
	must(b, writers.Wait())
	b.StopTimer()
	b.ReportMetric(float64(b.N*s.partitions)/b.Elapsed().Seconds(), "appends/s")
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
func BenchmarkEngineFetch(b *testing.B) { runShapes(b, shapesOver(1, ""), measureReads) }

func measureReads(b *testing.B, s shape) {
	b.Helper()
	const loadedBytes = 64 * mib
	records, _ := s.batch()
	logs, closeAll := openLogs(b, b.TempDir(), s.partitions, false)
	defer closeAll()
	batches := max(1, min(b.N, loadedBytes/len(records))/len(logs))
	for i := range batches * len(logs) {
		must(b, produce(logs[i%len(logs)], records))
	}
	var found engine.Range
	defer found.Release()
	b.SetBytes(int64(len(records)))
	b.ReportAllocs()
	b.ResetTimer()
	for i := range b.N {
		offset := int64(i/len(logs)%batches) * int64(records.Count())
		err := logs[i%len(logs)].Read(offset, engine.ReadOptions{MaxBytes: len(records)}, &found)
		if err != nil || found.Len() != len(records) {
			b.Fatalf("read %d bytes at offset %d: %v", found.Len(), offset, err)
		}
	}
	b.StopTimer()
}
