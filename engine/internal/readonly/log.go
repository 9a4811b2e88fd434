// Package readonly reads a partition whose directory another program owns, and may be writing.
// It takes no lock, changes nothing, and trusts no index.
package readonly

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/journal"
	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"
)

const pollInterval = 50 * time.Millisecond

// Log is one partition. It holds no file between calls, and is safe for concurrent use.
type Log struct {
	fs        vfs.FS
	dir, path string // The log directory's, and the partition's.
	partition kafka.Partition
	metadata  []byte // Has the topic id, which tells the log from a successor of the same name.
	// replicated is set in a broker's directory, where only the checkpoint says what is committed.
	replicated bool
	lastRead   atomic.Pointer[place]
}

// Open fails if the log is missing, or lacks records that only the journal has.
func Open(dir string, p kafka.Partition) (*Log, error) {
	l := &Log{fs: vfs.OS{}, dir: dir, path: filepath.Join(dir, p.String()), partition: p}
	listing, err := logdir.List(l.fs, dir)
	if err != nil {
		return nil, err
	}
	found := logdir.Found{Partition: p, Path: l.path}
	if !slices.Contains(listing.Logs, found) {
		return nil, fmt.Errorf("%s has no log %q: %w", dir, p.String(), fs.ErrNotExist)
	}
	if _, err := l.fs.Stat(metaprops.Path(dir)); !errors.Is(err, fs.ErrNotExist) {
		l.replicated = true
	}
	if l.metadata, err = l.readIfPresent(filepath.Join(l.path, logdir.MetadataFile)); err != nil {
		return nil, err
	}
	_, err = journal.Check(l.fs, dir, []logdir.Found{found}, func(journal.Patch) error {
		return fmt.Errorf("a power cut has left records of %s only in the journal: start the log's owner, "+
			"or run `millrace log apply %s`", p, dir)
	})
	return l, err
}

func (l *Log) readIfPresent(path string) ([]byte, error) {
	data, err := logdir.ReadText(l.fs, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// checkpointed returns the log's entry in a checkpoint, or 0.
func (l *Log) checkpointed(file string) (int64, error) {
	offsets, err := l.readCheckpoint(file)
	return offsets[l.partition], err
}

func (l *Log) readCheckpoint(file string) (logdir.Offsets, error) {
	path := filepath.Join(l.dir, file)
	data, err := l.readIfPresent(path)
	if err != nil {
		return nil, err
	}
	offsets, err := logdir.DecodeOffsets(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return offsets, nil
}

// deletedTo returns the log's checkpointed start, which the checkpoint's copy keeps from being wrong by a digit.
func (l *Log) deletedTo() (int64, error) {
	read, err := l.readCheckpoint(logdir.LogStartCheckpoint)
	if err != nil && !errors.Is(err, logdir.ErrMalformed) {
		return 0, err
	}
	starts, _ := layout.VerifyStarts(l.fs, l.dir, read, err == nil) // Without the copy, the checkpoint stands.
	if starts.Overruled {
		err = nil
	}
	return starts.Offsets[l.partition], err
}

// Bounds returns the log's start, its high watermark, and the end of its last whole batch.
func (l *Log) Bounds() (start, committed, end int64, err error) {
	// This comes first, so that the segments reach at least as far.
	if committed, err = l.checkpointed(logdir.HighWatermarkCheckpoint); err != nil {
		return 0, 0, 0, err
	}
	err = l.withSegments(func(list segmentList) error {
		start = list[0].base
		end, err = list[len(list)-1].end(committed)
		return err
	})
	if err != nil {
		return 0, 0, 0, err
	}
	deleted, err := l.deletedTo()
	start = min(max(start, deleted), end)
	if !l.replicated {
		committed = end
	}
	return start, min(max(committed, start), end), end, err
}

// Await only lets a little time pass, as nothing tells when the files change.
func (l *Log) Await(ctx context.Context, _ int64) error { return sched.Sleep(ctx, pollInterval) }

// OffsetForTime returns the first record whose timestamp is at least ms.
func (l *Log) OffsetForTime(ms int64) (offset int64, found bool, err error) {
	next, _, end, err := l.Bounds()
	if err != nil {
		return 0, false, err
	}
	err = l.advance(&next, end, func(list segmentList) (err error) {
		for i := max(list.index(next), 0); i < len(list) && next < end; i++ {
			limit := list.limitOf(i, end)
			if offset, found, err = list[i].findTime(ms, next, limit); err != nil {
				return err
			}
			if next = limit; found {
				next = end
			}
		}
		return nil
	})
	return offset, found, err
}

// advance runs read until that has moved next on to end. A long read may meet any number
// of changes, so only attempts that get nowhere are counted.
func (l *Log) advance(next *int64, end int64, read func(segmentList) error) (err error) {
	for *next < end && err == nil {
		err = l.withSegments(func(list segmentList) error {
			before := *next
			if err := read(list); !isStale(err) || *next == before {
				return err
			}
			return nil
		})
	}
	return err
}

// staleError is one that an old listing can cause, as compaction and retention move files.
type staleError struct{ error }

func (e staleError) Unwrap() error { return e.error }

func isStale(err error) bool { return errors.As(err, new(staleError)) }

var errChanging = staleError{errors.New("its segments are missing, or keep changing")}

// withSegments runs read, and again with a new listing for as long as that may help.
func (l *Log) withSegments(read func(segmentList) error) (err error) {
	const attempts = 20
	for attempt := range attempts {
		time.Sleep(time.Duration(attempt) * time.Millisecond) // The owner may be in the middle of a change.
		var list segmentList
		if list, err = l.segments(); err == nil {
			err = read(list)
		}
		if !isStale(err) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", l.path, err)
	}
	return nil
}

// segments lists twice, since a listing can miss a file that is being renamed.
func (l *Log) segments() (segmentList, error) {
	first, err := layout.List(l.fs, l.path)
	if err != nil {
		return nil, err
	}
	second, err := layout.List(l.fs, l.path)
	if err != nil {
		return nil, err
	}
	metadata, err := l.readIfPresent(filepath.Join(l.path, logdir.MetadataFile))
	if err != nil {
		return nil, err
	}
	if len(l.metadata) > 0 && !bytes.Equal(metadata, l.metadata) {
		return nil, errors.New("the topic has been deleted since it was opened")
	}
	list := l.listSegments(&second)
	if earlier := l.listSegments(&first); len(list) == 0 || len(earlier) == 0 || !list.begins(earlier) {
		return nil, errChanging
	}
	return list, nil
}
