package readonly

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"sort"
	"syscall"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// MaxDecompressedBytes is the most that a broker takes in one batch by default.
const MaxDecompressedBytes = 256 << 20

// segmentFile names a segment.
type segmentFile struct {
	log   *Log
	base  int64
	stage string
}

// place is where a batch was seen.
type place struct {
	base int64
	index.OffsetEntry
}

func (s segmentFile) path(suffix string) string {
	return segment.Path(s.log.path, s.base, suffix+s.stage)
}

// scan visits batches until visit returns false, beginning a little below offset. They are expected to end by limit.
func (s segmentFile) scan(offset, limit int64, visit func(batch.Batch) bool) (last place, err error) {
	path := s.path(segment.LogSuffix)
	last.base = s.base
	if s.stage == logdir.SwapStage {
		limit = math.MaxInt64 // It covers inputs that may still be listed.
	}
	err = vfs.With(s.log.fs, path, os.O_RDONLY, func(file vfs.File) error {
		info, err := file.Stat()
		if err == nil && !s.log.replicated {
			err = syncForOwner(file)
		}
		if err != nil {
			return err
		}
		sc := segment.NewScanner(file, path, info.Size)
		defer sc.Release()
		for position, next := s.seek(sc, info.Size, offset); position < info.Size; {
			b, err := batchAt(sc, position, next, limit)
			if err != nil {
				return err
			}
			last.Offset, last.Position = b.LastOffset(), position
			position, next = position+int64(len(b)), b.LastOffset()+1
			if !visit(b) {
				break
			}
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) {
		return last, staleError{err}
	}
	if damage, found := errors.AsType[*segment.DamageError](err); found {
		err = fmt.Errorf("%w: %w", engine.ErrCorruptLog, err)
		if errors.Is(damage.Cause, io.ErrUnexpectedEOF) { // The owner has cut the file since it was opened.
			err = staleError{err}
		}
	}
	return last, err
}

// syncForOwner keeps a power cut from taking back what is about to be read. A read-only file system has no need.
func syncForOwner(file vfs.File) error {
	if err := file.Sync(); !errors.Is(err, syscall.EROFS) && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}

// batchAt returns an intact batch. No checksum covers its offset, so after a gap what follows must bear that out.
func batchAt(sc *segment.Scanner, position, next, limit int64) (batch.Batch, error) {
	b, err := sc.BatchAt(position)
	if err != nil || b.BaseOffset() == next {
		return b, err
	}
	last, size := b.LastOffset(), int64(len(b))
	if err = segment.CheckOrder(b, next); err == nil {
		header, err := sc.HeaderAt(position + size)
		if err != nil {
			return nil, err
		}
		if following := batch.Batch(header[:]); following.Plausible() {
			limit = following.BaseOffset()
		}
	}
	if err != nil || last >= limit {
		return nil, staleError{fmt.Errorf("%w: a batch ends at offset %d, between %d and %d", engine.ErrCorruptLog, last, next, limit)}
	}
	return sc.BatchAt(position)
}

// seek returns the position and first offset of a batch that ends below offset, or else the segment's start.
// Hints may be of another file of that name, or of this one since it had that size.
func (s segmentFile) seek(sc *segment.Scanner, size, offset int64) (position, first int64) {
	hint := index.OffsetEntry{Offset: s.base}
	s.searchIndex(segment.OffsetIndexSuffix, index.OffsetEntrySize, func(entry []byte) bool {
		e := index.DecodeOffsetEntry(entry, s.base)
		if e.Position <= 0 || e.Position >= size || e.Offset >= offset {
			return false
		}
		hint = e
		return true
	})
	// The owner writes the index of its last segment only now and then.
	p := s.log.lastRead.Load()
	if p != nil && p.base == s.base && p.Position < size && hint.Offset < p.Offset && p.Offset < offset {
		hint = p.OffsetEntry
	}
	if b, err := sc.BatchAt(hint.Position); hint.Position > 0 && err == nil && b.LastOffset() <= hint.Offset {
		return hint.Position, b.BaseOffset()
	}
	return 0, s.base
}

// searchIndex bisects an index, so that the last entry which below accepts is the greatest. The file may end in
// zeros. One that cannot be read only makes the scan longer.
func (s segmentFile) searchIndex(suffix string, entrySize int, below func(entry []byte) bool) {
	_ = vfs.With(s.log.fs, s.path(suffix), os.O_RDONLY, func(file vfs.File) error {
		info, err := file.Stat()
		entry := make([]byte, entrySize)
		sort.Search(int(info.Size)/entrySize, func(i int) bool {
			_, err := file.ReadAt(entry, int64(i*entrySize))
			return err != nil || !below(entry)
		})
		return err
	})
}

// end returns the offset after the last whole batch. What follows that is being written, unless it is committed.
func (s segmentFile) end(committed int64) (int64, error) {
	end := s.base
	_, err := s.scan(math.MaxInt64, committed, func(b batch.Batch) bool {
		end = b.LastOffset() + 1
		return true
	})
	if errors.Is(err, engine.ErrCorruptLog) {
		err = nil // Whoever reads that far meets it again.
	}
	return max(end, committed), err
}

// findTime returns the first record in [from, to) whose timestamp is at least ms.
func (s segmentFile) findTime(ms, from, to int64) (offset int64, found bool, err error) {
	hint := max(s.base, from)
	s.searchIndex(segment.TimeIndexSuffix, index.TimeEntrySize, func(entry []byte) bool {
		e := index.DecodeTimeEntry(entry, s.base)
		if e.TimestampMs <= 0 || e.TimestampMs >= ms || e.Offset >= to {
			return false
		}
		hint = max(hint, e.Offset)
		return true
	})
	if hint >= to {
		return 0, false, nil
	}
	var record *batch.Record
	_, scanErr := s.scan(hint, to, func(b batch.Batch) bool {
		if b.MaxTimestamp() >= ms && b.LastOffset() >= from {
			record, err = b.FindTime(ms, from, MaxDecompressedBytes)
		}
		return record == nil && err == nil && b.LastOffset()+1 < to
	})
	if record == nil {
		return 0, false, errors.Join(scanErr, err)
	}
	return record.Offset, true, nil
}

func (s segmentFile) showsCompaction() (shows bool, err error) {
	end := s.base
	_, err = s.scan(s.base, math.MaxInt64, func(b batch.Batch) bool {
		shows, end = layout.ShowCompaction(b, end), b.LastOffset()+1
		return !shows
	})
	return shows, err
}
