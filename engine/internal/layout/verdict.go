package layout

import (
	"slices"

	"github.com/millrace-broker/millrace/internal/logdir"
)

// ConfirmEnd reports whether the files of a clean stop agree that the log ends at end, whatever its
// recovery point says. Checkpoints have no checksum, and one wrong digit must not cost a log.
// A high watermark of 0 or less is one that is not known.
func (f *Files) ConfirmEnd(end, highWatermark int64) bool {
	snapshots := f.Offsets(logdir.SnapshotSuffix)
	return len(snapshots) > 0 && slices.Max(snapshots) == end &&
		0 < highWatermark && highWatermark <= end &&
		len(f.Orphans) == 0 && len(f.Offsets(logdir.RecoverSuffix)) == 0
}

// HasOrphanWithin reports whether an index shows that a segment began at an offset in [from, to).
func (f *Files) HasOrphanWithin(from, to int64) bool {
	return slices.ContainsFunc(f.Orphans, func(o File) bool { return from <= o.Offset && o.Offset < to })
}
