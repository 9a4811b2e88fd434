package recordlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Log is a log that this program owns. Its [Reader] shows a record no later than its append returns,
// and a durable one no sooner than it is on the disk, unless an unsynced one has followed it.
type Log struct {
	*Reader
	engine    *engine.Engine
	own       *ownLog
	groups    groups
	needsKeys bool
	// appending is shared by appends that take any offset. It is not held during a sync.
	appending sync.RWMutex
}

// Open opens the log of that name in dir, recovers it after a crash, and first makes it if there is none. A directory
// holds one log and is open in one place at a time. The name is that of the topic, should a broker come to serve it.
//
// Settings are stored with the log. If they are nil, the stored ones hold.
func Open(dir, name string, settings *Settings) (_ *Log, err error) {
	partition := engine.Partition{Topic: name}
	if settings != nil {
		if err := settings.check(); err != nil {
			return nil, err
		}
	}
	if dir == "" {
		return nil, errors.New("no directory is given")
	}
	// The lock would leave its mark on somebody else's directory.
	if err := checkDir(dir, partition); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var config engine.Config
	e, err := engine.Lock(engine.Options{Dirs: []string{dir}, Config: func(string) engine.Config { return config }})
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("%s is %w: close it there, or use OpenReader", dir, vfs.ErrLocked)
	} else if err != nil { // The engine's own advice is for a broker.
		return nil, fmt.Errorf("%s cannot hold a log: %w", dir, cmp.Or(errors.Unwrap(err), err))
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, e.Close())
		}
	}()
	if err := checkDir(dir, partition); err != nil {
		return nil, err
	}
	inForce, err := settle(dir, settings)
	if err != nil {
		return nil, err
	}
	config = inForce.config()
	if err := e.Load(context.Background()); err != nil {
		return nil, err
	}
	log, err := e.Log(partition)
	if errors.Is(err, engine.ErrNoLog) {
		log, err = e.Create(partition, kafka.NewTopicID())
	}
	if err != nil {
		return nil, err
	}
	if log.Replica().Incomplete() {
		return nil, fmt.Errorf("%w: %q has lost records: restore a backup, or remove %s to go on without them",
			engine.ErrCorruptLog, name, filepath.Join(dir, partition.String(), logdir.IncompleteFile))
	}
	// A program may end before the first scheduled round, or be in its replay then. That round makes up for a failure.
	_ = e.EnforceRetention(context.Background())
	own := newOwnLog(log)
	l := &Log{Reader: &Reader{source: own}, engine: e, own: own, needsKeys: config.Compact}
	l.groups.maxBytes, l.groups.commit = int(min(maxGroupBytes, config.SegmentBytes-batch.HeaderSize)), l.commit
	return l, nil
}

// checkDir refuses a directory in which a write, or the log's settings, would harm somebody else's data
// or hide a loss.
func checkDir(dir string, partition engine.Partition) error {
	listing, err := logdir.List(vfs.OS{}, dir)
	if err != nil {
		return err
	}
	if _, found, err := metaprops.Read(vfs.OS{}, dir); found || err != nil {
		return errors.Join(fmt.Errorf("%s belongs to a broker: write through the broker, or use OpenReader", dir), err)
	}
	for _, found := range listing.Logs {
		if found.Partition != partition {
			return fmt.Errorf("%s holds %s, and %q needs a directory of its own", dir, found.Partition, partition.Topic)
		}
	}
	if len(listing.Logs) == 0 {
		return checkNotLost(dir, partition)
	}
	return nil
}

// checkNotLost keeps a log whose files have gone from starting again at offset 0.
func checkNotLost(dir string, partition engine.Partition) error {
	data, _ := logdir.ReadText(vfs.OS{}, filepath.Join(dir, logdir.HighWatermarkCheckpoint))
	ends, _ := logdir.DecodeOffsets(data) // Without a checkpoint, nothing is known to be lost.
	if ends[partition] == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s has gone, with records up to offset %d: restore it, or remove %s to start anew",
		engine.ErrCorruptLog, partition, ends[partition], dir)
}

