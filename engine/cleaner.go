package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace-broker/millrace/segment"
)

// compactionState is guarded by Log.mu.
type compactionState struct {
	cleanedTo int64 // Below it no key occurs twice.
	// horizonMs is when a tombstone or marker next falls due for removal, or 0 if none is known.
	horizonMs int64
	// sparedTo is the offset after the last record that was due for removal but had to stay, or 0.
	sparedTo int64
	failure  error
	failures int
	retryAt  time.Time
}

// CompactionError returns why the last attempt to compact the log failed, or nil.
// Such a log is set aside and tried again after growing pauses.
func (l *Log) CompactionError() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.compaction.failure
}

const (
	maxRetryDoublings = 8
	throttleBurst     = 256 << 10
)

// cleaner chooses which logs to compact.
type cleaner struct {
	engine   *Engine
	opts     CleanerOptions
	throttle *rate.Limiter // Nil without a limit.

	mu   sync.Mutex // Never held with another lock.
	busy map[*Log]bool
}

func newCleaner(e *Engine, opts CleanerOptions) *cleaner {
	c := &cleaner{engine: e, opts: opts, busy: map[*Log]bool{}}
	if limit := c.opts.MaxBytesPerSecond; limit > 0 && limit < 1<<50 {
		c.throttle = rate.NewLimiter(rate.Limit(limit), throttleBurst)
	}
	return c
}

// run compacts, the dirtiest log first, for as long as that gets somewhere.
func (c *cleaner) run(ctx context.Context) {
	for progress := true; progress && ctx.Err() == nil; {
		progress = false
		for _, l := range c.candidates() {
			if c.claim(l, true) {
				progress = c.compact(ctx, l) || progress
				c.claim(l, false)
			}
		}
	}
}

// claim reports whether it changed the log's state.
func (c *cleaner) claim(l *Log, busy bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	was := c.busy[l]
	if delete(c.busy, l); busy {
		c.busy[l] = true
	}
	return was != busy
}

func (c *cleaner) candidates() []*Log {
	ratios := map[*Log]float64{}
	c.engine.mu.RLock()
	logs := slices.Collect(maps.Values(c.engine.current))
	c.engine.mu.RUnlock()
	for _, l := range logs {
		if l.config.Load().Compact {
			ratios[l] = l.dirtyRatio()
		}
	}
	return slices.SortedFunc(maps.Keys(ratios), func(a, b *Log) int {
		return cmp.Or(cmp.Compare(ratios[b], ratios[a]), a.partition.Compare(b.partition))
	})
}

// CompactionBacklog estimates, without I/O, how many bytes of the closed segments are yet to be compacted.
func (l *Log) CompactionBacklog() int64 {
	if !l.config.Load().Compact {
		return 0
	}
	return dirtyBytes(l.closedSegments())
}

// dirtyRatio is the backlog as a share of the closed segments.
func (l *Log) dirtyRatio() float64 { return dirtyShare(l.closedSegments()) }

func (l *Log) closedSegments() (segments []*segment.Segment, cleanedTo int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.segments[:len(l.segments)-1], l.compaction.cleanedTo
}

func dirtyBytes(segments []*segment.Segment, cleanedTo int64) (dirty int64) {
	for _, s := range segments {
		if s.End() > cleanedTo {
			dirty += s.Size()
		}
	}
	return dirty
}

func dirtyShare(segments []*segment.Segment, cleanedTo int64) float64 {
	return float64(dirtyBytes(segments, cleanedTo)) / float64(max(totalSize(segments), 1))
}

// compact makes one pass over a log if it needs one, and reports whether its cleaned part grew.
func (c *cleaner) compact(ctx context.Context, l *Log) (progress bool) {
	err := l.tryUpkeep(ctx, func(ctx context.Context) error {
		p, err := c.plan(ctx, l, time.Now())
		if p == nil {
			return err
		}
		err = p.run()
		progress = err == nil && p.upTo > p.dirtyFrom
		return err
	})
	if err == nil || errors.Is(err, context.Canceled) {
		return progress
	}
	err = l.dir.fault(err)
	l.mu.Lock()
	state := &l.compaction
	pause := c.opts.Backoff << min(state.failures, maxRetryDoublings)
	state.failure, state.retryAt = err, time.Now().Add(pause)
	state.failures++
	l.mu.Unlock()
	l.logger().Error("compaction failed; setting the log aside", "retry_in", pause, "error", err)
	return false
}

// plan returns the pass that a log needs, or nil.
func (c *cleaner) plan(ctx context.Context, l *Log, now time.Time) (*pass, error) {
	config := l.config.Load()
	l.mu.Lock()
	state := l.compaction
	l.mu.Unlock()
	if !config.Compact || now.Before(state.retryAt) {
		return nil, nil
	}
	if err := l.rollIfAged(now); err != nil {
		return nil, err
	}
	bounds, segments := l.Bounds(), l.segmentList()
	segments = segments[holding(segments, bounds.Start):]
	p := &pass{
		Log: l, ctx: ctx, cleaner: c, settings: config, nowMs: now.UnixMilli(),
		dirtyFrom: max(state.cleanedTo, bounds.Start, segments[0].Base()), lastOffset: bounds.LastStable - 1,
	}
	// Neither the active segment, nor undecided or uncommitted records, nor young ones.
	n, overdue := 0, false
	for ; n+1 < len(segments) && segments[n+1].Base() <= bounds.LastStable; n++ {
		s := segments[n]
		if s.End() <= p.dirtyFrom {
			continue
		}
		if config.MinCompactionLag > 0 {
			ripe, err := olderThan(s, config.MinCompactionLag, now)
			if err != nil {
				return nil, err
			}
			if !ripe {
				break
			}
		}
		if config.MaxCompactionLag != Forever && !overdue {
			firstMs, err := s.FirstTimestamp()
			if err != nil {
				return nil, err
			}
			overdue = p.nowMs-firstMs > config.MaxCompactionLag.Milliseconds()
		}
	}
	if n == 0 {
		return nil, nil
	}
	p.inputs, p.upTo = segments[:n], segments[n].Base()
	share := dirtyShare(p.inputs, p.dirtyFrom)
	// A log that is no longer written to must still lose its tombstones.
	horizonDue := state.horizonMs != 0 && state.horizonMs <= p.nowMs
	released := state.sparedTo > 0 && state.sparedTo <= p.lastOffset && !l.purges.holds(state.sparedTo-1, now)
	if share > 0 && (overdue || share >= config.MinCleanableRatio) || horizonDue || released {
		return p, nil
	}
	return nil, nil
}
