package engine

import (
	"errors"
	"slices"

	"github.com/millrace-broker/millrace/internal/logdir"
)

// StartOver gives a partition an empty log in place of a stale copy. The old files are kept, in a
// directory whose name ends in "-stray", until DropSuperseded. A move under way is done by this.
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
	}
	if err := e.remove(p, role); err != nil {
		return nil, err
	}
	e.PreferDir(p, dir)
	return e.Create(p, old.TopicID())
}

// DropSuperseded deletes what StartOver has kept of a partition, if anything.
func (e *Engine) DropSuperseded(p Partition) error {
	return e.changing(p, func() error { return e.dropSuperseded(p) })
}

func (e *Engine) dropSuperseded(p Partition) error {
	d := e.supersededIn(p)
	if d == nil {
		return nil
	}
	name := logdir.DirName(logdir.Partition(p), logdir.Superseded)
	if _, err := d.fs.Stat(d.file(name)); err == nil { // An operator may have removed it.
		if err := d.renameFor(p, d.file(name), logdir.Deleted); err != nil && !errors.Is(err, ErrOffline) {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.strays = slices.DeleteFunc(d.strays, func(stray string) bool { return stray == name })
	return nil
}

// supersededIn returns the directory that has a partition's old copy, or nil.
func (e *Engine) supersededIn(p Partition) *directory {
	for _, d := range e.dirs {
		d.mu.Lock()
		found := len(d.strays) > 0 && slices.Contains(d.strays, logdir.DirName(logdir.Partition(p), logdir.Superseded))
		d.mu.Unlock()
		if found {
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
