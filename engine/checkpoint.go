package engine

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/recovery"
	"github.com/millrace-broker/millrace/internal/logdir"
)

var allCheckpoints = []string{
	logdir.RecoveryPointCheckpoint, logdir.LogStartCheckpoint, logdir.HighWatermarkCheckpoint, logdir.CleanerCheckpoint,
}

func (l *Log) marks() recovery.Marks {
	l.mu.Lock()
	defer l.mu.Unlock()
	return recovery.Marks{
		RecoveryPoint: l.local.Flusher.RecoveryPoint(), Start: l.start, HighWatermark: l.highWatermark, CleanedTo: l.compaction.CleanedTo(),
	}
}

// Checkpoint makes every log's start, high watermark and recovery point durable.
// It is also done on a schedule. Directories that are offline are left out.
func (e *Engine) Checkpoint() error {
	return e.whileRunning(func() error {
		var errs []error
		for _, d := range e.liveDirs() {
			errs = append(errs, d.checkpointUnlessStalled(allCheckpoints...))
		}
		return errors.Join(errs...)
	})
}

func (d *directory) checkpointUnlessStalled(files ...string) error {
	return d.unlessStalled(context.Background(), func(context.Context) error { return d.checkpoint(files...) })
}

// SaveStart makes the log's start durable. One write serves all the logs of a directory whose starts have moved.
func (l Replica) SaveStart() error {
	if l.savedStart.Load() == l.Bounds().Start {
		return nil
	}
	// Deleting records is the way out of a full disk.
	return l.dir.lock.Ballast.SpendOn(func() error { return l.dir.checkpoint(logdir.LogStartCheckpoint) })
}

// checkpoint brings the named files up to date, and writes only those that would change.
func (d *directory) checkpoint(files ...string) error {
	d.checkpointMu.Lock()
	defer d.checkpointMu.Unlock()
	if err := d.check(); err != nil {
		return err
	}
	d.mu.Lock()
	logs, marks, departed := slices.Collect(maps.Values(d.logs)), maps.Clone(d.unloaded), maps.Clone(d.departed)
	d.mu.Unlock()
	for _, l := range logs {
		m := l.marks()
		marks[l.partition] = m
		l.savedPoint.Store(min(l.savedPoint.Load(), m.RecoveryPoint))
	}
	c := d.newCommit()
	if len(departed) > 0 {
		files = allCheckpoints
		c.SyncDir(d.path) // A log's directory is gone for good before its entries are.
	}
	written := map[string][]byte{}
	for _, file := range files {
		if data := encodeCheckpoint(file, marks); !bytes.Equal(data, d.checkpointed[file]) {
			if file == logdir.LogStartCheckpoint {
				if err := d.releaseStartsCopy(); err != nil {
					return d.fault(err)
				}
			}
			if err := c.Replace(d.file(file), data); err != nil {
				return d.fault(err)
			}
			written[file] = data
		}
	}
	for file := range written {
		delete(d.checkpointed, file) // Should the commit fail, the file may hold either.
	}
	d.claim(marks)
	if err := c.Run(); err != nil {
		return d.fault(err)
	}
	if len(files) == len(allCheckpoints) {
		clear(d.claimed)
		d.claim(marks)
	}
	maps.Copy(d.checkpointed, written)
	if slices.Contains(files, logdir.RecoveryPointCheckpoint) {
		for _, l := range logs {
			l.savedPoint.Store(marks[l.partition].RecoveryPoint)
		}
	}
	if slices.Contains(files, logdir.LogStartCheckpoint) {
		for _, l := range logs {
			l.savedStart.Store(marks[l.partition].Start)
		}
		if err := d.copyStarts(); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for p := range departed {
		delete(d.departed, p)
	}
	return nil
}

// claim notes that the files may hold these marks. It needs checkpointMu.
func (d *directory) claim(marks map[Partition]recovery.Marks) {
	for p, m := range marks {
		d.claimed[p] = max(d.claimed[p], m.Highest())
	}
}

// claimsAbove reports whether a checkpoint file may have an entry above offset for the partition.
func (d *directory) claimsAbove(p Partition, offset int64) bool {
	d.checkpointMu.Lock()
	defer d.checkpointMu.Unlock()
	return d.claimed[p] > offset
}

func encodeCheckpoint(file string, marks map[Partition]recovery.Marks) []byte {
	listsZeros := file == logdir.RecoveryPointCheckpoint || file == logdir.HighWatermarkCheckpoint
	offsets := logdir.Offsets{}
	for p, m := range marks {
		if offset := *m.In(file); offset > 0 || listsZeros {
			offsets[p] = offset
		}
	}
	return offsets.Encode()
}

// clearDeparted keeps an old log, or its entries, from coming back beside a new one of the same name.
func (d *directory) clearDeparted(p Partition, into *directory) error {
	if !d.hasDeparted(p) {
		return nil
	}
	if err := d.checkpoint(); !errors.Is(err, ErrDiskFull) || d == into {
		return err
	}
	return d.fault(d.fs.SyncDir(d.path)) // Stale entries do no harm to a log elsewhere.
}

// readCheckpoints returns what the files say. One that is malformed says nothing,
// which is safe: more is recovered, compacted or replicated again.
func (d *directory) readCheckpoints() (map[Partition]recovery.Marks, error) {
	marks := map[Partition]recovery.Marks{}
	for _, file := range allCheckpoints {
		offsets, intact, err := d.readOffsets(file)
		if err != nil {
			return nil, err
		}
		if intact {
			d.checkpointed[file] = offsets.Encode()
		}
		if file == logdir.LogStartCheckpoint {
			if offsets, err = d.verifyStarts(offsets, intact); err != nil {
				return nil, err
			}
		}
		for p, offset := range offsets {
			m := marks[p]
			*m.In(file) = offset
			marks[p] = m
		}
	}
	d.claim(marks)
	return marks, nil
}

func (d *directory) readOffsets(file string) (offsets logdir.Offsets, intact bool, err error) {
	data, err := logdir.ReadText(d.fs, d.file(file))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, false, err
	}
	if offsets, err = logdir.DecodeOffsets(data); err != nil {
		d.logger.Warn("ignoring a damaged checkpoint file", "file", file, "error", err)
	}
	return offsets, err == nil, nil
}
