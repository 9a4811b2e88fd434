package repair

import (
	"errors"

	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// indexInterval is Kafka's default. A topic's own setting is not on the disk, and any works.
const indexInterval = 4096

// rebuildIndexes replaces a segment's offset and time indexes. It leaves the
// index of aborts alone, which knows things that a damaged log no longer does.
func (p *partition) rebuildIndexes(f segmentFile) error {
	info, err := p.fs.Stat(f.path)
	if err != nil {
		return err
	}
	f.size = info.Size
	cache := vfs.NewCache(p.fs, 2, 0)
	paths := []string{f.sibling(segment.TimeIndexSuffix), f.sibling(segment.OffsetIndexSuffix)}
	times, offsets := index.NewTimes(cache, paths[0]+workSuffix, f.base), index.NewOffsets(cache, paths[1]+workSuffix, f.base)
	defer times.Close()
	defer offsets.Close()
	if err := errors.Join(times.Create(), offsets.Create()); err != nil {
		return err
	}
	newest, indexedAt := index.TimeEntry{TimestampMs: batch.NoTimestamp}, int64(0)
	err = read(p.fs, f, none, func(piece *piece) error {
		b := piece.batch
		if b == nil || b.LastOffset()-f.base > segment.MaxSpan || piece.position > segment.MaxSpan {
			return nil
		}
		if b.MaxTimestamp() > newest.TimestampMs && b.Count() != 0 {
			newest = index.TimeEntry{TimestampMs: b.MaxTimestamp(), Offset: b.LastOffset()}
		}
		if piece.position-indexedAt > indexInterval {
			offsets.Add(index.OffsetEntry{Offset: b.LastOffset(), Position: piece.position})
			times.Add(newest)
			indexedAt = piece.position
		}
		if offsets.Due() {
			return errors.Join(offsets.Write(), times.Write())
		}
		return nil
	})
	times.Add(newest)
	if err = errors.Join(err, times.Seal(), offsets.Seal()); err != nil {
		return err
	}
	return p.publish(paths...)
}
