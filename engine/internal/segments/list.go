package segments

import (
	"errors"
	"sort"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// List is a run of segments, oldest first. It is never changed in place.
type List []*segment.Segment

// Last returns the newest segment.
func (l List) Last() *segment.Segment { return l[len(l)-1] }

// Index returns the index of the last segment whose base is at most offset, or 0.
func (l List) Index(offset int64) int {
	return max(sort.Search(len(l), func(i int) bool { return l[i].Base() > offset })-1, 0)
}

// At returns the segment that Index finds.
func (l List) At(offset int64) *segment.Segment { return l[l.Index(offset)] }

// From returns the segments from the one that Index finds.
func (l List) From(offset int64) List { return l[l.Index(offset):] }

// Size returns the bytes of all batches.
func (l List) Size() (size int64) {
	for _, s := range l {
		size += s.Size()
	}
	return size
}

// Close releases the files.
func (l List) Close() {
	for _, s := range l {
		s.Close()
	}
}

// Scan visits the batches that reach from and start below to. The caller keeps segments from being removed.
func (l List) Scan(from, to int64, visit func(batch.Batch) error) error {
	for _, s := range l.From(from) {
		if max(s.Base(), from) >= to {
			break
		}
		for b, err := range s.Batches(from) {
			if err != nil || b.BaseOffset() >= to {
				return err
			}
			if err := visit(b); err != nil {
				return err
			}
		}
	}
	return nil
}

// GapsBelow returns the note that fits the segments.
func (l List) GapsBelow(cleanedTo int64) layout.GapNote {
	note := layout.GapNote{CleanedTo: cleanedTo}
	for i, next := range l[1:] {
		note.Add(l[i].End(), next.Base())
	}
	return note
}

// OlderThan reports whether a segment's records are above an age, by their timestamps and by their arrival.
func OlderThan(s *segment.Segment, age time.Duration, now time.Time) (bool, error) {
	if ms := s.Newest().TimestampMs; ms >= 0 && now.UnixMilli()-ms <= age.Milliseconds() {
		return false, nil
	}
	arrived, err := s.ModTime()
	return err == nil && now.Sub(arrived) > age, err
}

// ErrMissing is the damage of a log that lacks records which it had on disk.
var ErrMissing = errors.New("synced records are missing")

// IsDamage reports whether err blames the contents of a file, and not the disk.
func IsDamage(err error) bool {
	_, damaged := errors.AsType[*segment.DamageError](err)
	return damaged || errors.Is(err, index.ErrCorrupt) || errors.Is(err, ErrMissing)
}

// IsUnreadable reports whether err is a failure to read one segment's batches, and not for want of descriptors.
func IsUnreadable(err error) bool {
	_, failed := errors.AsType[*segment.ReadError](err)
	return failed && !vfs.IsExhausted(err)
}
