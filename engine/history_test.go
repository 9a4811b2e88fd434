package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Producer 0 is idempotent, and the others are transactional.
const modelProducers = 3

// history applies one seeded run of random steps to an engine and to the model. It runs under synctest.
type history struct {
	model
	rng      *rand.Rand
	disk     *memfs.FS
	opts     Options
	engine   *Engine
	log      *Log
	epoch    int32
	written  int
	maxBytes int
	trace    []string
}

// newHistory varies the settings that must not change any result.
func newHistory(seed uint64, disk *memfs.FS) *history {
	h := &history{rng: rand.New(rand.NewPCG(seed, 0)), disk: disk, model: model{topicID: testTopicID}}
	config := DefaultConfig()
	config.SegmentBytes, config.IndexIntervalBytes = pick[int64](h, 300, 700, 2000), pick[int64](h, 0, 150, 4096)
	config.SegmentIndexBytes, config.SegmentAge = pick[int64](h, 48, 1<<20), pick(h, 3*time.Minute, Forever)
	config.FlushMessages, config.FileDeleteDelay = pick[int64](h, 1, 5, 1<<60, 1<<60), pick(h, 0, time.Minute)
	config.Compact, config.DeleteRetention, config.MinCleanableRatio = seed%2 == 0, pick(h, 0, time.Minute), 0.01
	config.Delete, config.Retention, config.RetentionBytes = pick(h, true, !config.Compact), pick(h, -1, 5*time.Minute), pick[int64](h, -1, 1500)
	h.opts = manualOptions(disk, config, "/a", "/b")
	h.opts.MaxOpenFiles, h.opts.MaxMappings, h.opts.Cleaner.DedupeBufferBytes = pick(h, 1, 100), pick(h, 1, 100), pick[int64](h, 100, 1<<20)
	h.maxBytes, h.opts.progressInterval = pick(h, 1, 200, 1<<20), pick(h, always, Forever)
	if config.Durable = seed%4 < 3; config.Durable {
		h.opts.Config = func(string) Config { return config }
	}
	h.opts.maxJournaledBytes, h.opts.journalFileBytes = pick[int64](h, 95, 1<<20), pick[int64](h, 8<<10, 1<<20)
	return h
}

func pick[T any](h *history, choices ...T) T { return choices[h.rng.IntN(len(choices))] }

type step struct {
	name   string
	weight int
	do     func(*history) error
	// destroys marks a step that may be caught with any part of the old log gone.
	destroys bool
}

var (
	firstStep = step{name: "open", do: (*history).open}
	steps     = []step{
		{name: "append", weight: 40, do: (*history).append},
		{name: "end transaction", weight: 12, do: (*history).endTransaction},
		{name: "sync", weight: 5, do: (*history).sync},
		{name: "new epoch", weight: 4, do: func(h *history) error { h.epoch++; return h.log.Replica().BeginEpoch(h.epoch) }},
		{name: "truncate", weight: 4, do: (*history).truncate},
		{name: "reset", weight: 1, do: (*history).reset, destroys: true},
		{name: "delete records", weight: 1, do: (*history).advanceStart},
		{name: "retention", weight: 4, do: (*history).retain},
		{name: "compaction", weight: 8, do: (*history).compact},
		{name: "flush", weight: 4, do: func(h *history) error { return h.log.dir.flushDue(context.Background(), time.Now()) }},
		{name: "checkpoint", weight: 5, do: func(h *history) error { return h.engine.Checkpoint() }},
		{name: "resume point", weight: 10, do: func(h *history) error { return h.log.saveResumePoint() }},
		{name: "erase", weight: 2, do: func(h *history) error { return h.log.dir.reap(context.Background(), time.Now()) }},
		{name: "wait", weight: 5, do: func(*history) error { time.Sleep(time.Minute); return nil }},
		{name: "restart", weight: 3, do: (*history).restart},
		{name: "recreate", weight: 1, do: (*history).recreate, destroys: true},
		{name: "move", weight: 1, do: (*history).move},
	}
)

func (h *history) next() step {
	if h.engine == nil {
		return firstStep
	}
	for {
		if s := pick(h, steps...); h.rng.IntN(40) < s.weight {
			return s
		}
	}
}

func (h *history) run(s step) error {
	h.trace = append(h.trace, s.name)
	defer synctest.Wait() // For the syncs that it has started.
	return s.do(h)
}

func (h *history) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("step %d, after %q: %w", len(h.trace), h.trace[max(len(h.trace)-12, 0):], err)
}

func (h *history) open() (err error) {
	h.opts.fs = h.disk
	e, err := Open(context.Background(), h.opts)
	if err != nil {
		return err
	}
	if h.engine = e; len(e.liveDirs()) < len(e.dirs) {
		return ErrOffline
	}
	h.log, err = e.Create(testPartition, h.topicID)
	return err
}

func (h *history) close() {
	if h.engine != nil {
		_ = h.engine.Close() // The history is over, perhaps because the disk has failed.
	}
}

func (h *history) restart() error {
	if err := h.engine.Close(); err != nil {
		return err
	}
	if _, err := h.disk.Stat(h.log.dir.file(".kafka_cleanshutdown")); err == nil {
		h.promised = h.end
	}
	return h.open()
}

