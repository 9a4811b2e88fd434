package segment

import (
	"errors"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// BuildIndexes writes the offset and time indexes of a segment, under names that end in stage, as appending
// its batches would have. It reads nothing itself: scan shows it each batch, in order, with its position.
func BuildIndexes(cache *vfs.Cache, dir string, base int64, stage string, interval int64,
	scan func(add func(int64, batch.Batch) error) error,
) error {
	s := New(cache, dir, base, stage)
	defer s.Close()
	if err := errors.Join(s.offsets.Create(), s.times.Create()); err != nil {
		return err
	}
	err := scan(func(position int64, b batch.Batch) error {
		s.size = position
		s.track(&s.extent, b, interval)
		return s.writeDueIndexes()
	})
	return errors.Join(err, s.sealSparseIndexes())
}
