package segment

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// Hole is a stretch of a segment that is known to be damaged. Reads stop before it, and can begin again after it.
type Hole struct {
	From, To      int64 // The offsets between the intact batches around it.
	Position, End int64 // Its bytes.
	Cause         string
}

// Holes returns those that are known, in order. The slice must not be changed.
func (s *Segment) Holes() []Hole {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.holes
}

// SetHoles replaces the list of holes.
func (s *Segment) SetHoles(holes []Hole) {
	s.version.Add(1)
	s.unindexable = false
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holes = holes
	s.forgetMarksLocked() // A damaged header may have led to one.
}

// Version changes with everything that changes the segment's files or holes, but for appending and sealing.
// Whoever reads the files without keeping the writer away can tell by it whether what it saw still holds.
func (s *Segment) Version() uint64 { return s.version.Load() }

// holeAt returns the hole that position lies in, or nil.
func (s *Segment) holeAt(position int64) *Hole {
	return s.firstHole(func(h Hole) bool { return h.Position <= position && position < h.End })
}

func (s *Segment) firstHole(match func(Hole) bool) *Hole {
	if i := slices.IndexFunc(s.holes, match); i >= 0 {
		return &s.holes[i]
	}
	return nil
}

func (s *Segment) holeError(h *Hole) error {
	cause := fmt.Errorf("offsets %d to %d cannot be read: %s", h.From, h.To-1, h.Cause)
	return &DamageError{Path: s.Path(), Position: h.Position, Cause: cause, Known: true}
}

// LoadAround is Load for a segment with holes. It reads every header, and Reindex comes next.
func (s *Segment) LoadAround(holes []Hole, hasAbortIndex bool) (leaderEpoch int32, err error) {
	info, err := s.cache.Stat(s.Path())
	if err != nil {
		return 0, err
	}
	s.SetHoles(holes)
	e, leaderEpoch, err := s.measure(index.OffsetEntry{}, info.Size)
	if err == nil && hasAbortIndex {
		err = s.aborts.Load(e.end)
	}
	if err != nil {
		return 0, err
	}
	s.hasAborts.Store(hasAbortIndex)
	s.setExtent(e)
	return leaderEpoch, nil
}

// Lengthen follows an Overwrite beyond the end of a closed segment. The hole at its end grows with it.
func (s *Segment) Lengthen(size int64) {
	holes, e := slices.Clone(s.holes), s.extent
	holes[len(holes)-1].End, e.size = size, size
	s.setExtent(e)
	s.SetHoles(holes)
}

// Overwrite durably puts other bytes in a hole. Readers and appends may run beside it.
func (s *Segment) Overwrite(position int64, with io.Reader) error {
	return s.keepingModTime(func() error {
		return s.log.Borrow(func(f vfs.File) error {
			// A block that cannot be read can only be written whole, so the writes after the first begin at one.
			to := io.NewOffsetWriter(f, position)
			if _, err := io.CopyN(to, with, -position&(vfs.BlockSize-1)); err != nil && !errors.Is(err, io.EOF) {
				return err
			}
			if _, err := io.Copy(to, with); err != nil {
				return err
			}
			return f.Sync()
		})
	})
}

// Restore gives a file of batches that somebody has removed or cut its name and length again. What is lost then
// reads as zeros. If a descriptor was still open on the removed file, Restore saves the batches from it and says so.
// The stage is for a draft, which a crash may leave behind.
func (s *Segment) Restore(draftStage string) (saved bool, err error) {
	path := s.Path()
	named, err := s.cache.Stat(path)
	if vfs.IgnoreMissing(err) != nil || err == nil && named.Size >= s.size {
		return false, err
	}
	s.version.Add(1)
	err = s.log.Borrow(func(open vfs.File) error {
		info, err := open.Stat()
		if saved = err == nil && info.Size > named.Size; !saved {
			return err
		}
		if err := vfs.WriteSynced(s.cache, path+draftStage, io.NewSectionReader(open, 0, info.Size)); err != nil {
			return err
		}
		return errors.Join(s.cache.SetModTime(path+draftStage, info.ModTime), s.cache.Rename(path+draftStage, path))
	})
	if err != nil && (saved || !errors.Is(err, fs.ErrNotExist)) {
		return false, err
	}
	s.log.Close()
	s.log, s.reservedTo = s.cache.Handle(path), s.size
	err = s.keepingModTime(func() error {
		return vfs.With(s.cache, path, os.O_WRONLY|os.O_CREATE, func(f vfs.File) error {
			return errors.Join(f.Truncate(s.size), f.Sync())
		})
	})
	return saved, errors.Join(err, s.cache.SyncDir(filepath.Dir(path)))
}
