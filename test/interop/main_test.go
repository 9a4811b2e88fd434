//go:build integration

// Package interop tests the millrace binary against other people's programs:
// clients, Apache Kafka and the operating system.
package interop

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// consumeAll shows visit the records of a topic's partition 0 below offset end.
func consumeAll(t *testing.T, addr, topic string, end int64, visit func(*kgo.Record)) {
	t.Helper()
	client := harness.NewClient(t, []string{addr},
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(0)}}),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()))
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	for next := int64(0); next < end; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("reading %s at offset %d of %d: %v", topic, next, end, err)
		}
		for record := range fetches.RecordsAll() {
			if next = record.Offset + 1; next <= end {
				visit(record)
			}
		}
	}
}

// storedBatches shows visit each batch in the files of a topic's partition 0.
func storedBatches(t *testing.T, logDir, topic string, visit func(batch.Batch)) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(logDir, topic+"-0", "*.log"))
	harness.Check(t, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		harness.Check(t, err)
		for len(data) > 0 {
			var b batch.Batch
			b, data, err = batch.Next(data)
			harness.Check(t, err)
			visit(b)
		}
	}
}
