package repair

import (
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment"
)

// outcome is what must not depend on interruptions: the records, the end of the
// log, and the aborted transactions.
func outcome(t *testing.T, mem *memfs.FS) map[int64]string {
	t.Helper()
	opts, state := Options{fs: mem}, map[int64]string{}
	wantClean(t, "/data", opts)
	check(Dump(t.Context(), memPartition, Everything(), opts, func(item Item) error {
		for record, err := range item.Batch.Records(1 << 20) {
			check(err)
			state[record.Offset] = string(record.Value)
		}
		return nil
	}))
	summary := must(List(t.Context(), "/data", opts))[0]
	state[summary.Start] += " start"
	state[summary.End] += " end"
	for _, entry := range must(mem.ReadDir(memPartition)) {
		if strings.HasSuffix(entry.Name, workSuffix) {
			t.Errorf("%s was left behind", entry.Name)
		} else if strings.HasSuffix(entry.Name, segment.AbortIndexSuffix) {
			state[none] += string(must(vfs.ReadFile(mem, filepath.Join(memPartition, entry.Name))))
		}
	}
	return state
}

// interruptEverywhere stops an operation before each of its changes to the disk,
// by a kill and by a power cut, and runs it again.
func interruptEverywhere(t *testing.T, files map[string]string, operation func(Options) error, also func(finished, rerun *memfs.FS)) {
	t.Helper()
	mem, rng := inMemory(files), rand.New(rand.NewPCG(7, 8))
	var interrupted []*memfs.FS
	mem.SetHook(func(op memfs.Op, _ string) error {
		if op.Changes() {
			interrupted = append(interrupted, mem.Kill(), mem.PowerCut(rng))
		}
		return nil
	})
	check(operation(Options{fs: mem}))
	mem.SetHook(nil)
	want := outcome(t, mem)
	if !maps.Equal(want, outcome(t, mem.PowerCut(rng))) {
		t.Error("the finished operation was not durable")
	}
	for i, disk := range interrupted {
		if err := operation(Options{fs: disk}); err != nil {
			t.Fatalf("interruption %d: %v", i, err)
		}
		if got := outcome(t, disk); !maps.Equal(want, got) {
			t.Fatalf("interruption %d ends with %d entries, want %d", i, len(got), len(want))
		}
		also(mem, disk)
	}
}

func TestRepairSurvivesInterruption(t *testing.T) {
	partition := write(t, ordinary)
	segments := logs(partition)
	editBatch(partition, 13, flipLastBit) // an abort marker
	editFile(segments[1], func(data []byte) []byte { data[11] ^= 4; return data })
	check(os.Remove(segments[2]))
	editFile(segments[len(segments)-1], func(data []byte) []byte { return data[:len(data)-9] })
	for _, path := range append(must(filepath.Glob(partition + "/*.snapshot"))[:1], filepath.Join(partition, logdir.EpochCheckpoint)) {
		editFile(path, func([]byte) []byte { return []byte("garbled") })
	}
	repair := func(opts Options) error {
		_, err := Repair(t.Context(), "/data", opts)
		return err
	}
	interruptEverywhere(t, contents(filepath.Dir(partition)), repair, func(finished, rerun *memfs.FS) {
		for _, entry := range must(finished.ReadDir(memPartition)) {
			if path := filepath.Join(memPartition, entry.Name); strings.HasSuffix(path, logdir.CutSuffix) {
				if kept, err := vfs.ReadFile(rerun, path); err != nil || !slices.Equal(kept, must(vfs.ReadFile(finished, path))) {
					t.Fatalf("the cut bytes in %s were not kept: %v", path, err)
				}
			}
		}
	})
}

func TestTrimSurvivesInterruption(t *testing.T) {
	files := contents(filepath.Dir(write(t, ordinary)))
	for name, tc := range map[string]struct {
		trim   func(string, int64, Options) (Trimmed, error)
		offset int64
	}{"tail": {TrimFrom, 11}, "head": {TrimBefore, 400}, "everything": {TrimBefore, 681}} {
		t.Run(name, func(t *testing.T) {
			trim := func(opts Options) error {
				_, err := tc.trim(memPartition, tc.offset, opts)
				return err
			}
			interruptEverywhere(t, files, trim, func(_, _ *memfs.FS) {})
		})
	}
}

func fill(mem *memfs.FS) {
	const plenty = 1 << 30
	mem.SetCapacity(plenty)
	mem.SetCapacity(plenty - must(mem.Space("/")).UsableBytes)
}

func TestFullDisk(t *testing.T) {
	partition := write(t, ordinary)
	editBatch(partition, 600, flipLastBit)
	files := contents(filepath.Dir(partition))

	mem := inMemory(files)
	fill(mem)
	if _, err := Repair(t.Context(), "/data", Options{fs: mem}); !vfs.IsFull(err) || !strings.Contains(err.Error(), "log trim") {
		t.Errorf("repair: %v", err)
	}
	must(TrimBefore(memPartition, 400, Options{fs: mem}))
	must(Repair(t.Context(), "/data", Options{fs: mem}))
	wantClean(t, "/data", Options{fs: mem})

	mem = inMemory(files)
	fill(mem)
	must(TrimFrom(memPartition, 400, Options{fs: mem}))
	wantClean(t, "/data", Options{fs: mem})
}
