package engine

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/millrace-broker/millrace/engine/internal/compact"
	"github.com/millrace-broker/millrace/engine/internal/local"
	"github.com/millrace-broker/millrace/engine/internal/pagecache"
	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/engine/internal/recovery"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/segment"
)

// Bounds are the offsets that delimit a log, all as of one moment.
type Bounds struct {
	Start         int64 // The first offset that can be read.
	LastStable    int64 // Below it every transaction is decided.
	HighWatermark int64 // Below it every record is committed.
	End           int64 // The offset of the next record.
}

// Log is one partition: a run of segments, of which the last is appended to.
// What only a broker needs of it is in [Replica].
type Log struct {
	partition  Partition
	dir        *directory
	config     atomic.Pointer[Config]
	local      local.Log
	compaction compact.State
	readers    pagecache.Readers
	damage     damageState
	// nameDurable is set once the directory and its topic id are durable, as they must be before any data.
	nameDurable atomic.Bool
	savedStart  atomic.Int64              // What the checkpoint file has.
	savedPoint  atomic.Int64              // The recovery point that the checkpoint file has at least.
	incomplete  bool                      // Fixed once the log is served.
	shortfall   atomic.Pointer[Shortfall] // Nil for none.

	// The locks are taken in this order: upkeep, the resume point's, appendMu, the flusher's turn,
	// the segments' readers, the directory's, mu.
	upkeep upkeep

	// appendMu makes its holder the writer of the segments and the producers.
	appendMu   sync.Mutex
	stage      producers.Stage
	runs       [][]byte // Scratch space for one write.
	sourceHold int64    // The Hold.ID under which it is safe to copy gaps.

	// mu is never held during I/O. A holder of appendMu may read end without it.
	mu      sync.Mutex
	topicID TopicID
	start   int64
	end     int64
	// highWatermark and stability together give the last stable offset.
	highWatermark int64
	stability     producers.Stability
	durable       durability
	unusable      error // Why the log takes no more calls.
}

// newLog returns a log without segments.
func newLog(d *directory, p Partition, path string) *Log {
	l := &Log{partition: p, dir: d}
	l.local = local.New(d.fs, path, d.engine.producers, d.logger.With("partition", p.String()))
	l.local.Producers.Publish(&l.stability)
	l.SetConfig(d.engine.opts.Config(p.Topic))
	return l
}

// load fills a new log from its files, or fails with the marks that the checkpoints are to keep for it.
func (l *Log) load(ctx context.Context, opts recovery.Options) (recovery.Marks, error) {
	config := l.config.Load()
	opts.Compact, opts.IndexIntervalBytes = config.Compact, config.IndexIntervalBytes
	opts.Recovered = &l.dir.engine.loading.segmentsRecovered
	found, err := recovery.Load(ctx, l.local, opts)
	if err != nil {
		return found.Marks, err
	}
	l.topicID, l.incomplete = found.TopicID, found.Incomplete
	l.start, l.highWatermark, l.end = found.Start, found.HighWatermark, l.active().End()
	if err := l.loadShortfall(found.Short, opts.Marks.HighWatermark); err != nil {
		l.local.Close()
		return opts.Marks, err
	}
	l.local.Epochs.Loaded(l.end)
	l.loadDamage(found.Damage)
	l.resetStabilityLocked()
	l.compaction.Restore(found.CleanedTo, l.start, config.DeleteRetention)
	l.compaction.Purges.Presume(l.end)
	l.dir.setNew(l, !opts.Clean) // After a crash, names may be in the kernel's cache only.
	l.durable.restart(l.local.Flusher.Synced(), l.end)
	l.noteSynced()
	return found.Marks, nil
}

// Partition returns the log's name.
func (l *Log) Partition() Partition { return l.partition }

// Dir returns the log directory, one of Options.Dirs, that holds the log.
func (l *Log) Dir() string { return l.dir.path }

// TopicID returns the topic's id, which is zero if it is not known.
func (l *Log) TopicID() TopicID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.topicID
}

// Config returns a copy of the settings in force.
func (l *Log) Config() Config { return *l.config.Load() }

// SetConfig puts new settings in force. A log in a stalled directory may stay durable until it is called again.
func (l *Log) SetConfig(c Config) {
	c = c.withDefaults()
	if old := l.config.Load(); c.durable() || old != nil && !old.durable() {
		l.config.Store(&c)
		return
	}
	// The log stays durable until the disk has taken that change, and the other settings do not wait for it.
	meanwhile := c
	meanwhile.Durable = true
	l.config.Store(&meanwhile)
	_ = l.dir.unlessStalled(context.Background(), func(context.Context) error {
		l.dir.withdrawPromise(func() { l.config.CompareAndSwap(&meanwhile, &c) })
		return nil
	})
}

// Size returns the bytes of all batches.
func (l *Log) Size() int64 { return l.list().Size() }

// Bounds returns the log's bounds.
func (l *Log) Bounds() Bounds {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.boundsLocked()
}

func (l *Log) boundsLocked() Bounds {
	stable := max(min(l.stability.FirstUndecided(), l.highWatermark), l.start)
	return Bounds{Start: l.start, LastStable: stable, HighWatermark: l.highWatermark, End: l.end}
}

// SegmentStart describes a segment.
type SegmentStart struct {
	Offset     int64
	ModifiedMs int64 // 0 if the file cannot be examined.
	Size       int64 // The bytes of its batches.
}

// SegmentStarts lists the segments, oldest first.
func (l Replica) SegmentStarts() []SegmentStart {
	l.local.Segments.BeginRead()
	defer l.local.Segments.EndRead()
	var starts []SegmentStart
	for _, s := range l.list() {
		start := SegmentStart{Offset: s.Base(), Size: s.Size()}
		if modified, err := s.ModTime(); err == nil {
			start.ModifiedMs = modified.UnixMilli()
		}
		starts = append(starts, start)
	}
	return starts
}

func (l *Log) list() segments.List { return l.local.Segments.List() }

func (l *Log) active() *segment.Segment { return l.local.Segments.Active() }

func (l *Log) check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.checkLocked()
}

func (l *Log) checkLocked() error {
	if l.unusable != nil {
		return l.unusable
	}
	return l.dir.check()
}

// abandon takes the log out of service after an error that left it half changed. The next start recovers it.
func (l *Log) abandon(cause error) error {
	err := fmt.Errorf("%w: %s until the next start: %s", ErrOffline, l.partition, l.dir.fault(cause).Error())
	l.local.Logger.Error("taking a log offline", "error", cause)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unusable = err
	return err
}
