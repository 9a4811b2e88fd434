package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/recovery"
	"github.com/millrace-broker/millrace/internal/logdir"
)

// StartOver gives a partition an empty log in place of a stale copy. The old one is superseded: it is kept,
// in a directory whose name ends in "-stray", until DropSuperseded or Reinstate. A move under way is done by this.
func (e *Engine) StartOver(p Partition) (*Log, error) {
	old, err := e.Log(p)
	if err != nil {
		return nil, err
	}
	dir, role := old.Dir(), logdir.Superseded
	if future := e.Future(p); future != nil {
		dir = future.Dir()
	}
	if e.supersededIn(p) != nil {
		role = logdir.Deleted // The copy that was kept before is the whole one.
	} else if err := old.exclusively(old.seal); err != nil {
		return nil, err
	}
	if err := e.remove(p, role); err != nil {
		return nil, err
	}
	e.PreferDir(p, dir)
	fresh, err := e.Create(p, old.TopicID())
	if err != nil {
		return nil, err
	}
	return fresh, fresh.Replica().Reset(old.Bounds().Start) // The old one's start is about to leave the checkpoints.
}

// Reinstate undoes StartOver, unless the new log has got further than the old, or that is another topic's.
// It is for a replica that must lead before it has caught up.
func (e *Engine) Reinstate(ctx context.Context, p Partition, topicID TopicID) error {
	return e.changing(p, func() error {
		d := e.supersededIn(p)
		if d == nil {
			return nil
		}
		partial, err := e.Log(p)
		if err != nil && !errors.Is(err, ErrNoLog) {
			return err
		}
		old := newLog(d, p, d.file(supersededName(p)))
		_, err = old.load(ctx, recovery.Options{Clean: true})
		if err == nil && old.topicID == topicID && (partial == nil || partial.Bounds().End < old.end) {
			if err = e.reinstate(old, partial); err == nil {
				return nil
			}
		}
		old.local.Close()
		if err != nil {
			return err
		}
		return d.retireSuperseded(p, logdir.Stray) // Or the next StartOver would take the present log for a partial one.
	})
}

func (e *Engine) reinstate(old, partial *Log) error {
	p := old.partition
	if partial != nil {
		old.start = max(old.start, partial.Bounds().Start)
		old.setHighWatermarkLocked(old.start)
		if err := errors.Join(e.deleteFuture(p), partial.retire(logdir.Deleted)); err != nil {
			return err
		}
		e.drop(p)
		if err := partial.dir.clearDeparted(p, old.dir); err != nil {
			return err
		}
	}
	if err := e.promote(old); err != nil {
		return err
	}
	old.dir.add(old)
	old.dir.removeStray(supersededName(p))
	old.local.Logger.Warn("put back the old copy of a log, as the new one had not caught up", "end", old.end)
	return nil
}

// DropSuperseded deletes the log that StartOver has kept of a partition, if there is one.
func (e *Engine) DropSuperseded(p Partition) error { return e.retireSuperseded(p, logdir.Deleted) }

// KeepSuperseded leaves that log to the operator, as Discard does.
func (e *Engine) KeepSuperseded(p Partition) error { return e.retireSuperseded(p, logdir.Stray) }

func (e *Engine) retireSuperseded(p Partition, role logdir.Role) error {
	return e.changing(p, func() error {
		d := e.supersededIn(p)
		if d == nil {
			return nil
		}
		if l, err := e.Log(p); err == nil { // The new copy must outlast a power cut first.
			if err := l.Sync(l.Bounds().End); err != nil {
				return err
			}
		}
		return d.retireSuperseded(p, role)
	})
}

func (d *directory) retireSuperseded(p Partition, role logdir.Role) error {
	if err := d.renameFor(p, d.file(supersededName(p)), role); err != nil {
		return err
	}
	d.removeStray(supersededName(p))
	return nil
}

func supersededName(p Partition) string {
	return logdir.DirName(p, logdir.Superseded)
}

// supersededIn returns the directory that has a partition's old copy, or nil.
func (e *Engine) supersededIn(p Partition) *directory {
	for _, d := range e.liveDirs() {
		d.mu.Lock()
		listed := len(d.strays) > 0 && slices.Contains(d.strays, supersededName(p))
		d.mu.Unlock()
		if !listed {
			continue
		}
		if _, err := d.fs.Stat(d.file(supersededName(p))); err == nil { // An operator may have removed it.
			return d
		}
	}
	return nil
}

func (d *directory) addStrays(names ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.strays = append(d.strays, names...)
}

func (d *directory) removeStray(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.strays = slices.DeleteFunc(d.strays, func(stray string) bool { return stray == name })
}
