package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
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
	eager    bool          // Any record that is not yet compacted is worth a pass.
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
		progress = c.round(ctx)
	}
}

// round gives each log one pass, and reports whether the cleaned part of any has grown.
// The logs share their checkpoints, as each of those takes time in proportion to all logs.
func (c *cleaner) round(ctx context.Context) (progress bool) {
	logs := c.candidates()
	for _, l := range logs {
		c.attempt(ctx, l, func(context.Context) error { return l.closeIfAged(time.Now()) })
	}
	var cleaned sync.Map // The directories. A pass that a stall has left behind may add one late.
	for _, l := range dirtiestFirst(logs) {
		c.attempt(ctx, l, func(ctx context.Context) error {
			grown, err := c.compact(ctx, l)
			if grown {
				cleaned.Store(l.dir, true)
			}
			return err
		})
	}
	for _, d := range c.engine.dirs {
		if _, found := cleaned.Load(d); found {
			progress = true
			_ = d.checkpointUnlessStalled(logdir.CleanerCheckpoint) // The scheduled one makes up for it, and reports what fails.
		}
	}
	return progress
}

// candidates returns the compacted logs that are neither set aside nor damaged.
func (c *cleaner) candidates() []*Log {
	now := time.Now()
	return slices.DeleteFunc(c.engine.Logs(), func(l *Log) bool {
		retryAt, _ := l.compaction.Failure()
		return !l.config.Load().Compact || now.Before(retryAt) || len(l.Damage()) > 0
	})
}

func dirtiestFirst(logs []*Log) []*Log {
	ratios := map[*Log]float64{}
	for _, l := range logs {
		ratios[l] = compact.DirtyShare(l.closedSegments(), l.compaction.CleanedTo())
	}
	slices.SortStableFunc(logs, func(a, b *Log) int { return cmp.Compare(ratios[b], ratios[a]) })
	return logs
}

// attempt runs work unless the log is busy, and sets the log aside if it fails.
func (c *cleaner) attempt(ctx context.Context, l *Log, work func(context.Context) error) {
	if ctx.Err() != nil {
		return
	}
	err := l.dir.unlessStalled(ctx, func(ctx context.Context) error { return l.tryUpkeep(ctx, work) })
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, ErrStalled) {
		return
	}
	err = l.readFault(err)
	pause := l.compaction.Fail(err, c.opts.Backoff)
	l.local.Logger.Error("compaction failed; setting the log aside", "retry_in", pause, "error", err)
}

// compact makes one pass over a log if it needs one, and reports whether its cleaned part grew.
func (c *cleaner) compact(ctx context.Context, l *Log) (grown bool, err error) {
	pass, err := c.plan(l, time.Now())
	if pass == nil {
		return false, err
	}
	return pass.Run(ctx, compactedLog{l})
}

// plan returns the pass that a log needs, or nil.
func (c *cleaner) plan(l *Log, now time.Time) (*compact.Pass, error) {
	config := l.Config()
	if c.eager {
		config.MinCleanableRatio, config.MinCompactionLag = 0, 0
	} else if retryAt, _ := l.compaction.Failure(); !config.Compact || now.Before(retryAt) {
		return nil, nil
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
