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

func openLogs(b *testing.B, dir string, partitions int) (logs []*engine.Log, closeAll func()) {
	b.Helper()
	e, err := engine.Open(b.Context(), engine.Options{Dirs: []string{dir}})
	must(b, err)
	for i := range int32(partitions) {
		log, err := e.Create(kafka.Partition{Topic: topic, Index: i}, kafka.TopicID{1})
		must(b, err)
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
		logs, closeAll := openLogs(b, dir, s.partitions)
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

// BenchmarkEngineGroupCommit has writers of one record each wait for the disk, as with flush.messages=1.
func BenchmarkEngineGroupCommit(b *testing.B) {
	for _, count := range []int{1, 64} {
		b.Run(fmt.Sprint("writers=", count), func(b *testing.B) {
			logs, closeAll := openLogs(b, b.TempDir(), 1)
			defer closeAll()
			log, record, config := logs[0], shape{0, 1}.batch(), engine.DefaultConfig()
			config.FlushMessages = 1
			log.SetConfig(config)
			var begun atomic.Int64
			var writers errgroup.Group
			b.ReportAllocs()
			b.ResetTimer()
			for range count {
				writers.Go(func() (err error) {
					for own := slices.Clone(record); err == nil && begun.Add(1) <= int64(b.N); {
						own.SetBaseOffset(0)
						var result engine.AppendResult
						if result, err = log.Append(own, engine.AppendOptions{}); err == nil {
							err = log.Sync(result.LastOffset + 1)
						}
					}
					return err
				})
			}
			must(b, writers.Wait())
			b.StopTimer()
		})
	}
}

// BenchmarkEngineFetch finds and pins ranges. It copies nothing, as a fetch
// does not, so its MB/s is the rate at which ranges can be handed to a socket.
func BenchmarkEngineFetch(b *testing.B) {
	const loadedBytes = 64 * mib
	for _, s := range shapes {
		b.Run(s.String(), func(b *testing.B) {
			records := s.batch()
			logs, closeAll := openLogs(b, b.TempDir(), s.partitions)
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
