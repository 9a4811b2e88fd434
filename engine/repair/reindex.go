package repair

import (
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
	scan := func(add func(int64, batch.Batch) error) error { return readBatches(p.fs, f, add) }
	err = segment.BuildIndexes(vfs.NewCache(p.fs, 2, 0), p.path, f.base, workSuffix, indexInterval, scan)
	if err != nil {
		return err
	}
	return p.publish(f.sibling(segment.TimeIndexSuffix), f.sibling(segment.OffsetIndexSuffix))
}