func (h *history) append() error {
	b := batch.Builder{Codec: pick(h, batch.None, batch.None, batch.Snappy)}
	m := modelBatch{first: h.end, producer: h.rng.Int64N(modelProducers+2) - 2}
	if m.producer >= 0 {
		b.Producer = &batch.Producer{ID: m.producer, BaseSequence: h.nextSequence(m.producer)}
		b.Transactional = m.producer > 0
	}
	for i := range 1 + h.rng.Int64N(3) {
		h.written++
		r := record{offset: h.end + i, timestampMs: time.Now().UnixMilli() + h.rng.Int64N(50), key: fmt.Sprint("k", h.rng.IntN(8)), epoch: h.epoch}
		var value []byte
		if r.tombstone = h.rng.IntN(5) == 0; !r.tombstone {
			r.value = fmt.Sprint("v", h.written)
			value = []byte(r.value)
		}
		b.Add(r.timestampMs, []byte(r.key), value)
		m.records, m.last = append(m.records, r), r.offset
	}
	built := b.Build()
	m.lastSequence, m.transactional = built.LastSequence(), b.Transactional
	again := slices.Clone(built)
	if err := h.write(built, m); err != nil || m.producer < 0 {
		return err
	}
	result, err := h.log.Append(again, AppendOptions{LeaderEpoch: h.epoch})
	if err == nil && (!result.Duplicate || result.FirstOffset != m.first) {
		err = fmt.Errorf("a retry of the batch at %d gave %+v", m.first, result)
	}
	return err
}

func (h *history) endTransaction() error {
	m := modelBatch{first: h.end, last: h.end, producer: 1 + h.rng.Int64N(modelProducers-1), isMarker: true, commit: pick(h, true, false)}
	if h.nextSequence(m.producer) == 0 {
		return nil
	}
	return h.write(marker(m.producer, m.commit), m)
}

func (h *history) write(b batch.Batch, m modelBatch) error {
	h.batches, h.end = append(slices.Clip(h.batches), m), m.last+1
	result, err := h.log.Append(b, AppendOptions{LeaderEpoch: h.epoch, Internal: m.isMarker})
	switch {
	case err != nil:
		return err
	case result.FirstOffset != m.first || result.LastOffset != m.last:
		return fmt.Errorf("appended at %+v, want %d to %d", result, m.first, m.last)
	case result.NeedsSync, h.log.Config().Durable && h.rng.IntN(2) == 0:
		return h.sync()
	case h.log.Config().Durable:
		return h.awaitWatermark()
	}
	return nil
}

// awaitWatermark acknowledges as a broker does.
func (h *history) awaitWatermark() error {
	h.log.StartSync()
	synctest.Wait()
	if h.log.Bounds().HighWatermark < h.end {
		return errors.New("the high watermark has not reached the end")
	}
	h.promised = h.end
	return nil
}

func (h *history) sync() error {
	err := h.log.Sync(h.end)
	if err == nil {
		h.promised = h.end
	}
	return err
}

// truncate, like a real follower, leaves alone what was committed when compaction or retention ran.
func (h *history) truncate() error {
	offset := h.end - h.rng.Int64N(12)
	if after := h.upTo(offset); offset < h.end && after.end > max(h.start, h.relied) {
		h.model = after
		return h.log.Replica().Truncate(offset)
	}
	return nil
}

func (h *history) reset() error {
	start := h.rng.Int64N(h.end + 20)
	h.model = model{topicID: h.topicID, start: start, end: start}
	err := h.log.Replica().Reset(start)
	if err == nil {
		h.promised = start
	}
	return err
}

func (h *history) advanceStart() error {
	h.start += h.rng.Int64N(h.end - h.start + 1)
	return h.log.AdvanceStart(h.start)
}

func (h *history) retain() error {
	err := h.log.dir.enforceRetention(context.Background(), time.Now())
	h.start = max(h.start, h.log.Bounds().Start)
	return err
}

func (h *history) compact() error {
	if h.log.Config().Compact {
		h.compactedTo, h.relied = max(h.compactedTo, h.log.Bounds().LastStable), h.end
	}
	newCleaner(h.engine, h.engine.opts.Cleaner).run(context.Background())
	if err := h.log.CompactionError(); err != nil {
		return err
	}
	h.compactedTo = min(h.compactedTo, h.log.marks().CleanedTo)
	return nil
}

func (h *history) recreate() (err error) {
	h.model = model{topicID: TopicID{h.topicID[0] + 1}}
	if err := h.engine.Delete(testPartition); err != nil {
		return err
	}
	h.engine.PreferDir(testPartition, pick(h, "/a", "/b"))
	h.log, err = h.engine.Create(testPartition, h.topicID)
	return err
}

func (h *history) move() error {
	// A copy knows only the producers of what it was sent.
	if h.compactedTo > 0 || len(h.batches) > 0 && h.batches[0].first < h.start {
		return nil
	}
	to := map[string]string{"/a": "/b", "/b": "/a"}[h.log.Dir()]
	future, err := h.engine.CreateFuture(testPartition, to)
	if err != nil {
		return err
	}
	if err := errors.Join(future.Replica().Reset(h.start), copyLog(future, h.log)); err != nil {
		return err
	}
	if future, err = h.engine.PromoteFuture(testPartition); err == nil {
		h.log, h.promised = future, h.end
	}
	return err
}

// copyLog replicates what to lacks.
func copyLog(to, from *Log) error {
	var r Range
	defer r.Release()
	for to.Bounds().End < from.Bounds().End {
		if err := from.Read(to.Bounds().End, ReadOptions{MaxBytes: 400, AtLeastOne: true, Isolation: ReadToEnd}, &r); err != nil {
			return err
		}
		data := make([]byte, r.Len())
		if _, err := r.ReadAt(data, 0); err != nil {
			return err
		}
		if _, err := to.Replica().Replicate(data, 1<<30); err != nil {
			return err
		}
	}
	return nil
}
