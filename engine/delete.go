package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// Delete removes a partition's log, damaged or not, and its future log. The files
// are erased after Config.FileDeleteDelay. Deleting a log that does not exist succeeds.
func (e *Engine) Delete(p Partition) error {
	if err := e.remove(p, logdir.Deleted); err != nil {
		return err
	}
	return e.DropSuperseded(p)
}

// SyncDeletions keeps a power cut from bringing back the deleted logs of these partitions.
// It takes one sync for each directory that had any.
func (e *Engine) SyncDeletions(partitions []Partition) error {
	return e.whileRunning(func() error {
		var errs []error
		for _, d := range e.liveDirs() {
			if slices.ContainsFunc(partitions, d.hasDeparted) {
				sync := func(context.Context) error { return d.fault(d.fs.SyncDir(d.path)) }
				errs = append(errs, d.unlessStalled(context.Background(), sync))
			}
		}
		return errors.Join(errs...)
	})
}

// hasDeparted reports whether the partition's log has left the directory since its last checkpoint.
func (d *directory) hasDeparted(p Partition) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, listed := d.departed[p]
	return listed
}

// Discard gives up on a partition's log, damaged or not, so that Create starts an
// empty one. It is Delete, except that the log's files are kept, in a directory
// whose name ends in "-stray".
func (e *Engine) Discard(p Partition) error { return e.remove(p, logdir.Stray) }

func (e *Engine) remove(p Partition, role logdir.Role) error {
	return e.changing(p, func() error {
		if err := e.deleteFuture(p); err != nil && !errors.Is(err, ErrOffline) {
			return err
		}
		e.mu.RLock()
		l, a := e.current[p], e.absent[p]
		e.mu.RUnlock()
		var err error
		switch {
		case l != nil:
			err = l.retire(role)
		case a.dir != nil:
			err = a.dir.retire(p, a.dir.file(p.String()), role)
		}
		if err == nil {
			e.drop(p)
			e.inventory.delist(p)
		}
		return err
	})
}

func (e *Engine) drop(p Partition) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.current, p)
	if delete(e.byTopic[p.Topic], p.Index); len(e.byTopic[p.Topic]) == 0 {
		delete(e.byTopic, p.Topic)
	}
	delete(e.absent, p)
	delete(e.preferred, p)
}

func (l *Log) retire(role logdir.Role) error {
	if err := l.dir.check(); err != nil {
		return err
	}
	return l.exclusively(func() error { return l.retireExclusive(role) })
}

// retireExclusive shuts and renames in one turn, as the journal drops the entries of a log that is shut.
func (l *Log) retireExclusive(role logdir.Role) error {
	_ = l.shutExclusive() // A log that is out of service can be deleted like any other.
	l.local.Close()
	l.dir.setNew(l, false)
	return l.dir.retire(l.partition, l.local.Segments.Dir(), role)
}

// retire takes a log out of the directory.
func (d *directory) retire(p Partition, path string, role logdir.Role) error {
	err := d.renameFor(p, path, role)
	if err == nil {
		d.forget(p)
	}
	return err
}

// renameFor renames a log's directory for a role in which it is not served.
func (d *directory) renameFor(p Partition, path string, role logdir.Role) error {
	if err := d.check(); err != nil {
		return err
	}
	name := logdir.DirName(p, role)
	to := d.file(name)
	err := d.fs.Rename(path, to)
	if vfs.IsFull(err) && role == logdir.Deleted {
		err = d.fs.RemoveAll(path) // There is no room even for a longer name.
	}
	if err != nil {
		return d.fault(err)
	}
	switch role {
	case logdir.Deleted:
		d.eraseLater(d.engine.opts.Config(p.Topic).FileDeleteDelay, to)
	case logdir.Superseded:
		d.addStrays(name)
	default:
		d.logger.Warn("kept a discarded log; remove it when it is no longer wanted", "partition", p.String(), "path", to)
	}
	return nil
}
