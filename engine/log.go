package engine

import (
	"context"
	"fmt"
	"log/slog"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/epochs"
	"github.com/millrace-broker/millrace/engine/internal/producers"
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
//
// Its locks are taken in the order declared; the turn to sync (see beginSync)
// comes between appendMu and layout. The directory's locks come before mu only.
type Log struct {
	partition Partition
	dir       *directory
	config    atomic.Pointer[Config]
	// nameDurable is set once the directory and its topic id are durable, as they must be before any data.
	nameDurable atomic.Bool
	// countedProducers is the log's part of Engine.producers.
	countedProducers atomic.Int64

	incomplete bool // Fixed once the log is served.
	purges     purgeGuard

	// upkeep is held throughout retention and compaction, and by whatever must not run beside them.
	upkeep sync.Mutex

	// appendMu serialises everything that changes segments.
	appendMu    sync.Mutex
	producers   producers.State
	stage       producers.Stage
	runs        [][]byte  // Scratch space for one write.
	sourceHold  int64     // The Hold.ID under which it is safe to copy gaps.
	activeSince time.Time // When the active segment got its first batch.
	jitter      float64   // The active segment's share of Config.SegmentJitter.
	changed     bool      // The active segment's files need sealing and syncing at a stop.
	// nextForgetting is the number of producers below which forgetting more is not worth a try.
	nextForgetting int

	// layout is read-locked by readers, and locked to take bytes or segments from them.
	layout sync.RWMutex

	// mu is never held during I/O. A holder of appendMu may read path, segments and end without it.
	mu       sync.Mutex
	path     string
	topicID  TopicID
	segments []*segment.Segment // Never changed in place, so a copy of the slice is a snapshot.
	start    int64
	end      int64
	// highWatermark and stability together give the last stable offset.
	highWatermark int64
	stability     stability
	epochs        epochs.History
	unusable      error // Why the log takes no more calls.
	durability
	compaction compactionState
	// pausers counts those waiting for upkeep; stopUpkeep interrupts its present holder.
	pausers    int
	stopUpkeep context.CancelFunc
}

func newLog(d *directory, p Partition, path string) *Log {
	l := &Log{partition: p, dir: d, path: path}
	l.syncEnded.L = &l.mu
	l.lastSync = time.Now()
	l.stability.reset(producers.NoOffset)
	l.SetConfig(d.engine.opts.Config(p.Topic))
	return l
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

// SetConfig puts new settings in force.
func (l *Log) SetConfig(c Config) { l.config.Store(new(c.withDefaults())) }

// Size returns the bytes of all batches.
func (l *Log) Size() int64 { return totalSize(l.segmentList()) }

func totalSize(segments []*segment.Segment) (size int64) {
	for _, s := range segments {
		size += s.Size()
	}
	return size
}

// Bounds returns the log's bounds.
func (l *Log) Bounds() Bounds {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.boundsLocked()
}

func (l *Log) boundsLocked() Bounds {
	stable := max(min(l.stability.firstUndecided(), l.highWatermark), l.start)
	return Bounds{Start: l.start, LastStable: stable, HighWatermark: l.highWatermark, End: l.end}
}

// SegmentStart describes a segment.
type SegmentStart struct {
	Offset     int64
	ModifiedMs int64 // 0 if the file cannot be examined.
	Size       int64 // The bytes of its batches.
}

// SegmentStarts lists the segments, oldest first.
func (l *Log) SegmentStarts() []SegmentStart {
	l.layout.RLock()
	defer l.layout.RUnlock()
	var starts []SegmentStart
	for _, s := range l.segmentList() {
		start := SegmentStart{Offset: s.Base(), Size: s.Size()}
		if modified, err := s.ModTime(); err == nil {
			start.ModifiedMs = modified.UnixMilli()
		}
		starts = append(starts, start)
	}
	return starts
}

func (l *Log) segmentList() []*segment.Segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.segments
}

// active needs appendMu or mu.
func (l *Log) active() *segment.Segment { return l.segments[len(l.segments)-1] }

// holding returns the index of the last segment whose base is at most offset, or 0.
func holding(segments []*segment.Segment, offset int64) int {
	return max(sort.Search(len(segments), func(i int) bool { return segments[i].Base() > offset })-1, 0)
}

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
	l.logger().Error("taking a log offline", "error", cause)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unusable = err
	return err
}

func (l *Log) logger() *slog.Logger {
	return l.dir.logger.With("partition", l.partition.String())
}
