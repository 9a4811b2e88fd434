package repair

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/engine/internal/salvage"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

const (
	// workSuffix marks a file that a repair is still writing. Brokers ignore it.
	workSuffix = ".repair"
	// malformedSuffix marks the copy of a side file that had to be replaced.
	malformedSuffix = ".malformed"
)

// segmentFile is a file of batches, with what its surroundings say of it.
type segmentFile struct {
	path  string
	size  int64
	base  int64
	limit int64 // its offsets lie below this
	end   int64 // where it ends unless compaction has left a gap, or none
	last  bool  // the log's newest segment
	loose bool  // not one of a log's segments, so it has no indexes
}

func (f segmentFile) known() salvage.File {
	return salvage.File{Path: f.path, Size: f.size, Base: f.base, Limit: f.limit, End: f.end}
}

func (f segmentFile) sibling(suffix string) string { return f.known().Sibling(suffix) }

// partition is the listing of one partition's directory.
type partition struct {
	fs           vfs.FS
	path         string
	dir          *logDir
	name         engine.Partition
	checkpointed bool
	// clean means that no recovery is due, so a broker will trust every file.
	clean bool
	// wrongStart means that its entry in the checkpoint of starts is overruled, as a broker would have it.
	wrongStart bool

	listing   layout.Files
	segments  []segmentFile
	snapshots []int64
	cuts      []string
	leftovers []string // of an interrupted repair, and the resume point, which a change would outdate
	swapping  bool     // a compaction was interrupted while replacing segments
}

func (t *target) open(path string) (*partition, error) {
	files, err := layout.List(t.fs, path)
	if err != nil {
		return nil, err
	}
	p := &partition{fs: t.fs, path: path, dir: t.dir, listing: files, clean: t.dir.clean}
	p.name, p.checkpointed = partitionName(path)
	p.checkpointed = p.checkpointed && t.dir.path != ""
	p.clean = p.clean && p.name.String() != kraftLog // Kafka recovers that one at every start.
	if err := p.classify(); err != nil {
		return nil, err
	}
	limit, end := int64(noLimit), int64(none)
	if p.clean {
		end = p.checkpoint(logdir.RecoveryPointCheckpoint)
	}
	for i, f := range slices.Backward(p.segments) {
		p.segments[i].limit, p.segments[i].end = limit, end
		p.segments[i].last = i == len(p.segments)-1
		end = f.base
		if f.size > 0 { // A stray empty file must not cast doubt on real batches.
			limit = f.base
		}
	}
	return p, p.judgeStart()
}

// judgeStart comes before all else, as nothing that is missing below the start counts as lost.
func (p *partition) judgeStart() error {
	stop := p.cleanStop()
	if !p.clean || p.swapping || len(p.segments) == 0 || !stop.DoubtsStart() {
		return nil
	}
	last := p.segments[len(p.segments)-1]
	end := last.base
	err := readBatches(p.fs, last, func(_ int64, b batch.Batch) error {
		end = b.LastOffset() + 1
		return nil
	})
	p.wrongStart = stop.OverrulesStart(end)
	return err
}

func (p *partition) classify() error {
	p.listing.Orphans = slices.DeleteFunc(p.listing.Orphans, func(f layout.File) bool { return f.Offset > noLimit })
	for suffix := range p.listing.Suffixes() {
		for _, offset := range p.listing.Offsets(suffix) {
			switch path := p.pathOf(offset, suffix); {
			case offset > noLimit:
			case suffix == segment.LogSuffix:
				info, err := p.fs.Stat(path)
				if err != nil {
					return err
				}
				p.segments = append(p.segments, segmentFile{path: path, size: info.Size, base: offset})
			case suffix == logdir.SnapshotSuffix:
				p.snapshots = append(p.snapshots, offset)
			case suffix == logdir.RecoverSuffix:
				p.clean = false
			case strings.HasSuffix(suffix, logdir.CutSuffix):
				p.cuts = append(p.cuts, path)
			case strings.HasSuffix(suffix, workSuffix), suffix == logdir.ResumeSuffix:
				p.leftovers = append(p.leftovers, path)
			case strings.HasSuffix(suffix, logdir.SwapStage):
				p.swapping = true
			}
		}
	}
	slices.Sort(p.cuts)
	return nil
}

