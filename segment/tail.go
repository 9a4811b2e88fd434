package segment

import (
	"errors"
	"os"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Tail is what follows the last good batch of a rebuilt segment.
type Tail struct {
	Damage DamageError
	// Offset is the lowest offset that is in doubt.
	Offset int64
	Bytes  int64
	limit  int64
}

// holeGrain divides the sector size of every disk.
const holeGrain = 64

// HoldsBatch reports whether an intact batch of this segment lies anywhere in
// the tail. In doubt it says yes, since the caller then cuts nothing.
func (s *Segment) HoldsBatch(t *Tail) (bool, error) {
	return s.searchTail(t, func(sc *Scanner) (int64, error) { return sc.size, nil })
}

// HoldsBatchBeforeHole is HoldsBatch for the stretch up to the first sector of zeros.
// Such sectors are what a power cut leaves, so a yes means that something else did the damage.
func (s *Segment) HoldsBatchBeforeHole(t *Tail) (bool, error) { return s.searchTail(t, t.firstHole) }

func (s *Segment) searchTail(t *Tail, findEnd func(*Scanner) (int64, error)) (found bool, err error) {
	budget := 4*t.Bytes + minWaste // Records full of false headers must not make the search quadratic.
	err = s.scanFile(func(sc *Scanner) error {
		end, err := findEnd(sc)
		if err != nil {
			return err
		}
		position, err := sc.Search(t.Damage.Position, end, func(b batch.Batch) bool {
			return t.Offset <= b.BaseOffset() && b.BaseOffset() < t.limit && sc.wasted <= budget
		})
		found = position < end || sc.wasted > budget
		return err
	})
	return found, err
}

// firstHole returns the file's size if there is none. The tail's first sector
// counts from the tail on, as it may have reached the disk with earlier batches only.
func (t *Tail) firstHole(sc *Scanner) (int64, error) {
	for position := t.Damage.Position; position < sc.size; {
		piece, err := sc.BytesAt(position, holeGrain-position%holeGrain)
		if err != nil {
			return 0, err
		}
		// A batch starts with its offset, whose first bytes are zeros by right.
		due := position == t.Damage.Position && len(piece) < 8 && t.Offset>>(64-8*len(piece)) == 0
		if vfs.AllZeros(piece) && !due {
			return position, nil
		}
		position += int64(len(piece))
	}
	return sc.size, nil
}

// SaveTail copies the tail to a new file, durably but for its name. A tail of
// zeros, which is what a preallocated segment ends in, is not worth a file.
func (s *Segment) SaveTail(t *Tail, path string) (saved bool, err error) {
	err = s.scanFile(func(sc *Scanner) error {
		pieces := func(use func(piece []byte, position int64) error) error {
			for position := t.Damage.Position; position < sc.size; position += readAhead {
				piece, err := sc.BytesAt(position, readAhead)
				if err != nil {
					return err
				}
				if !vfs.AllZeros(piece) {
					if err := use(piece, position-t.Damage.Position); err != nil {
						return err
					}
				}
			}
			return nil
		}
		err := pieces(func([]byte, int64) error {
			saved = true
			return nil
		})
		if err != nil || !saved {
			return err
		}
		return vfs.With(s.cache, path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, func(f vfs.File) error {
			err := pieces(func(piece []byte, position int64) error {
				_, err := f.WriteAt(piece, position)
				return err
			})
			if err != nil {
				return errors.Join(err, s.cache.Remove(path))
			}
			return errors.Join(f.Truncate(t.Bytes), f.Sync())
		})
	})
	return saved && err == nil, err
}

// CutTail durably drops whatever the file holds after the last good batch.
func (s *Segment) CutTail() error {
	if err := s.cutFile(s.size); err != nil {
		return err
	}
	return s.Sync()
}
