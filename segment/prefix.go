package segment

import (
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Prefix is how far a segment's files reached at one moment. Appends leave that part of them as it is.
// It is stored as it stands, so its fields and their order are part of a format.
type Prefix struct {
	Base, End int64
	Size      int64
	LastBatch int64 // A position.
	Newest    index.TimeEntry

	OffsetEntries, TimeEntries, AbortEntries uint32
	// Digest covers the last batch's header and the last entry of each index.
	Digest uint32
}

// WritePrefix writes out the indexes of a segment that is not empty, and describes its files. It syncs nothing.
func (s *Segment) WritePrefix() (p Prefix, err error) {
	if err := errors.Join(s.offsets.Write(), s.times.Write(), s.aborts.Write()); err != nil {
		return p, err
	}
	p = Prefix{
		Base: s.base, End: s.end, Size: s.size, LastBatch: s.lastBatch, Newest: s.newest,
		OffsetEntries: uint32(s.offsets.Len()), TimeEntries: uint32(s.times.Len()), AbortEntries: uint32(s.aborts.Len()),
	}
	p.Digest, _, err = s.digest(p)
	return p, err
}

// LoadPrefix adopts a part of the files that is believed whole, after a look at its end in each, and changes nothing.
// It returns the last batch's leader epoch. Resume comes next, or Rebuild after an error as of Load.
func (s *Segment) LoadPrefix(p Prefix) (leaderEpoch int32, err error) {
	info, err := s.cache.Stat(s.Path())
	if err != nil {
		return 0, err
	}
	if p.LastBatch < 0 || p.LastBatch >= p.Size || p.Size > info.Size {
		return 0, &DamageError{Path: s.Path(), Position: info.Size, Cause: batch.ErrPartial}
	}
	last, err := s.offsets.LoadFirst(int(p.OffsetEntries))
	if err != nil {
		return 0, err
	}
	if err := s.times.LoadFirst(int(p.TimeEntries)); err != nil {
		return 0, err
	}
	if err := s.aborts.LoadFirst(int(p.AbortEntries), p.End); err != nil {
		return 0, err
	}
	digest, leaderEpoch, err := s.digest(p)
	if err != nil {
		return 0, err
	}
	if digest != p.Digest {
		return 0, fmt.Errorf("%w of %s: it or the batches have changed below offset %d", index.ErrCorrupt, s.Path(), p.End)
	}
	s.hasAborts.Store(p.AbortEntries > 0)
	s.indexedAt = last.Position
	s.setExtent(extent{size: p.Size, end: p.End, lastBatch: p.LastBatch, newest: p.Newest})
	return leaderEpoch, nil
}

// digest needs indexes that end where p does. It also returns the last batch's leader epoch.
func (s *Segment) digest(p Prefix) (digest uint32, leaderEpoch int32, err error) {
	var data []byte
	err = s.walk(p.Size, func(w *walker) error {
		b, err := w.header(p.LastBatch)
		if err != nil {
			return err
		}
		if b.LastOffset()+1 != p.End || p.LastBatch+int64(b.Size()) != p.Size {
			return &DamageError{Path: s.Path(), Position: p.LastBatch, Cause: errors.New("another batch was written there")}
		}
		data, leaderEpoch = append(data, b...), b.LeaderEpoch()
		return nil
	})
	if err != nil {
		return 0, 0, err
	}
	for _, lastEntry := range []func() ([]byte, error){s.offsets.LastWritten, s.times.LastWritten, s.aborts.LastWritten} {
		entry, err := lastEntry()
		if err != nil {
			return 0, 0, err
		}
		data = append(data, entry...)
	}
	return crc32.ChecksumIEEE(data), leaderEpoch, nil
}
