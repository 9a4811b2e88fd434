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
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
)

// Partition names a log.
type Partition struct {
	Topic string
	Index int32
}

// String returns the name of the partition's directory, such as "orders-3".
func (p Partition) String() string { return logdir.Partition(p).String() }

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
	// settled is set once the directory and its topic id are durable, as they must be before any data.
	settled atomic.Bool
	// countedProducers is the log's part of Engine.producers.
	countedProducers atomic.Int64

	// upkeep is held throughout retention and compaction, and by whatever must not run beside them.
	upkeep sync.Mutex

	// appendMu serialises everything that changes segments.
	appendMu    sync.Mutex
	producers   producers.State
	stage       producers.Stage
	runs        [][]byte  // Scratch space for one write.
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
	topicID  [16]byte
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
func (l *Log) TopicID() [16]byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.topicID
}

// Config returns the settings in force, which must not be changed.
func (l *Log) Config() *Config { return l.config.Load() }

// SetConfig puts new settings in force.
func (l *Log) SetConfig(c Config) { l.config.Store(&c) }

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

// AdvanceHighWatermark moves a leader's high watermark forward, no further than
// the end or, with Config.FlushMessages 1, than what has been synced.
func (l *Log) AdvanceHighWatermark(offset int64) (moved bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.advanceHighWatermarkLocked(offset)
}

func (l *Log) advanceHighWatermarkLocked(offset int64) bool {
	if offset = min(offset, l.committableLocked()); offset <= l.highWatermark {
		return false
	}
	l.setHighWatermarkLocked(offset)
	return true
}

// SetHighWatermark gives a follower its leader's high watermark, within the same limits.
func (l *Log) SetHighWatermark(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.setHighWatermarkLocked(min(offset, l.committableLocked()))
}

func (l *Log) setHighWatermarkLocked(offset int64) {
	l.highWatermark = max(offset, l.start)
	l.stability.commit(l.highWatermark)
}

func (l *Log) committableLocked() int64 {
	if l.Config().syncsEveryAppend() {
		return l.synced
	}
	return l.end
}

// followLocked moves the high watermark of a log that has no replicas.
func (l *Log) followLocked() {
	if !l.dir.engine.opts.Replicated {
		l.advanceHighWatermarkLocked(l.end)
	}
}

// BeginEpoch records that this replica leads from the present end on, even if it never writes.
func (l *Log) BeginEpoch(epoch int32) error {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.checkLocked(); err != nil {
		return err
	}
	// No sync: recovery rebuilds epochs from batches, and one without batches decides nothing.
	l.noteEpochs(l.epochs.Assign(epoch, l.end))
	return nil
}

// LatestEpoch returns the newest leader epoch, if there is one.
func (l *Log) LatestEpoch() (int32, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.Latest(), len(l.epochs) > 0
}

// EpochEnd returns the newest leader epoch that is not above epoch, and the
// offset at which it ended; or -1 and -1 for an epoch above the latest.
func (l *Log) EpochEnd(epoch int32) (foundEpoch int32, endOffset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The history is trimmed only as segments go, since a crash may take the start back.
	if 0 <= epoch && epoch < l.epochs.At(l.start) {
		return epoch, l.start
	}
	return l.epochs.End(epoch, l.end)
}

// EpochAt returns the leader epoch in force at offset, or -1.
func (l *Log) EpochAt(offset int64) int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset < l.start {
		return epochs.None
	}
	return l.epochs.At(offset)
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
	l.logger().Error("taking a log offline", "err", cause)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unusable = err
	return err
}

// exclusively runs change while nothing else writes to, syncs or compacts the log. Readers go on.
func (l *Log) exclusively(change func() error) error {
	l.mu.Lock()
	l.pausers++
	if l.stopUpkeep != nil {
		l.stopUpkeep()
	}
	l.mu.Unlock()
	l.upkeep.Lock()
	defer l.upkeep.Unlock()
	l.mu.Lock()
	l.pausers--
	l.mu.Unlock()

	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.beginSync(everything)
	defer l.endSync()
	return change()
}

// tryUpkeep runs work unless the log is busy or out of service. Its context ends when somebody needs the log.
func (l *Log) tryUpkeep(ctx context.Context, work func(context.Context) error) error {
	if !l.upkeep.TryLock() {
		return nil
	}
	defer l.upkeep.Unlock()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	l.mu.Lock()
	wanted := l.pausers > 0 || l.checkLocked() != nil
	l.stopUpkeep = stop
	l.mu.Unlock()
	if wanted {
		return nil
	}
	return work(ctx)
}

func (l *Log) logger() *slog.Logger {
	return l.dir.logger.With("partition", l.partition.String())
}
