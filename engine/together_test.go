package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

// busyLog is a partition that one goroutine appends to, cuts, moves and deletes.
type busyLog struct {
	partition Partition
	rng       *rand.Rand

	mu    sync.Mutex // Held during a power cut.
	acked int64
}

func (b *busyLog) setAcked(offset int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.acked = offset
}

// step ignores errors, as one that matters fails a directory or loses a record.
func (b *busyLog) step(e *Engine) {
	l, err := e.Create(b.partition, testTopicID)
	if err != nil {
		return
	}
	switch n := b.rng.IntN(60); {
	case n == 0:
		b.setAcked(0)
		_ = e.Delete(b.partition)
	case n < 3:
		b.setAcked(0)
		_ = l.Replica().Truncate(max(l.Bounds().End-b.rng.Int64N(8), l.Bounds().Start))
	case n < 5:
		b.move(e, l)
	default:
		r, err := l.Append(plain(fmt.Sprintf("k%d=%s", b.rng.IntN(4), strings.Repeat("x", b.rng.IntN(640)))), AppendOptions{})
		l.StartSync()
		if err == nil && n%2 == 0 && l.Sync(r.LastOffset+1) == nil {
			l.Replica().AdvanceHighWatermark(r.LastOffset + 1)
			b.setAcked(r.LastOffset + 1)
		}
	}
}

func (b *busyLog) move(e *Engine, l *Log) {
	future, err := e.CreateFuture(b.partition, map[string]string{"/a": "/b", "/b": "/a"}[l.Dir()])
	if err != nil || future.Replica().Reset(l.Bounds().End) != nil {
		return
	}
	for range 3 {
		record := plain("k=v")
		if _, err := l.Append(record, AppendOptions{}); err == nil {
			_, _ = future.Replica().Replicate(record, 9)
			future.StartSync()
			l.StartSync()
		}
	}
	if _, err := e.PromoteFuture(b.partition); err != nil {
		_ = e.DeleteFuture(b.partition)
	}
}

func backgroundWork(ctx context.Context, e *Engine) []func() {
	work := []func(){func() { newCleaner(e, e.opts.Cleaner).run(ctx) }}
	for _, d := range e.dirs {
		work = append(work,
			d.journal.Checkpoint,
			func() { _ = d.enforceRetention(ctx, time.Now()) },
			func() { _, _ = d.flushDue(ctx, time.Now()), d.reap(ctx, time.Now()) },
			func() { _, _ = d.checkpoint(allCheckpoints...), d.renewPromise() },
			func() {
				for _, l := range d.logList() {
					_ = l.saveResumePoint()
				}
			})
	}
	return work
}

func TestAllWorkAtOnceLosesNothingAndFailsNoDirectory(t *testing.T) {
	disk, logged, f := memfs.New(), &logOutput{}, &fixture{t: t}
	config := durableConfig()
	config.SegmentBytes, config.IndexIntervalBytes, config.FileDeleteDelay = 2048, 100, time.Millisecond
	config.MinCleanableRatio, config.RetentionBytes = 0.01, 6000
	opts := manualOptions(disk, config, "/a", "/b")
	opts.Config = func(topic string) Config {
		c := config
		c.Compact = topic == "compacted"
		return c
	}
	opts.Replicated, opts.journalFileBytes, opts.maxJournaledBytes, opts.Cleaner.DedupeBufferBytes = true, 64<<10, 600, 64<<10
	opts.Logger = slog.New(slog.NewTextHandler(logged, &slog.HandlerOptions{Level: slog.LevelError}))
	e, err := Open(t.Context(), opts)
	f.ok(err)
	disk.SetHook(func(op memfs.Op, path string) error {
		if op == memfs.OpSync && isJournal(path) {
			time.Sleep(time.Millisecond) // So that its writes overlap.
		} else if op.Changes() && rand.IntN(8) == 0 {
			time.Sleep(100 * time.Microsecond)
		}
		return nil
	})

	ctx, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer func() {
		stop()
		workers.Wait()
		f.ok(e.Close())
		equal(t, "errors logged", logged.String(), "")
	}()
	repeat := func(pause time.Duration, do func()) {
		workers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(pause) {
				do()
			}
		})
	}
	var logs []*busyLog
	for i, topic := range []string{"compacted", "compacted", "plain", "plain"} {
		b := &busyLog{partition: Partition{Topic: topic, Index: int32(i)}, rng: rand.New(rand.NewPCG(uint64(i), 0))}
		logs = append(logs, b)
		repeat(0, func() { b.step(e) })
	}
	for _, work := range backgroundWork(t.Context(), e) {
		repeat(9*time.Millisecond, work)
	}
	for cut := range fewerIfShort(20) * *seedFactor {
		time.Sleep(50 * time.Millisecond)
		f.ok(survivesPowerCut(t.Context(), opts, disk, logs, cut))
	}
}

func survivesPowerCut(ctx context.Context, opts Options, disk *memfs.FS, logs []*busyLog, seed uint64) error {
	acked := map[Partition]int64{}
	for _, b := range logs {
		b.mu.Lock()
		acked[b.partition] = b.acked
	}
	opts.fs = disk.PowerCut(rand.New(rand.NewPCG(seed, 1)))
	for _, b := range logs {
		b.mu.Unlock()
	}
	e, err := Open(ctx, opts)
	if err != nil {
		return err
	}
	for p, end := range acked {
		if l, missing := e.Log(p); end > 0 && (missing != nil || l.Bounds().End < end || l.incomplete) {
			err = errors.Join(err, missing, fmt.Errorf("%s has lost records below %d", p, end))
		}
	}
	return errors.Join(err, e.Close())
}
