package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace-broker/millrace/engine/internal/compact"
	"github.com/millrace-broker/millrace/internal/logdir"
)

// cleaner chooses which logs to compact.
type cleaner struct {
	engine   *Engine
	opts     CleanerOptions
	throttle *rate.Limiter // Nil without a limit.
}

func newCleaner(e *Engine, opts CleanerOptions) *cleaner {
	c := &cleaner{engine: e, opts: opts}
	if limit := c.opts.MaxBytesPerSecond; limit > 0 && limit < 1<<50 {
		c.throttle = rate.NewLimiter(rate.Limit(limit), compact.ThrottleBurst)
	}
	return c
}

// run compacts, the dirtiest log first, for as long as that gets somewhere.
func (c *cleaner) run(ctx context.Context) {
	for progress := true; progress && ctx.Err() == nil; {
		progress = false
		for _, l := range c.candidates() {
			progress = c.compact(ctx, l) || progress
		}
	}
}

func (c *cleaner) candidates() []*Log {
	ratios := map[*Log]float64{}
	c.engine.mu.RLock()
	logs := slices.Collect(maps.Values(c.engine.current))
	c.engine.mu.RUnlock()
	for _, l := range logs {
		if l.config.Load().Compact {
			ratios[l] = compact.DirtyShare(l.closedSegments(), l.compaction.CleanedTo())
		}
	}
	return slices.SortedFunc(maps.Keys(ratios), func(a, b *Log) int {
		return cmp.Or(cmp.Compare(ratios[b], ratios[a]), a.partition.Compare(b.partition))
	})
}

// compact makes one pass over a log if it needs one and is not busy, and reports whether its cleaned part grew.
func (c *cleaner) compact(ctx context.Context, l *Log) (progress bool) {
	err := l.tryUpkeep(ctx, func(ctx context.Context) error {
		pass, err := c.plan(l, time.Now())
		if pass == nil {
			return err
		}
		if progress, err = pass.Run(ctx, compactedLog{l}); err != nil {
			return err
		}
		return l.dir.checkpoint(logdir.CleanerCheckpoint)
	})
	if err == nil || errors.Is(err, context.Canceled) {
		return progress
	}
	err = l.dir.fault(err)
	pause := l.compaction.Fail(err, c.opts.Backoff)
	l.local.Logger.Error("compaction failed; setting the log aside", "retry_in", pause, "error", err)
	return false
}

// plan returns the pass that a log needs, or nil.
func (c *cleaner) plan(l *Log, now time.Time) (*compact.Pass, error) {
	config := l.config.Load()
	if retryAt, _ := l.compaction.Failure(); !config.Compact || now.Before(retryAt) {
		return nil, nil
	}
	if err := l.rollIfAged(now); err != nil {
		return nil, err
	}
	bounds := l.Bounds()
	return l.compaction.Plan(l.local.Segments, bounds.Start, bounds.LastStable, compact.Settings{
		SegmentBytes:         config.maxSegmentBytes(),
		SegmentIndexBytes:    config.SegmentIndexBytes,
		IndexIntervalBytes:   config.IndexIntervalBytes,
		DeleteRetention:      config.DeleteRetention,
		MinCompactionLag:     config.MinCompactionLag,
		MaxCompactionLag:     config.MaxCompactionLag,
		MinCleanableRatio:    config.MinCleanableRatio,
		MaxDecompressedBytes: c.engine.opts.MaxDecompressedBytes,
		KeyMapBytes:          c.opts.DedupeBufferBytes / int64(c.opts.Threads),
		LoadFactor:           c.opts.LoadFactor,
		Throttle:             c.throttle,
		Logger:               l.local.Logger,
	}, now)
}
