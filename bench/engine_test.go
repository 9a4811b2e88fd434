package bench

import (
	"os"
	"testing"

	"github.com/millrace-broker/millrace/engine"
)

// Logs start afresh at this size, which keeps a long run in the page cache.
const engineRunBytes = 512 * mib

func openLogs(b *testing.B, dir string, partitions int) (logs []*engine.Log, closeAll func()) {
	b.Helper()
	e, err := engine.Open(b.Context(), engine.Options{Dirs: []string{dir}})
	must(b, err)
	for i := range int32(partitions) {
		log, err := e.Create(engine.Partition{Topic: topic, Index: i}, [16]byte{1})
		must(b, err)
		logs = append(logs, log)
	}
	return logs, func() {
		must(b, e.Close())
		must(b, os.RemoveAll(dir))
	}
}

func BenchmarkEngineProduce(b *testing.B) {
	for _, s := range shapes {
		b.Run(s.String(), func(b *testing.B) {
			records, dir := s.batch(), b.TempDir()
			warmMemory(b, dir, engineRunBytes)
			logs, closeAll := openLogs(b, dir, s.partitions)
			b.SetBytes(int64(len(records)))
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if i > 0 && i%(engineRunBytes/len(records)) == 0 {
					b.StopTimer()
					closeAll()
					logs, closeAll = openLogs(b, dir, s.partitions)
					b.StartTimer()
				}
				records.SetBaseOffset(0)
				if _, err := logs[i%len(logs)].Append(records, engine.AppendOptions{}); err != nil {
					b.Fatal(err)
				}
			}
			closeAll()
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
				records.SetBaseOffset(0)
				_, err := logs[i%len(logs)].Append(records, engine.AppendOptions{})
				must(b, err)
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