// checkpoint returns the partition's entry in one of the directory's checkpoints, or none.
func (p *partition) checkpoint(name string) int64 {
	if !p.checkpointed {
		return none
	}
	return p.dir.offset(name, p.name)
}

func (p *partition) setCheckpoint(name string, offset int64) error {
	return p.dir.setOffset(p.fs, name, p.name, offset)
}

func (p *partition) cleanStop() layout.CleanStop {
	return layout.CleanStop{
		Files:         &p.listing,
		Start:         p.checkpoint(logdir.LogStartCheckpoint),
		HighWatermark: p.checkpoint(logdir.HighWatermarkCheckpoint),
		RecoveryPoint: max(p.checkpoint(logdir.RecoveryPointCheckpoint), 0),
	}
}

func (p *partition) evidence() layout.Evidence {
	e := layout.Evidence{Files: &p.listing, CleanedTo: max(p.checkpoint(logdir.CleanerCheckpoint), 0)}
	if !p.wrongStart {
		e.Start = max(p.checkpoint(logdir.LogStartCheckpoint), 0)
	}
	return e
}

// start returns the lowest offset that a consumer may read.
func (p *partition) start() int64 {
	start := p.evidence().Start
	if len(p.segments) > 0 {
		return max(start, p.segments[0].base)
	}
	return start
}

// pathOf names the file of an offset as the listing does.
func (p *partition) pathOf(offset int64, suffix string) string {
	return filepath.Clean(segment.Path(p.path, offset, suffix))
}

// floor returns the index of the segment that would hold offset, or else of the first.
func (p *partition) floor(offset int64) int {
	above := slices.IndexFunc(p.segments, func(f segmentFile) bool { return f.base > offset })
	if above < 0 {
		above = len(p.segments)
	}
	return max(above-1, 0)
}

// segmentOf returns the file of batches that path is, or is an index of.
func (p *partition) segmentOf(path string) (segmentFile, error) {
	base, _, _ := segment.ParseName(filepath.Base(path))
	if kindOf(path) != logFile {
		path = p.pathOf(base, segment.LogSuffix)
	}
	if i := slices.IndexFunc(p.segments, func(f segmentFile) bool { return f.path == path }); i >= 0 {
		return p.segments[i], nil
	}
	info, err := p.fs.Stat(path)
	return segmentFile{path: path, size: info.Size, base: min(base, noLimit), limit: noLimit, end: none, loose: true}, err
}

// changeable returns why no tool may change the partition, if there is a reason.
func (p *partition) changeable() error {
	switch {
	case p.swapping:
		return fmt.Errorf("%s holds %s files of an interrupted compaction: start and stop the broker once, which completes it",
			p.path, logdir.SwapStage)
	case p.name.String() == kraftLog:
		return fmt.Errorf("%s is KRaft's metadata log, which must be fetched again from the controllers instead", p.path)
	}
	return nil
}

// remove durably erases files, in order.
func (p *partition) remove(paths ...string) error {
	for _, path := range paths {
		if err := vfs.RemoveIfPresent(p.fs, path); err != nil {
			return err
		}
	}
	return p.fs.SyncDir(p.path)
}

// removeSegment takes the batches last. A segment without its offset index is
// merely rebuilt, whereas an index without its segment is a sign of loss.
func (p *partition) removeSegment(f segmentFile) error {
	var paths []string
	for _, suffix := range layout.IndexSuffixes {
		paths = append(paths, f.sibling(suffix))
	}
	if err := p.remove(paths...); err != nil {
		return err
	}
	return p.remove(f.path)
}

func (p *partition) createSegment(base int64) error {
	created := segment.New(vfs.NewCache(p.fs, 1, 0), p.path, base, "")
	defer created.Close()
	if err := created.Create(); err != nil {
		return err
	}
	commit := vfs.Commit{FS: p.fs}
	created.SyncIn(&commit)
	commit.SyncDir(p.path)
	return commit.Run()
}
