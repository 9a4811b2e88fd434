package engine

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

var (
	noTopicID [16]byte
	nameSeed  = maphash.MakeSeed()
)

// Log returns a partition's log, or fails with ErrNoLog or ErrOffline.
func (e *Engine) Log(p Partition) (*Log, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if l := e.current[p]; l != nil {
		if err := l.check(); errors.Is(err, ErrOffline) {
			return nil, err
		}
		return l, nil
	}
	if a, ok := e.absent[p]; ok {
		return nil, a.err
	}
	return nil, fmt.Errorf("%w: %s", ErrNoLog, p)
}

// Logs returns the logs that are in service, in order of name. Future logs are not among them.
func (e *Engine) Logs() []*Log {
	e.mu.RLock()
	logs := slices.Collect(maps.Values(e.current))
	e.mu.RUnlock()
	logs = slices.DeleteFunc(logs, func(l *Log) bool { return l.check() != nil })
	slices.SortFunc(logs, func(a, b *Log) int { return comparePartitions(a.partition, b.partition) })
	return logs
}

// TopicLogs returns the logs of one topic, in no order.
func (e *Engine) TopicLogs(topic string) []*Log {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return slices.Collect(maps.Values(e.byTopic[topic]))
}

func (e *Engine) setCurrentLocked(l *Log) {
	p := l.partition
	if e.byTopic[p.Topic] == nil {
		e.byTopic[p.Topic] = map[int32]*Log{}
	}
	e.current[p], e.byTopic[p.Topic][p.Index] = l, l
}

func comparePartitions(a, b Partition) int {
	return logdir.Compare(logdir.Partition(a), logdir.Partition(b))
}

// changing runs change while nothing else adds, moves or removes the partition.
func (e *Engine) changing(p Partition, change func() error) error {
	return e.whileRunning(func() error {
		lock := &e.nameLocks[maphash.Comparable(nameSeed, p)%uint64(len(e.nameLocks))]
		lock.Lock()
		defer lock.Unlock()
		return change()
	})
}

// Create returns a partition's log, and first makes it if there is none, in the
// directory with the fewest logs. A log without a topic id adopts the one given;
// a log with another fails with ErrTopicIDMismatch. A zero id matches any.
func (e *Engine) Create(p Partition, topicID [16]byte) (l *Log, err error) {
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
	if slices.Contains(dirs, preferred) {
		return preferred, nil
	}
	if roomy := slices.DeleteFunc(slices.Clone(dirs), (*directory).isFull); len(roomy) > 0 {
		dirs = roomy
	}
	return slices.MinFunc(dirs, func(a, b *directory) int { return cmp.Compare(a.logCount(), b.logCount()) }), nil
}

// create syncs nothing; see settle.
func (d *directory) create(p Partition, role logdir.Role, topicID [16]byte) (*Log, error) {
	name := logdir.DirName(logdir.Partition(p), role)
	if !logdir.Partition(p).Valid() || len(name) > logdir.MaxNameLength {
		return nil, fmt.Errorf("%.300q cannot name a log: it is too long, or has characters other than letters, digits, '.', '_' and '-'", name)
	}
	for _, other := range d.engine.liveDirs() {
		if err := other.clearDeparted(p, d); err != nil {
			return nil, err
		}
	}
	l := newLog(d, p, d.file(name))
	l.topicID, l.jitter = topicID, rand.Float64()
	l.segments = []*segment.Segment{segment.New(d.fs, l.path, 0, "")}
	if err := d.fs.Mkdir(l.path); err != nil {
		return nil, d.fault(err)
	}
	err := l.active().Create()
	if err == nil && topicID != noTopicID {
		err = vfs.WriteFile(d.fs, filepath.Join(l.path, logdir.MetadataFile), logdir.EncodeMetadata(topicID))
	}
	if err != nil {
		if undo := d.fs.RemoveAll(l.path); undo != nil {
			return nil, d.fail(errors.Join(err, undo))
		}
		return nil, d.fault(err)
	}
	d.setUnsettled(l, true)
	d.add(l)
	return l, nil
}

func (l *Log) adopt(topicID [16]byte) error {
	switch known := l.TopicID(); {
	case topicID == noTopicID || topicID == known:
		return nil
	case known != noTopicID:
		return fmt.Errorf("%w: %s has %s, not %s", ErrTopicIDMismatch, l.partition, logdir.FormatTopicID(known), logdir.FormatTopicID(topicID))
	}
	if err := vfs.ReplaceFile(l.dir.fs, filepath.Join(l.path, logdir.MetadataFile), logdir.EncodeMetadata(topicID)); err != nil {
		return l.dir.fault(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.topicID = topicID
	return nil
}

// Delete removes a partition's log, damaged or not, and its future log. The files
// are erased after Config.FileDeleteDelay. Deleting a log that does not exist succeeds.
func (e *Engine) Delete(p Partition) error { return e.remove(p, logdir.Deleted) }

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
	_ = l.shut() // A log that is out of service can be deleted like any other.
	l.release()
	l.dir.setUnsettled(l, false)
	return l.dir.retire(l.partition, l.path, role)
}

// retire renames a log's directory for a role in which it is not served.
func (d *directory) retire(p Partition, path string, role logdir.Role) error {
	if err := d.check(); err != nil {
		return err
	}
	to := d.file(logdir.DirName(logdir.Partition(p), role))
	err := d.fs.Rename(path, to)
	if vfs.IsFull(err) && role == logdir.Deleted {
		err = d.fs.RemoveAll(path) // There is no room even for a longer name.
	}
	if err != nil {
		return d.fault(err)
	}
	d.forget(p)
	if role == logdir.Deleted {
		d.eraseLater(d.engine.opts.Config(p.Topic).FileDeleteDelay, to)
	} else {
		d.logger.Warn("kept a discarded log; remove it when it is no longer wanted", "partition", p.String(), "path", to)
	}
	return nil
}

// Damaged lists the logs that were set aside at load, because data that had been synced is damaged.
func (e *Engine) Damaged() []Partition {
	e.mu.RLock()
	defer e.mu.RUnlock()
	var damaged []Partition
	for p, a := range e.absent {
		if a.damaged {
			damaged = append(damaged, p)
		}
	}
	slices.SortFunc(damaged, comparePartitions)
	return damaged
}

// Discard gives up on a partition's log, damaged or not, so that Create starts an
// empty one. It is Delete, except that the log's files are kept, in a directory
// whose name ends in "-stray".
func (e *Engine) Discard(p Partition) error { return e.remove(p, logdir.Stray) }
