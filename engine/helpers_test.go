package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// always is an interval that has passed even when the clock stands still.
const always time.Duration = -1

var (
	testPartition = Partition{Topic: "t", Index: 0}
	testTopicID   = TopicID{1}
)

// manualOptions give an engine whose background work runs only when a test calls it.
func manualOptions(fsys vfs.FS, config Config, dirs ...string) Options {
	scheduler := sched.New(0, nil)
	scheduler.Close()
	opts := Options{Dirs: dirs, Config: func(string) Config { return config }, RecoveryThreads: 1, dirsAtOnce: 1, fs: fsys}
	sched.Choose(&opts, scheduler)
	return opts
}

func smallSegments() Config {
	c := DefaultConfig()
	c.SegmentBytes, c.IndexIntervalBytes = 512, 100
	return c
}

// fixture is one log, t-0 in /a, on a simulated disk.
type fixture struct {
	Replica
	t      testing.TB
	disk   *memfs.FS
	opts   Options
	engine *Engine
	output *logOutput
}

type logOutput struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *logOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *logOutput) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func newFixture(tb testing.TB, config Config, adjust ...func(*Options)) *fixture {
	tb.Helper()
	f := &fixture{t: tb, disk: memfs.New(), output: &logOutput{}}
	f.opts = manualOptions(f.disk, config, "/a")
	f.opts.Logger = slog.New(slog.NewTextHandler(f.output, nil))
	for _, change := range adjust {
		change(&f.opts)
	}
	f.open()
	f.Log = f.create(testPartition)
	return f
}

func replicated(o *Options) { o.Replicated = true }

func twoDirs(o *Options) { o.Dirs = []string{"/a", "/b"} }

func (f *fixture) open() {
	f.t.Helper()
	f.opts.fs = f.disk
	e, err := Open(context.Background(), f.opts)
	f.ok(err)
	f.t.Cleanup(func() { _ = e.Close() }) // Tests that care have closed it already.
	f.engine = e
	f.Log, _ = e.Log(testPartition) // It may be missing or damaged, and is then nil.
}

func (f *fixture) create(p Partition) *Log {
	f.t.Helper()
	l, err := f.engine.Create(p, testTopicID)
	f.ok(err)
	return l
}

// restart stops cleanly, lets the test at the files, and opens again.
func (f *fixture) restart(meanwhile ...func()) {
	f.t.Helper()
	f.ok(f.engine.Close())
	for _, do := range meanwhile {
		do()
	}
	f.open()
}

// kill is restart after the death of the process.
func (f *fixture) kill(meanwhile ...func()) {
	f.t.Helper()
	f.disk = f.disk.Kill()
	f.restart(meanwhile...)
}

func (f *fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) fails(err, want error) {
	f.t.Helper()
	if !errors.Is(err, want) {
		f.t.Fatalf("got error %v, want %v", err, want)
	}
}

