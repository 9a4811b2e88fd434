package replica

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
)

// moveStepBytes is what one step copies, and so about what appends wait for at the swap.
const moveStepBytes = 1 << 20

// moveRetryDelay is the pause after a move has lacked space or descriptors.
const moveRetryDelay = time.Second

// mover is what a move goes by among the replicas that copy a log.
const mover = -1

// move copies a partition's log into another directory, where it is called the
// future log, and swaps the two once the copy has caught up.
type move struct {
	stop context.CancelFunc
	done chan struct{}
}

// logMover runs the moves between log directories. The manager's controlMu guards moves.
type logMover struct {
	engine  *engine.Engine
	log     *slog.Logger
	stopped context.Context
	running *sync.WaitGroup
	slots   chan struct{} // bounds the copy buffers, and the load that moves put on the disks
	moves   map[*Partition]*move
}

func newLogMover(stopped context.Context, running *sync.WaitGroup, opts *Options) *logMover {
	threads := cmp.Or(opts.MoveThreads, len(opts.Engine.Dirs()))
	return &logMover{
		engine: opts.Engine, log: opts.Logger, stopped: stopped, running: running,
		slots: make(chan struct{}, threads), moves: map[*Partition]*move{},
	}
}

// resume makes sure that a future log, perhaps found at start-up, is being filled.
func (lm *logMover) resume(p *Partition) {
	lm.pause(p)
	future := lm.engine.Future(p.id)
	if future == nil || lm.moves[p] != nil {
		return
	}
	ctx, stop := context.WithCancel(lm.stopped)
	mv := &move{stop, make(chan struct{})}
	lm.moves[p] = mv
	lm.running.Go(func() {
		defer close(mv.done)
		select {
		case lm.slots <- struct{}{}:
			defer func() { <-lm.slots }()
		case <-ctx.Done():
			return
		}
		err := p.moveTo(ctx, future)
		for engine.IsShortage(err) && sched.Sleep(ctx, moveRetryDelay) == nil {
			err = p.moveTo(ctx, future)
		}
		if err == nil {
			lm.log.Info("moved a log", "partition", p.id, "dir", future.Dir())
		} else if ctx.Err() == nil {
			lm.log.Error("cannot move a log; it stays where it is", "partition", p.id, "dir", future.Dir(), "error", err)
		}
	})
}

// pause returns once no move of p is running, or p is suspended. The future log stays.
func (lm *logMover) pause(p *Partition) {
	if mv := lm.moves[p]; mv != nil {
		mv.stop()
		select {
		case <-mv.done:
			delete(lm.moves, p)
		case <-p.roleMu.interruption():
		}
	}
}

func (p *Partition) moveTo(ctx context.Context, future *engine.Log) error {
	var buffer []byte
	// The first pass syncs the bulk, and the second what came meanwhile. That
	// leaves little for the swap, which appends must wait for.
	for range 2 {
		if err := p.catchUp(ctx, future, &buffer); err != nil {
			return err
		}
	}
	return p.swapTo(future, &buffer)
}

func (p *Partition) catchUp(ctx context.Context, future *engine.Log, buffer *[]byte) error {
	throttle := &p.m.throttles.LogDirs
	for throttle.Wait(ctx) == nil {
		*buffer = (*buffer)[:0]
		if err := p.roleMu.RLock(); err != nil {
			return err
		}
		more, err := p.copyStepLocked(future, buffer)
		p.roleMu.RUnlock()
		throttle.Count(len(*buffer), true)
		if err != nil {
			return err
		}
		if !more {
			return future.Sync(future.Bounds().End)
		}
	}
	return ctx.Err()
}

func (p *Partition) swapTo(future *engine.Log, buffer *[]byte) error {
	if err := p.roleMu.Lock(); err != nil {
		return err
	}
	defer p.roleMu.Unlock()
	if p.idle != nil {
		return p.idle
	}
	for more := true; more; {
		var err error
		if more, err = p.copyStepLocked(future, buffer); err != nil {
			return err
		}
	}
	promoted, err := p.m.opts.Engine.PromoteFuture(p.id)
	if err == nil {
		p.setLogLocked(promoted)
	}
	return err
}

// copyStepLocked brings future a step closer to the partition's log, as a follower
// would, and reports whether more remains. The caller holds roleMu.
func (p *Partition) copyStepLocked(future *engine.Log, buffer *[]byte) (more bool, err error) {
	current := p.log
	source, end := current.Bounds(), future.Bounds().End
	if end < source.Start {
		return true, future.Replica().Reset(source.Start)
	}
	if last, ok := future.Replica().LatestEpoch(); ok {
		switch epoch, epochEnd := current.Replica().EpochEnd(last); {
		case epochEnd < 0:
			return true, future.Replica().Reset(source.Start)
		case epoch < last || epochEnd < end:
			return true, future.Replica().Truncate(divergence(future, wire.EpochEnd{Epoch: epoch, EndOffset: epochEnd}))
		}
	}
	if end > source.End { // only in a log too old to have epochs
		return true, future.Replica().Truncate(source.End)
	}
	var records engine.Range
	defer records.Release()
	options := engine.ReadOptions{MaxBytes: moveStepBytes, AtLeastOne: true, Isolation: engine.ReadToEnd}
	if err := current.Read(end, options, &records); err != nil {
		return false, err
	}
	if size := records.Len(); size > 0 {
		*buffer = slices.Grow((*buffer)[:0], size)[:size]
		if _, err := io.ReadFull(io.NewSectionReader(&records, 0, int64(size)), *buffer); err != nil {
			return false, err
		}
		_, err := future.Replica().CatchUp(*buffer, math.MaxInt32, p.m.sourceOf(current, mover, end))
		if errors.Is(err, batch.ErrCorrupt) {
			current.Replica().Suspect(end)
		}
		if errors.Is(err, engine.ErrStaleCopy) {
			return true, future.Replica().Reset(source.Start)
		} else if err != nil {
			return false, err
		}
	}
	future.Replica().SetHighWatermark(records.Bounds.HighWatermark)
	if copied := future.Bounds(); min(source.Start, copied.HighWatermark) > copied.Start {
		err = future.AdvanceStart(min(source.Start, copied.HighWatermark))
	}
	return records.More, err
}
