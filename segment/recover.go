package segment

import (
	"errors"
	"fmt"

	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Load adopts files that are believed whole, after a look at the end of each,
// and returns the last batch's leader epoch, or -1. An error that is a *DamageError
// or matches index.ErrCorrupt calls for Rebuild.
func (s *Segment) Load(hasAbortIndex bool) (leaderEpoch int32, err error) {
	info, err := s.cache.Stat(s.Path())
	if err != nil {
		return 0, err
	}
	last, err := s.offsets.Load(info.Size)
	if err != nil {
		return 0, err
	}
	e, leaderEpoch, err := s.measure(last, info.Size)
	if err != nil {
		return 0, err
	}
	newest, err := s.times.Load(e.end)
	if err != nil {
		return 0, err
	}
	if newest.TimestampMs >= e.newest.TimestampMs {
		e.newest = newest
	} else if e.newest.Offset-s.base <= MaxSpan {
		return 0, fmt.Errorf("%w of %s: it lacks the newest timestamp", index.ErrCorrupt, s.Path())
	}
	if hasAbortIndex {
		if err := s.aborts.Load(e.end); err != nil {
			return 0, err
		}
	}
	s.hasAborts.Store(hasAbortIndex)
	s.indexedAt = last.Position
	s.setExtent(e)
	return leaderEpoch, nil
}

// Rebuild makes new indexes from the batches, whose offsets must lie below
// limit, and shows each batch to visit, which may call AddAbort. It stops at the
// first bad batch and returns the rest of the file as a Tail, or nil if there is
// none. The file of batches is not changed, but the segment ends at the Tail.
func (s *Segment) Rebuild(limit, indexInterval int64, visit func(batch.Batch) error) (*Tail, error) {
	if err := errors.Join(s.offsets.Create(), s.times.Create(), s.aborts.Clear()); err != nil {
		return nil, err
	}
	s.hasAborts.Store(false)
	s.indexedAt = 0
	return s.checkFrom(s.emptyExtent(), limit, indexInterval, visit)
}

// Resume is Rebuild for the batches that follow what LoadPrefix has adopted.
func (s *Segment) Resume(limit, indexInterval int64, visit func(batch.Batch) error) (*Tail, error) {
	if err := errors.Join(s.offsets.CutFile(), s.times.CutFile(), s.aborts.CutFile()); err != nil {
		return nil, err
	}
	return s.checkFrom(s.extent, limit, indexInterval, visit)
}

// checkFrom extends the segment and its indexes, which reach as far as e, by the rest of the file.
func (s *Segment) checkFrom(e extent, limit, indexInterval int64, visit func(batch.Batch) error) (*Tail, error) {
	var tail *Tail
	scan := func(sc *Scanner) error {
		doubted := e.end
		for e.size < sc.size {
			b, err := sc.BatchAt(e.size)
			if err == nil {
				if cause := checkOrder(b, e.end, min(limit, maxOffset)); cause != nil {
					err = sc.damage(e.size, cause)
				}
			}
			if damage, ok := errors.AsType[*DamageError](err); ok {
				tail = &Tail{Damage: *damage, Offset: doubted, Bytes: sc.size - e.size, limit: limit}
				return nil
			} else if err != nil {
				return err
			}
			// A batch that jumps ahead may be the one with the garbled offset.
			doubted = e.end
			if b.BaseOffset() == e.end || b.IsWrapper() {
				doubted = b.LastOffset() + 1
			}
			s.track(&e, b, indexInterval)
			if err := errors.Join(visit(b), s.writeDueIndexes()); err != nil {
				return err
			}
		}
		return nil
	}
	// The indexes stay open throughout, or every run of entries would open them anew.
	err := s.offsets.Handle().Borrow(func(vfs.File) error {
		return s.times.Handle().Borrow(func(vfs.File) error { return s.scanFile(scan) })
	})
	s.setExtent(e)
	s.reservedTo++ // Space may have been reserved before the crash; Seal gives it back.
	return tail, err
}

// scanFile lends use a scanner over the whole file, whatever the segment's extent.
func (s *Segment) scanFile(use func(*Scanner) error) error {
	return s.log.Borrow(func(f vfs.File) error {
		info, err := f.Stat()
		if err != nil {
			return err
		}
		sc := NewScanner(f, s.Path(), info.Size)
		defer sc.Release()
		return use(sc)
	})
}

// ScanEnd returns the offset after the file's last batch, without the help of an index.
func (s *Segment) ScanEnd() (int64, error) {
	info, err := s.cache.Stat(s.Path())
	if err != nil {
		return 0, err
	}
	e, _, err := s.measure(index.OffsetEntry{}, info.Size)
	return e.end, err
}
