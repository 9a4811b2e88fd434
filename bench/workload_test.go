package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/segment/batch"
)

const (
	topic       = "bench"
	connections = 2
	kib, mib    = 1 << 10, 1 << 20
	gib         = 1 << 30
)

// shape is one size of batch, sent to or read from a number of partitions at a time.
type shape struct{ batchBytes, partitions int }

var shapes = []shape{{1 * kib, 1}, {16 * kib, 1}, {256 * kib, 1}, {1 * kib, 100}, {16 * kib, 100}}

func (s shape) String() string {
	return fmt.Sprintf("batch=%dKiB/partitions=%d", s.batchBytes/kib, s.partitions)
}

func (s shape) options() load.Options {
	o := load.Defaults()
	o.BatchBytes, o.Connections, o.Partitions, o.Duration = s.batchBytes, connections, connections*s.partitions, 0
	return o
}

func (s shape) batch() batch.Batch {
	o := s.options()
	b, _ := o.Batch()
	return b
}

// warmMemory touches as much page cache as a run will fill. On a virtual
// machine the first write to a page can cost several times the later ones.
func warmMemory(tb testing.TB, dir string, bytes int) {
	tb.Helper()
	file, err := os.Create(filepath.Join(dir, "warm"))
	must(tb, err)
	for block := make([]byte, mib); bytes > 0; bytes -= mib {
		_, err := file.Write(block)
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
