package bench

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/segment/batch"
)

const (
	topic    = "bench"
	kib, mib = 1 << 10, 1 << 20
	gib      = 1 << 30
	// maxBatchBytes lets in any batch that the flags can ask for.
	maxBatchBytes = 64 * mib

	// The values of millrace.durability.
	disk, replication = "disk", "replication"
)

// shape is a workload. What is left zero takes its default: for batchBytes one record, and otherwise that of package load.
type shape struct {
	durability              string
	recordBytes, batchBytes int
	partitions, connections int
	codec                   batch.Codec
}

// shapesOver returns batches of each size for few partitions, and small ones for a hundred times as many.
func shapesOver(few int, durability string) []shape {
	return []shape{
		{durability: durability, batchBytes: 1 * kib, partitions: few},
		{durability: durability, batchBytes: 16 * kib, partitions: few},
		{durability: durability, batchBytes: 256 * kib, partitions: few},
		{durability: durability, batchBytes: 1 * kib, partitions: 100 * few},
		{durability: durability, batchBytes: 16 * kib, partitions: 100 * few},
	}
}

func (s shape) String() string {
	var parts []string
	add := func(set bool, part string) {
		if set {
			parts = append(parts, part)
		}
	}
	add(s.durability != "", "durability="+s.durability)
	add(s.recordBytes > 0, "record="+sizeName(s.recordBytes))
	add(s.batchBytes > 0, "batch="+sizeName(s.batchBytes))
	add(s.partitions > 0, fmt.Sprint("partitions=", s.partitions))
	add(s.connections > 0, fmt.Sprint("connections=", s.connections))
	add(s.codec != batch.None, "codec="+s.codec.String())
	return strings.Join(parts, "/")
}

func sizeName(bytes int) string {
	if bytes%kib == 0 {
		return fmt.Sprint(bytes/kib, "KiB")
	}
	return fmt.Sprint(bytes, "B")
}

func (s shape) options() load.Options {
	o := load.Defaults()
	o.BatchBytes, o.Partitions, o.Codec = s.batchBytes, s.partitions, s.codec
	o.RecordBytes, o.Connections = cmp.Or(s.recordBytes, o.RecordBytes), cmp.Or(s.connections, o.Connections)
	return o
}

// batch also returns the size before compression.
func (s shape) batch() (records batch.Batch, plainBytes int) {
	o := s.options()
	return o.Batch()
}

// warmMemory touches as much page cache as a run will fill. On a virtual
// machine the first write to a page can cost several times the later ones.
// It would crowd the code under test out of a profile, and so is left out of one.
func warmMemory(tb testing.TB, dir string, bytes int) {
	tb.Helper()
	if profiling() {
		return
	}
	file, err := os.Create(filepath.Join(dir, "warm"))
	must(tb, err)
	for block := make([]byte, mib); bytes > 0; bytes -= mib {
		_, err := file.Write(block[:min(bytes, mib)])
		must(tb, err)
	}
	must(tb, file.Close())
	must(tb, os.Remove(file.Name()))
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
