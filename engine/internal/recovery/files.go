package recovery

import (
	"errors"
	"strings"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// partitionFiles is the listing of a partition's directory, which it keeps true as it removes files.
type partitionFiles struct {
	layout.Files
	fs  vfs.FS
	dir string
	// keepMarks means that the .recover files must outlive this start.
	keepMarks bool
}

// remove erases the files with a suffix whose offsets doomed selects.
func (p *partitionFiles) remove(suffix string, doomed func(offset int64) bool) (err error) {
	p.Drop(suffix, func(offset int64) bool {
		if !doomed(offset) {
			return false
		}
		err = errors.Join(err, p.fs.Remove(segment.Path(p.dir, offset, suffix)))
		return true
	})
	return err
}

func anyOffset(int64) bool { return true }

// removeSegments erases the files of the segments at a stage whose bases doomed selects, and syncs that.
func (p *partitionFiles) removeSegments(stage string, doomed func(base int64) bool) error {
	for _, suffix := range layout.SegmentSuffixes {
		if err := p.remove(suffix+stage, doomed); err != nil {
			return err
		}
	}
	return p.fs.SyncDir(p.dir)
}

// lowest returns the lowest offset among the segment files at a stage.
func (p *partitionFiles) lowest(stage string) (offset int64, found bool) {
	for _, suffix := range layout.SegmentSuffixes {
		if offsets := p.Offsets(suffix + stage); len(offsets) > 0 && (!found || offsets[0] < offset) {
			offset, found = offsets[0], true
		}
	}
	return offset, found
}

// tidy lists a partition's directory, after undoing or completing whatever a
// crash interrupted. Names that it does not know are left alone.
func (r *loader) tidy() (*partitionFiles, error) {
	files, err := layout.List(r.Segments.FS, r.Segments.Dir())
	if err != nil {
		return nil, err
	}
	p := &partitionFiles{Files: files, fs: r.Segments.FS, dir: r.Segments.Dir()}
	for suffix := range p.Suffixes() {
		deleted := strings.HasSuffix(suffix, logdir.DeletedStage) && suffix != logdir.ResumeSuffix
		if deleted || suffix == logdir.SnapshotSuffix+vfs.TempSuffix || suffix == logdir.JournalRepairTokenSuffix {
			if err := p.remove(suffix, anyOffset); err != nil {
				return nil, err
			}
		}
	}
	if err := p.undoCleaning(); err != nil {
		return nil, err
	}
	if _, found := p.lowest(logdir.SwapStage); found {
		r.Logger.Info("completing an interrupted compaction")
		if err := r.completeSwaps(p); err != nil {
			return nil, err
		}
	}
	for _, suffix := range layout.IndexSuffixes {
		err = errors.Join(err, p.remove(suffix, func(base int64) bool { return !p.Has(base, segment.LogSuffix) }))
	}
	return p, err
}

// undoCleaning erases compaction's output if any of it was still being written or renamed.
func (p *partitionFiles) undoCleaning() error {
	lowest, found := p.lowest(logdir.CleanedStage)
	if !found {
		return nil
	}
	// The swap files go first: without the cleaned ones they would look complete.
	if err := p.removeSegments(logdir.SwapStage, func(base int64) bool { return base >= lowest }); err != nil {
		return err
	}
	return p.removeSegments(logdir.CleanedStage, anyOffset)
}

// completeSwaps puts finished output in the place of the segments that it covers.
func (r *loader) completeSwaps(p *partitionFiles) error {
	// A killed process may have left the output's name in the kernel's cache only.
	if err := p.fs.SyncDir(p.dir); err != nil {
		return err
	}
	for _, base := range p.Offsets(segment.LogSuffix + logdir.SwapStage) {
		swap := r.Segments.Segment(base, logdir.SwapStage)
		end, err := swap.ScanEnd()
		swap.Close()
		if err != nil {
			return err
		}
		if err := p.removeSegments("", func(old int64) bool { return old == base || base < old && old < end }); err != nil {
			return err
		}
	}
	// The batches take their name first, since a .log.swap condemns the indexes that already have theirs.
	for _, suffix := range layout.SegmentSuffixes {
		for _, base := range p.Offsets(suffix + logdir.SwapStage) {
			to := segment.Path(p.dir, base, suffix)
			if err := p.fs.Rename(to+logdir.SwapStage, to); err != nil {
				return err
			}
			p.Add(base, suffix)
		}
		if err := p.fs.SyncDir(p.dir); err != nil {
			return err
		}
	}
	return nil
}
