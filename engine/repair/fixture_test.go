package repair

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

const epochMs = 1_700_000_000_000

var orders = engine.Partition{Topic: "orders"}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// unsynced is the real file system without the waiting. The crash tests use a simulated one.
type unsynced struct{ vfs.OwnerKeeping }

type unsyncedFile struct{ vfs.File }

func (u unsynced) Open(path string, flag int) (vfs.File, error) {
	f, err := u.OwnerKeeping.Open(path, flag)
	if err != nil {
		return nil, err
	}
	return unsyncedFile{f}, nil
}

func (unsynced) SyncDir(string) error { return nil }
func (unsyncedFile) Sync() error      { return nil }

var quick = Options{fs: unsynced{}}

// writer appends to the one partition of a new log directory, through the engine.
type writer struct {
	log       *engine.Log
	epoch     int32
	sequences map[int64]int32
}

func openEngine(tb testing.TB, dir string) *engine.Engine {
	tb.Helper()
	config := engine.DefaultConfig()
	config.SegmentBytes, config.IndexIntervalBytes = 16<<10, 1024
	config.SegmentAge, config.Retention = engine.Forever, -1
	return must(engine.Open(tb.Context(), engine.Options{Dirs: []string{dir}, Config: func(string) engine.Config { return config }}))
}

// write returns the directory of a partition that the engine wrote and closed.
func write(tb testing.TB, fill func(*writer)) string {
	tb.Helper()
	dir := tb.TempDir()
	e := openEngine(tb, dir)
	fill(&writer{log: must(e.Create(orders, engine.TopicID{1})), sequences: map[int64]int32{}})
	check(e.Close())
	return filepath.Join(dir, orders.String())
}

// add appends one batch of three records. Producers from 100 up are transactional.
func (w *writer) add(producerID int64, codec batch.Codec) {
	b := batch.Builder{Codec: codec, Transactional: producerID >= 100, Producer: &batch.Producer{ID: producerID, BaseSequence: w.sequences[producerID]}}
	for offset, end := w.log.Bounds().End, w.log.Bounds().End+3; offset < end; offset++ {
		b.Add(epochMs+offset, nil, fmt.Appendf(nil, "record %d %s", offset, strings.Repeat("~", 60)))
	}
	w.sequences[producerID] += 3
	must(w.log.Append(b.Build(), engine.AppendOptions{LeaderEpoch: w.epoch}))
}

func (w *writer) endTxn(producerID int64, commit bool) {
	marker := batch.NewMarker(producerID, 0, batch.Marker{Commit: commit}, epochMs+w.log.Bounds().End)
	must(w.log.Append(marker, engine.AppendOptions{LeaderEpoch: w.epoch, Internal: true}))
}

// ordinary is the log that package damagetest expects.
func ordinary(w *writer) {
	for _, commit := range []bool{true, false, true} {
		w.add(100, batch.None)
		w.add(1, batch.Snappy)
		w.endTxn(100, commit)
	}
	for i := range 220 {
		w.epoch = int32(i / 80)
		w.add(1, batch.None)
	}
}

// duplicate copies the log directory around a partition, and returns the partition's copy.
func duplicate(tb testing.TB, partition string) string {
	tb.Helper()
	dir := tb.TempDir()
	check(os.CopyFS(dir, os.DirFS(filepath.Dir(partition))))
	return filepath.Join(dir, filepath.Base(partition))
}

// contents returns every file under dir, by relative path.
func contents(dir string) map[string]string {
	files := map[string]string{}
	check(fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = string(must(os.ReadFile(filepath.Join(dir, path))))
		}
		return err
	}))
	return files
}

// consume returns what a read_committed consumer gets from the engine, and the log's bounds.
func consume(tb testing.TB, partition string) (map[int64]string, engine.Bounds) {
	tb.Helper()
	e := openEngine(tb, filepath.Dir(partition))
	defer func() { check(e.Close()) }()
	log, err := e.Log(orders)
	if err != nil {
		tb.Fatal(err)
	}
	values := map[int64]string{}
	for offset := log.Bounds().Start; offset < log.Bounds().LastStable; {
		var r engine.Range
		check(log.Read(offset, engine.ReadOptions{MaxBytes: 1, AtLeastOne: true, Isolation: engine.ReadCommitted}, &r))
		b := make(batch.Batch, r.Len())
		if must(r.ReadAt(b, 0)); len(b) == 0 {
			tb.Fatalf("a consumer is stuck at offset %d of %+v", offset, r.Bounds)
		}
		check(b.CheckCRC())
		aborted := slices.ContainsFunc(r.Aborted, func(txn engine.AbortedTxn) bool {
			return txn.ProducerID == b.ProducerID() && txn.FirstOffset <= b.LastOffset()
		})
		for record, err := range b.Records(1 << 20) {
			if check(err); !b.IsControl() && !aborted && record.Offset >= offset {
				values[record.Offset] = string(record.Value)
			}
		}
		offset = b.LastOffset() + 1
		r.Release()
	}
	return values, log.Bounds()
}

func without(values map[int64]string, gone func(offset int64) bool) map[int64]string {
	values = maps.Clone(values)
	maps.DeleteFunc(values, func(offset int64, _ string) bool { return gone(offset) })
	return values
}

func damageIn(report Report) []Finding {
	return slices.DeleteFunc(slices.Clone(report.Findings), func(f Finding) bool { return !f.Damage })
}

func lostIn(report Report) (lost []Span) {
	for _, f := range report.Findings {
		if f.Lost {
			lost = append(lost, *f.Offsets)
		}
	}
	return lost
}

func describe(findings []Finding) (text string) {
	for _, f := range findings {
		text += fmt.Sprintf("\n%s %v: %s", filepath.Base(f.File), f.Offsets, f.Problem)
	}
	return text
}

func wantClean(tb testing.TB, path string, opts Options) {
	tb.Helper()
	if found := damageIn(must(Verify(tb.Context(), path, opts))); len(found) > 0 {
		tb.Fatalf("verify finds damage:%s", describe(found))
	}
}

func editFile(path string, change func([]byte) []byte) {
	check(os.WriteFile(path, change(must(os.ReadFile(path))), 0o644))
}

func logs(partition string) []string { return must(filepath.Glob(filepath.Join(partition, "*.log"))) }

// editBatch changes, on disk, the batch that holds offset.
func editBatch(partition string, offset int64, change func(batch.Batch)) {
	for _, path := range logs(partition) {
		editFile(path, func(data []byte) []byte {
			for b, rest, err := batch.Next(data); err == nil; b, rest, err = batch.Next(rest) {
				if b.BaseOffset() <= offset && offset <= b.LastOffset() {
					change(b)
				}
			}
			return data
		})
	}
}

func flipLastBit(b batch.Batch) { b[len(b)-1] ^= 1 }

// inMemory returns a simulated disk that durably holds the given files under /data.
func inMemory(files map[string]string) *memfs.FS {
	mem := memfs.New()
	check(mem.Mkdir("/data"))
	check(mem.Mkdir(memPartition))
	check(mem.SyncDir("/"))
	for name, data := range files {
		check(vfs.ReplaceFile(mem, filepath.Join("/data", name), []byte(data)))
	}
	check(mem.SyncDir("/data"))
	return mem
}

const memPartition = "/data/orders-0"

var firstLog = segment.Path("orders-0", 0, segment.LogSuffix)
