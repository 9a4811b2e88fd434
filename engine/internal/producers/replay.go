package producers

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// ReadSnapshotFile returns the bytes for DecodeSnapshot, as ReadSnapshotAt does.
func ReadSnapshotFile(fsys vfs.FS, path string) (data []byte, err error) {
	err = vfs.With(fsys, path, os.O_RDONLY, func(f vfs.File) error {
		info, err := f.Stat()
		if err == nil {
			data, err = ReadSnapshotAt(f, 0, info.Size)
		}
		return err
	})
	return data, err
}

// ReadSnapshotAt returns a snapshot that is part of a file. Unless its header accounts
// for its size, it returns only so much as it takes to find it malformed.
func ReadSnapshotAt(f io.ReaderAt, position, size int64) ([]byte, error) {
	data := make([]byte, min(size, snapshotHeaderSize+1))
	if _, err := f.ReadAt(data, position); err != nil || checkSnapshotHeader(data, size) != nil {
		return data, err
	}
	data = make([]byte, size)
	_, err := f.ReadAt(data, position)
	return data, err
}

// ReadSnapshot reads the snapshot of the batches below offset. If it is not sound, the error matches logdir.ErrMalformed.
func ReadSnapshot(fsys vfs.FS, path string, offset int64) ([]SnapshotEntry, error) {
	data, err := ReadSnapshotFile(fsys, path)
	if err != nil {
		return nil, err
	}
	entries, err := DecodeSnapshot(data)
	for _, e := range entries {
		if last := max(e.LastOffset, e.TxnFirstOffset); last >= offset {
			return nil, fmt.Errorf("%w: producer %d is at offset %d, beyond the snapshot's own", logdir.ErrMalformed, e.ProducerID, last)
		}
	}
	return entries, err
}

// Replay brings a state from one offset to a later one, by way of the newest sound snapshot in between.
// Load takes the state from one of the snapshots, unless that is unsound. Apply takes in the batches
// that reach from and start below to.
func (s *State) Replay(from, to int64, snapshots []int64, load func(int64) (bool, error), apply func(from, to int64) error) error {
	for _, offset := range slices.Backward(snapshots) {
		if offset > to || offset <= from {
			continue
		}
		loaded, err := load(offset)
		if err != nil {
			return err
		}
		if loaded {
			from = offset
			break
		}
	}
	err := apply(from, to)
	s.SkipTo(to)
	return err
}