// Append adds records, all or none, and returns the log's end after them once they are on the disk.
// Appends that run at the same time share their syncs. The records of one may take up to 64 MiB.
//
// If it is the sync that fails, the records may yet be found after the log is opened again.
func (l *Log) Append(records ...Record) (end int64, err error) {
	if err := l.check(records); err != nil {
		return 0, err
	}
	if end, err = l.groups.append(records, sizeBound(records)); err != nil {
		return 0, err
	}
	return end, nil
}

// check comes before records share a batch, which one of them could spoil for all.
func (l *Log) check(records []Record) error {
	if !l.needsKeys {
		return nil
	}
	if i := slices.IndexFunc(records, func(r Record) bool { return r.Key == nil }); i >= 0 {
		return fmt.Errorf("%w: record %d has no key, and the log is compacted", batch.ErrInvalidRecord, i)
	}
	return nil
}

// AppendAt is Append only if the first record would get the given offset, and otherwise fails with [ErrConflict].
// The records that were in its way can then be read.
func (l *Log) AppendAt(offset int64, records ...Record) (end int64, err error) {
	b := build(records)
	l.appending.Lock()
	found, err := l.own.end()
	if end = found; err == nil && found == offset {
		end, err = l.writeLocked(b)
	}
	l.appending.Unlock()
	if err == nil {
		err = l.own.sync(end)
	}
	if err == nil && found != offset {
		err = fmt.Errorf("%w: %d, not %d", ErrConflict, found, offset)
	}
	return end, err
}

// AppendUnsynced is Append that does not wait for the disk. The records can be read at once and survive
// the death of the process, but a power cut may take them until the next Append, Sync or Close.
func (l *Log) AppendUnsynced(records ...Record) (end int64, err error) {
	if end, err = l.write(build(records)); err == nil {
		l.own.show(end)
	}
	return end, err
}

// Sync returns once all that has been appended is on the disk.
func (l *Log) Sync() error {
	_, err := l.commit(build(nil))
	return err
}

func (l *Log) commit(b batch.Batch) (end int64, err error) {
	if end, err = l.write(b); err != nil {
		return 0, err
	}
	return end, l.own.sync(end)
}

func (l *Log) write(b batch.Batch) (end int64, err error) {
	l.appending.RLock()
	defer l.appending.RUnlock()
	return l.writeLocked(b)
}

func (l *Log) writeLocked(b batch.Batch) (end int64, err error) {
	if b.Count() == 0 {
		return l.own.end()
	}
	result, err := l.own.log.Append(b, engine.AppendOptions{})
	return result.LastOffset + 1, reword(err, len(b))
}

// reword takes the names of a broker's settings out of the error of an append.
func reword(err error, bytes int) error {
	switch {
	case errors.Is(err, batch.ErrTooLarge):
		return fmt.Errorf("%w: %d bytes, and one append takes up to %d MiB", batch.ErrTooLarge, bytes, maxAppendBytes>>20)
	case errors.Is(err, engine.ErrBatchLargerThanSegment):
		return fmt.Errorf("%w: one append has %d bytes: raise Settings.SegmentBytes", engine.ErrBatchLargerThanSegment, bytes)
	}
	return err
}

// Compact removes now the records that later ones of the same key have replaced, which otherwise
// happens in the background as segments fill. It needs Settings.Compact. Reads and appends go on meanwhile.
func (l *Log) Compact(ctx context.Context) error { return l.own.log.Compact(ctx) }

// Close syncs the log and releases its directory. Whoever follows the log gets [ErrClosed].
func (l *Log) Close() error {
	err := l.Sync() // The engine would pass over a disk that is full or has failed.
	if errors.Is(err, ErrClosed) {
		err = nil
	}
	l.own.close()
	return errors.Join(err, l.engine.Close())
}
