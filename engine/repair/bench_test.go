package repair

import (
	"fmt"
	"testing"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
)

// BenchmarkVerify reads from the page cache. Its B/op shows that memory does not follow the size of the log.
func BenchmarkVerify(b *testing.B) {
	for _, tc := range []struct{ partitions, totalMiB, batchBytes int }{
		{4, 64, 16 << 10}, {4, 512, 16 << 10}, {1, 512, 16 << 10}, {4, 512, 256 << 10}, {4, 128, 200},
	} {
		b.Run(fmt.Sprintf("partitions=%d/MiB=%d/batch=%d", tc.partitions, tc.totalMiB, tc.batchBytes), func(b *testing.B) {
			dir := b.TempDir()
			e := must(engine.Open(b.Context(), engine.Options{Dirs: []string{dir}}))
			var builder batch.Builder
			for builder.Size()+50 < tc.batchBytes {
				builder.Add(epochMs, nil, make([]byte, 100))
			}
			data := builder.Build()
			for i := range int32(tc.partitions) {
				log := must(e.Create(engine.Partition{Topic: "bench", Index: i}, engine.TopicID{1}))
				for log.Size() < int64(tc.totalMiB<<20/tc.partitions) {
					data.SetBaseOffset(0)
					must(log.Append(data, engine.AppendOptions{}))
				}
			}
			check(e.Close())
			b.SetBytes(int64(tc.totalMiB << 20))
			b.ReportAllocs()
			for b.Loop() {
				wantClean(b, dir, Options{})
			}
		})
	}
}
