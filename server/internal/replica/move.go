package replica

import (
	"context"
	"errors"
	"io"
	"math"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/wire"
)

// moveStepBytes is what one step copies, and so about what appends wait for at the swap.
const moveStepBytes = 1 << 20

// mover is what a move goes by among the replicas that copy a log.
const mover = -1

// move copies a partition's log into another directory, where it is called the
// future log, and swaps the two once the copy has caught up.
type move struct {
	stop context.CancelFunc
	done chan struct{}
}

// MoveLog starts moving a partition to another log directory, in place of any move under way.
func (m *Manager) MoveLog(id engine.Partition, dir string) error {
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	dirs := m.opts.Engine.Dirs()
	i := slices.IndexFunc(dirs, func(d engine.DirInfo) bool { return d.Path == filepath.Clean(dir) })
	switch {
	case m.stopped.Err() != nil:
		return kerr.ReplicaNotAvailable
	case i < 0:
		return kerr.LogDirNotFound
	case dirs[i].Offline:
		return kerr.KafkaStorageError
	}
	dir = dirs[i].Path
	p := m.lookUp(id)
	if p == nil {
		// Reassignment tools ask first and reassign second.
		m.opts.Engine.PreferDir(id, dir)
		return kerr.ReplicaNotAvailable
	}
	m.stopMoveLocked(p) // first, or it could swap the logs while they are being looked at
	log, _, idle := p.standing()
	if errors.Is(idle, kerr.NotLeaderForPartition) {
		return kerr.ReplicaNotAvailable
	} else if idle != nil {
		return idle
	}
	defer m.resumeMoveLocked(p)
	if log.Dir() == dir {
		log.ReleaseHold(mover)
		return m.opts.Engine.DeleteFuture(id)
	}
	_, err := m.opts.Engine.CreateFuture(id, dir)
	return err
}

// resumeMoveLocked makes sure that a future log, perhaps found at start-up, is being filled.
func (m *Manager) resumeMoveLocked(p *Partition) {
	m.stopMoveLocked(p)
	future := m.opts.Engine.Future(p.id)
	if future == nil {
		return
	}
	ctx, stop := context.WithCancel(m.stopped)
	mv := &move{stop, make(chan struct{})}
	p.move = mv
	m.running.Go(func() {
		defer close(mv.done)
		select {
		case m.moveSlots <- struct{}{}:
			defer func() { <-m.moveSlots }()
		case <-ctx.Done():
			return
		}
		if err := p.moveTo(ctx, future); err == nil {
			m.log.Info("moved a log", "partition", p.id, "dir", future.Dir())
		} else if ctx.Err() == nil {
			m.log.Error("cannot move a log; it stays where it is", "partition", p.id, "dir", future.Dir(), "error", err)
		}
	})
}

func (m *Manager) stopMoveLocked(p *Partition) {
	if mv := p.move; mv != nil {
		p.move = nil
		mv.stop()
		<-mv.done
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
		p.roleMu.RLock()
		more, err := p.m.copyStep(p.log, future, buffer)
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
	p.roleMu.Lock()
	defer p.roleMu.Unlock()
	if p.idle != nil {
		return p.idle
	}
	for more := true; more; {
		var err error
		if more, err = p.m.copyStep(p.log, future, buffer); err != nil {
			return err
		}
	}
	promoted, err := p.m.opts.Engine.PromoteFuture(p.id)
	if err == nil {
		p.log = promoted
	}
	return err
}

// copyStep brings future a step closer to current, as a follower would, and
// reports whether more remains.
func (m *Manager) copyStep(current, future *engine.Log, buffer *[]byte) (more bool, err error) {
	source, end := current.Bounds(), future.Bounds().End
	if end < source.Start {
		return true, future.Reset(source.Start)
	}
	if last, ok := future.LatestEpoch(); ok {
		switch epoch, epochEnd := current.EpochEnd(last); {
		case epochEnd < 0:
			return true, future.Reset(source.Start)
		case epoch < last || epochEnd < end:
			return true, truncateDiverged(future, wire.EpochEnd{Epoch: epoch, EndOffset: epochEnd})
		}
	}
	if end > source.End { // only in a log too old to have epochs
		return true, future.Truncate(source.End)
	}
	var records engine.Range
	defer records.Release()
	if err := current.Read(end, engine.ReadOptions{MaxBytes: moveStepBytes, AtLeastOne: true, Isolation: engine.ReadToEnd}, &records); err != nil {
		return false, err
	}
	if size := records.Len(); size > 0 {
		*buffer = slices.Grow((*buffer)[:0], size)[:size]
		if _, err := io.ReadFull(io.NewSectionReader(&records, 0, int64(size)), *buffer); err != nil {
			return false, err
		}
		_, err := future.CatchUp(*buffer, math.MaxInt32, m.sourceOf(current, mover, end))
		if errors.Is(err, engine.ErrStaleCopy) {
			return true, future.Reset(source.Start)
		} else if err != nil {
			return false, err
		}
	}
	future.SetHighWatermark(records.Bounds.HighWatermark)
	if copied := future.Bounds(); min(source.Start, copied.HighWatermark) > copied.Start {
		err = future.AdvanceStart(min(source.Start, copied.HighWatermark))
	}
	return records.More, err
}
