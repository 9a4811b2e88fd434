package engine

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/engine/internal/suffixes"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// partitionFiles lists the files in a partition's directory that are named by an offset.
type partitionFiles struct {
	fs       vfs.FS
	dir      string
	bySuffix map[string][]int64 // Rising.
	// pinned means that orders to recover must outlive this start.
	pinned bool
	// incomplete is set if the directory has logdir.IncompleteFile.
	incomplete bool
	orphans    []int64 // The offsets of the indexes that had no segment.
}

func (p *partitionFiles) offsets(suffix string) []int64 { return p.bySuffix[suffix] }

func (p *partitionFiles) has(offset int64, suffix string) bool {
	_, found := slices.BinarySearch(p.bySuffix[suffix], offset)
	return found
}

func (p *partitionFiles) add(offset int64, suffix string) {
	if i, found := slices.BinarySearch(p.bySuffix[suffix], offset); !found {
		p.bySuffix[suffix] = slices.Insert(p.bySuffix[suffix], i, offset)
	}
}

// remove erases the files with a suffix whose offsets doomed selects.
func (p *partitionFiles) remove(suffix string, doomed func(offset int64) bool) (err error) {
	if len(p.bySuffix[suffix]) > 0 {
		p.bySuffix[suffix] = slices.DeleteFunc(p.bySuffix[suffix], func(offset int64) bool {
			if !doomed(offset) {
				return false
			}
			err = errors.Join(err, p.fs.Remove(segment.Path(p.dir, offset, suffix)))
			return true
		})
	}
	return err
}

// removeSegments erases the files of the segments at a stage whose bases doomed selects, and syncs that.
func (p *partitionFiles) removeSegments(stage string, doomed func(base int64) bool) error {
	for _, suffix := range suffixes.All {
		if err := p.remove(suffix+stage, doomed); err != nil {
			return err
		}
	}
	return p.fs.SyncDir(p.dir)
}

// lowest returns the lowest offset among the segment files at a stage.
func (p *partitionFiles) lowest(stage string) (offset int64, found bool) {
	for _, suffix := range suffixes.All {
		if offsets := p.bySuffix[suffix+stage]; len(offsets) > 0 && (!found || offsets[0] < offset) {
			offset, found = offsets[0], true
		}
	}
	return offset, found
}

// tidy lists a partition's directory, after undoing or completing whatever a
// crash interrupted. Names that it does not know are left alone.
func (r *logLoad) tidy() (*partitionFiles, error) {
	p := &partitionFiles{fs: r.dir.fs, dir: r.path, bySuffix: map[string][]int64{}}
	entries, err := p.fs.ReadDir(p.dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		offset, suffix, ok := segment.ParseName(entry.Name)
		switch {
		case entry.Name == logdir.IncompleteFile:
			p.incomplete = true
		case !ok || entry.IsDir:
		case strings.HasSuffix(suffix, logdir.DeletedStage), suffix == logdir.SnapshotSuffix+vfs.TempSuffix:
			if err := p.fs.Remove(filepath.Join(p.dir, entry.Name)); err != nil {
				return nil, err
			}
		default:
			p.add(offset, suffix)
		}
	}
	if err := p.undoCleaning(); err != nil {
		return nil, err
	}
	if _, found := p.lowest(logdir.SwapStage); found {
		r.logger().Info("completing an interrupted compaction")
		if err := r.completeSwaps(p); err != nil {
			return nil, err
		}
	}
	isOrphan := func(base int64) bool { return !p.has(base, segment.LogSuffix) }
	for _, suffix := range suffixes.Indexes {
		for _, base := range p.offsets(suffix) {
			if isOrphan(base) {
				p.orphans = append(p.orphans, base)
			}
		}
		err = errors.Join(err, p.remove(suffix, isOrphan))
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
	return p.removeSegments(logdir.CleanedStage, func(int64) bool { return true })
}

// completeSwaps puts finished output in the place of the segments that it covers.
func (r *logLoad) completeSwaps(p *partitionFiles) error {
	// A killed process may have left the output's name in the kernel's cache only.
	if err := p.fs.SyncDir(p.dir); err != nil {
		return err
	}
	for _, base := range p.offsets(segment.LogSuffix + logdir.SwapStage) {
		swap := segment.New(r.dir.fs, r.path, base, logdir.SwapStage)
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
	for _, suffix := range suffixes.All {
		for _, base := range p.offsets(suffix + logdir.SwapStage) {
			to := segment.Path(p.dir, base, suffix)
			if err := p.fs.Rename(to+logdir.SwapStage, to); err != nil {
				return err
			}
			p.add(base, suffix)
		}
		if err := p.fs.SyncDir(p.dir); err != nil {
			return err
		}
	}
	return nil
}
