package engine

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// Create returns a partition's log, and first makes it if there is none, in the
// directory with the fewest logs. A log without a topic id adopts the one given;
// a log with another fails with ErrTopicIDMismatch. A zero id matches any.
func (e *Engine) Create(p Partition, topicID TopicID) (l *Log, err error) {
	err = e.changing(p, func() error {
		if l, err = e.Log(p); err == nil {
			return l.adopt(topicID)
		} else if !errors.Is(err, ErrNoLog) {
			return err
		}
		d, err := e.place(p)
		if err != nil {
			return err
		}
		if l, err = d.create(p, logdir.Current, topicID); err != nil {
			return err
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		e.setCurrentLocked(l)
		delete(e.preferred, p)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (e *Engine) place(p Partition) (*directory, error) {
	e.mu.RLock()
	preferred, future := e.preferred[p], e.future[p]
	e.mu.RUnlock()
	dirs := slices.DeleteFunc(e.liveDirs(), func(d *directory) bool { return future != nil && future.dir == d })
	if len(dirs) == 0 {
		return nil, fmt.Errorf("%w: no log directory is left for %s", ErrOffline, p)
	}
	if !slices.ContainsFunc(dirs, func(d *directory) bool { return !d.isStalled() }) {
		return nil, dirs[0].stallError()
	}
	dirs = slices.DeleteFunc(dirs, (*directory).isStalled)
	if slices.Contains(dirs, preferred) {
		return preferred, nil
	}
	if roomy := slices.DeleteFunc(slices.Clone(dirs), (*directory).isFull); len(roomy) > 0 {
		dirs = roomy
	}
	return slices.MinFunc(dirs, func(a, b *directory) int { return cmp.Compare(a.logCount(), b.logCount()) }), nil
}

// create syncs nothing; see syncNewLogs.
func (d *directory) create(p Partition, role logdir.Role, topicID TopicID) (*Log, error) {
	name := logdir.DirName(p, role)
	if !p.Valid() || len(name) > logdir.MaxNameLength {
		return nil, fmt.Errorf("%.300q cannot name a log: it is too long, or has characters other than letters, digits, '.', '_' and '-'", name)
	}
	defer d.noteCreating(p)()
	if role == logdir.Future {
		if err := d.checkNameFree(p); err != nil {
			return nil, err
		}
	}
	for _, other := range d.engine.liveDirs() {
		if err := other.clearDeparted(p, d); err != nil {
			return nil, err
		}
	}
	l := newLog(d, p, d.file(name))
	l.topicID = topicID
	l.local.Segments.SetList(segments.List{l.local.Segments.Segment(0, "")})
	if err := d.fs.Mkdir(l.local.Segments.Dir()); errors.Is(err, fs.ErrExist) {
		return nil, d.nameTaken(p)
	} else if err != nil {
		return nil, d.fault(err)
	}
	metadata := l.local.Segments.File(logdir.MetadataFile)
	err := l.active().Create()
	if err == nil && topicID.Known() {
		err = vfs.WriteFile(d.fs, metadata, logdir.EncodeMetadata(topicID))
	}
	if err != nil {
		// File by file, which takes no descriptor.
		undo := errors.Join(l.active().Remove(), vfs.RemoveIfPresent(d.fs, metadata), d.fs.Remove(l.local.Segments.Dir()))
		if undo != nil {
			return nil, d.fail(errors.Join(err, undo))
		}
		return nil, d.fault(err)
	}
	d.setNew(l, true)
	d.add(l)
	return l, nil
}

// nameTaken is no fault of the directory, whose other logs go on.
func (d *directory) nameTaken(p Partition) error {
	return fmt.Errorf("%s: %w; on a disk that ignores case, topics' names must differ in more than that",
		d.file(p.String()), fs.ErrExist)
}

// checkNameFree is for a log that is to be renamed to the partition's plain name.
func (d *directory) checkNameFree(p Partition) error {
	if _, err := d.fs.Stat(d.file(p.String())); err == nil {
		return d.nameTaken(p)
	}
	return nil // The renaming meets any other error too.
}

func (l *Log) adopt(topicID TopicID) error {
	switch known := l.TopicID(); {
	case !topicID.Known() || topicID == known:
		return nil
	case known.Known():
		return fmt.Errorf("%w: %s has %s, not %s", ErrTopicIDMismatch, l.partition, known, topicID)
	}
	if err := vfs.ReplaceFile(l.dir.fs, l.local.Segments.File(logdir.MetadataFile), logdir.EncodeMetadata(topicID)); err != nil {
		return l.dir.fault(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.topicID = topicID
	return nil
}
