package producers

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment/batch"
)

const (
	// smallSnapshotBytes is the size up to which every roll gets a snapshot, as in Kafka.
	smallSnapshotBytes = 32 << 10
	// logBytesPerSnapshotByte is how much log a larger snapshot must spare a replay.
	logBytesPerSnapshotByte = 4
)

// snapshotPace keeps the snapshots of a log with many producers from taking more room and time than its batches.
type snapshotPace struct {
	logBytes  int64 // Rolled since the last snapshot.
	lastBytes int64 // The size of that snapshot.
}

// SnapshotAtRoll returns the contents of the snapshot that is to follow a segment of that size, or nil if none is due.
func (t *Table) SnapshotAtRoll(segmentBytes int64) []byte {
	t.pace.logBytes += segmentBytes
	expected := max(int64(t.Len())*snapshotEntrySize, t.pace.lastBytes)
	if expected > smallSnapshotBytes && t.pace.logBytes < expected*logBytesPerSnapshotByte {
		return nil
	}
	data := EncodeSnapshot(t.Snapshot())
	t.pace = snapshotPace{lastBytes: int64(len(data))}
	return data
}

// Replay returns the contents of the snapshot at an offset that has none, from an earlier one and the batches since.
// It may run beside the log's writer. The caller keeps segments from being removed.
func (f *SnapshotFiles) Replay(offset int64) ([]byte, error) {
	state, err := f.StateAt(offset)
	if err != nil {
		return nil, err
	}
	return EncodeSnapshot(state.Snapshot()), nil
}

// StateAt returns the state that Replay encodes.
func (f *SnapshotFiles) StateAt(offset int64) (*State, error) {
	var state State
	load := func(at int64) (bool, error) {
		restored, err := f.read(at)
		if errors.Is(err, logdir.ErrMalformed) {
			return false, nil
		}
		state = restored
		return true, err
	}
	nowMs := time.Now().UnixMilli()
	err := state.Replay(none, offset, f.Offsets(), load, func(from, to int64) error {
		return f.segments.List().Scan(from, to, func(b batch.Batch) error {
			state.ApplyAt(b, nowMs)
			return nil
		})
	})
	return &state, err
}

// read returns the state in a snapshot. If that is gone, unreadable or not sound, the error matches logdir.ErrMalformed.
func (f *SnapshotFiles) read(offset int64) (State, error) {
	entries, err := ReadSnapshot(f.segments.FS, f.Path(offset), offset)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EIO) {
		return State{}, fmt.Errorf("%w: %s", logdir.ErrMalformed, err.Error())
	} else if err != nil {
		return State{}, err
	}
	info, err := f.segments.FS.Stat(f.Path(offset))
	if err != nil {
		return State{}, err
	}
	return RestoreAt(entries, offset, info.ModTime.UnixMilli()), nil
}