func (f *fixture) logged(text string) {
	f.t.Helper()
	if !strings.Contains(f.output.String(), text) {
		f.t.Fatalf("the log lacks %q:\n%s", text, f.output)
	}
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

// build makes a batch of records written as "key=value", or "key" for a tombstone.
func build(b batch.Builder, records ...string) batch.Batch {
	for _, r := range records {
		var value []byte
		key, text, hasValue := strings.Cut(r, "=")
		if hasValue {
			value = []byte(text)
		}
		b.Add(time.Now().UnixMilli(), []byte(key), value)
	}
	return b.Build()
}

func plain(records ...string) batch.Batch { return build(batch.Builder{}, records...) }

func idempotent(id int64, epoch int16, sequence int32, records ...string) batch.Batch {
	return build(batch.Builder{Producer: &batch.Producer{ID: id, Epoch: epoch, BaseSequence: sequence}}, records...)
}

func transactional(id int64, sequence int32, records ...string) batch.Batch {
	return build(batch.Builder{Producer: &batch.Producer{ID: id, BaseSequence: sequence}, Transactional: true}, records...)
}

func marker(id int64, commit bool) batch.Batch {
	return batch.NewMarker(id, 0, batch.Marker{Commit: commit}, time.Now().UnixMilli())
}

func (f *fixture) add(b batch.Batch) AppendResult {
	f.t.Helper()
	epoch, _ := f.LatestEpoch()
	result, err := f.Append(b, AppendOptions{LeaderEpoch: max(epoch, 0), Internal: b.IsControl()})
	f.ok(err)
	return result
}

// fill appends n batches of one record each.
func (f *fixture) fill(n int) {
	f.t.Helper()
	for range n {
		f.add(plain(fmt.Sprintf("k%03d=value", f.Bounds().End)))
	}
}

func (f *fixture) rollNow() {
	f.t.Helper()
	f.appendMu.Lock()
	defer f.appendMu.Unlock()
	f.ok(f.roll(f.end))
}

func (f *fixture) retain() {
	f.t.Helper()
	f.ok(f.dir.enforceRetention(context.Background(), time.Now()))
}

func (f *fixture) clean() { newCleaner(f.engine, f.engine.opts.Cleaner).run(context.Background()) }

// contents lists what a consumer gets, as "offset:key=value".
func (f *fixture) contents(isolation Isolation) string {
	f.t.Helper()
	records, err := consume(f.Log, isolation, 1<<20)
	f.ok(err)
	var words []string
	for _, r := range records {
		words = append(words, r.String())
	}
	return strings.Join(words, " ")
}

func (f *fixture) count() int { return len(strings.Fields(f.contents(ReadToEnd))) }

func logFile(base int64, suffix string) string { return segment.Path("/a/t-0", base, suffix) }

func (f *fixture) edit(path string, change func([]byte) []byte) {
	f.t.Helper()
	data, err := vfs.ReadFile(f.disk, path)
	f.ok(err)
	f.ok(vfs.WriteFile(f.disk, path, change(data)))
}

func flip(position int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[(position+len(data))%len(data)] ^= 0x10
		return data
	}
}

// names lists the entries of dir that match a pattern.
func (f *fixture) names(dir, pattern string) (names []string) {
	f.t.Helper()
	entries, err := f.disk.ReadDir(dir)
	f.ok(err)
	for _, e := range entries {
		if match, _ := filepath.Match(pattern, e.Name); match { // The patterns are well formed.
			names = append(names, e.Name)
		}
	}
	return names
}

// record is a record as a consumer sees it.
type record struct {
	offset, timestampMs int64
	key, value          string
	tombstone           bool
	epoch               int32
}

func (r record) String() string {
	if r.tombstone {
		return fmt.Sprintf("%d:%s", r.offset, r.key)
	}
	return fmt.Sprintf("%d:%s=%s", r.offset, r.key, r.value)
}

// consume reads a whole log as Kafka's consumer does.
func consume(l *Log, isolation Isolation, maxBytes int) (records []record, err error) {
	var r Range
	defer r.Release()
	for offset := l.Bounds().Start; ; {
		if err := l.Read(offset, ReadOptions{MaxBytes: maxBytes, AtLeastOne: true, Isolation: isolation}, &r); err != nil || r.Len() == 0 {
			return records, err
		}
		data := make([]byte, r.Len())
		if _, err := r.ReadAt(data, 0); err != nil {
			return nil, err
		}
		before := offset
		if records, offset, err = consumeRange(records, data, offset, r.Aborted); err != nil {
			return nil, err
		}
		if offset == before {
			return nil, fmt.Errorf("a read at %d holds no whole batch that reaches it", offset)
		}
	}
}

func consumeRange(records []record, data []byte, offset int64, aborted []AbortedTxn) ([]record, int64, error) {
	skipping, begun := map[int64]bool{}, make([]bool, len(aborted))
	for {
		b, rest, err := batch.Next(data)
		if errors.Is(err, batch.ErrPartial) {
			return records, offset, nil
		} else if err != nil {
			return nil, 0, err
		}
		if err := b.CheckCRC(); err != nil {
			return nil, 0, err
		}
		for i, txn := range aborted {
			if !begun[i] && txn.FirstOffset <= b.LastOffset() {
				begun[i], skipping[txn.ProducerID] = true, true
			}
		}
		if m, err := b.Marker(); err == nil && !m.Commit {
			delete(skipping, b.ProducerID())
		}
		for r, err := range b.Records(math.MaxInt32) {
			if err != nil {
				return nil, 0, err
			}
			if r.Offset >= offset && !b.IsControl() && (!b.IsTransactional() || !skipping[b.ProducerID()]) {
				records = append(records, record{r.Offset, r.Timestamp, string(r.Key), string(r.Value), r.Value == nil, b.LeaderEpoch()})
			}
		}
		data, offset = rest, max(offset, b.LastOffset()+1)
	}
}
