package repair

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/engine/internal/salvage"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// survey reads one partition once, from its first batch to its last. The side
// files are held against the log as it will be after repair: mended batches and
// stand-ins for lost ones are checked like any other.
type survey struct {
	plan
	*partition        // nil if it could not be listed
	only       string // the one file of interest, or ""
	files      []segmentFile
	meter      *meter

	batches, bytes int64
	end            int64 // the offset after the last batch so far
	epoch          int32
	hasProducers   bool
	txns           txnCheck
	epochs         epochCheck
	gaps           layout.GapNote
}

func (t *target) newSurvey(path string, m *meter) *survey {
	s := &survey{only: t.file, meter: m, epoch: none}
	s.txns = txnCheck{unresolved: map[int64]*doubt{}}
	s.partition, s.err = t.open(path)
	if s.err == nil {
		switch kindOf(t.file) {
		case logFile, offsetIndexFile, timeIndexFile:
			var f segmentFile
			f, s.err = s.segmentOf(t.file)
			s.files = []segmentFile{f}
		case snapshotFile, metadataFile:
		default: // Aborts and epochs depend on the segments before theirs.
			s.files = s.segments
		}
	}
	if s.err != nil {
		s.files = nil
		s.damage(Finding{File: path, Problem: "it cannot be read: " + s.err.Error()})
	}
	for _, f := range s.files {
		m.total += f.size
	}
	return s
}

func (s *survey) run(ctx context.Context) {
	if s.err != nil {
		return
	}
	s.err = s.check(ctx)
	if s.err != nil && ctx.Err() == nil {
		s.damage(Finding{File: s.path, Problem: "it cannot be read: " + s.err.Error()})
	} else if s.only != "" {
		s.findings = slices.DeleteFunc(s.findings, func(f Finding) bool { return f.File != s.only })
	}
	s.txns, s.epochs = txnCheck{}, epochCheck{} // Thousands of surveys may be waiting to be reported.
}

func (s *survey) mend(opts Options) {
	if s.err == nil && len(s.steps) > 0 {
		s.err = s.changeable()
	}
	if opts.DryRun {
		return
	}
	if s.err == nil && slices.ContainsFunc(s.findings, func(f Finding) bool { return f.Lost }) {
		if opts.RefuseLoss {
			s.err = fmt.Errorf("%s: %w", s.path, ErrWouldLose)
		}
		s.steps = slices.Insert(s.steps, 0, s.markIncomplete)
	}
	s.carryOut()
}

// markIncomplete comes before any cut, after which the log looks whole.
func (p *partition) markIncomplete() error {
	return vfs.ReplaceFile(p.fs, filepath.Join(p.path, logdir.IncompleteFile), nil)
}

func (s *survey) check(ctx context.Context) error {
	if len(s.leftovers) > 0 {
		s.then(func() error { return s.remove(s.leftovers...) })
	}
	for _, path := range s.cuts {
		s.note(path, "holds bytes that were cut from the log earlier; delete it once it is no longer wanted")
	}
	if s.swapping {
		s.note(s.path, "a compaction was interrupted, and its %s files were not checked", logdir.SwapStage)
	}
	s.checkHead()
	s.gaps.CleanedTo = s.evidence().CleanedTo
	for i, f := range s.files {
		if f.size == 0 && f.base < s.end {
			s.damage(Finding{File: f.path, Problem: "an empty segment starts inside the one before it", Remedy: "remove it"})
			s.then(func() error { return s.removeSegment(f) })
			continue
		}
		if err := s.checkSegment(ctx, f, s.files[i+1:]); err != nil {
			return err
		}
	}
	s.txns.report(&s.plan, s.path)
	s.checkGapNote()
	s.checkCheckpoints()
	for _, check := range []func() error{s.checkEpochs, s.checkSnapshots, s.checkMetadata} {
		if err := check(); err != nil {
			return err
		}
	}
	if len(s.listing.Orphans) > 0 && !s.swapping {
		s.then(s.removeOrphans)
	}
	return nil
}

func (s *survey) removeOrphans() error {
	var paths []string
	for _, f := range s.listing.Orphans {
		// A log without segments may just have been given one of this name.
		if _, err := s.fs.Stat(s.pathOf(f.Offset, segment.LogSuffix)); err != nil {
			paths = append(paths, s.pathOf(f.Offset, f.Suffix))
		}
	}
	return s.remove(paths...)
}

// segmentSurvey is the part of a survey that starts anew with each segment.
type segmentSurvey struct {
	*survey
	file      segmentFile
	active    bool // its side files may lag behind it, or be padded
	indexes   []salvage.IndexCheck
	cut       *salvage.Piece // damage that has not yet ended
	edits     []edit
	compacted bool // compaction has been here, so gaps prove nothing
}

func (s *survey) checkSegment(ctx context.Context, f segmentFile, later []segmentFile) error {
	g := &segmentSurvey{survey: s, file: f, active: !s.clean && (f.loose || f.last)}
	if f.path != s.files[0].path {
		s.gaps.Add(s.end, f.base)
	}
	s.end = max(s.end, f.base)
	if !f.loose {
		g.indexes = salvage.CheckIndexes(s.fs, f.known())
		for _, x := range g.indexes {
			defer x.Close()
		}
		if err := s.txns.open(s.partition, f); err != nil {
			return err
		}
	}
	if err := readMetered(ctx, s.fs, f, s.epoch, s.meter, g.take); err != nil {
		return err
	}
	s.bytes += f.size
	if err := g.checkEnd(later); err != nil || f.loose {
		return err
	}
	return g.conclude()
}

func (g *segmentSurvey) take(p *salvage.Piece) error {
	b := p.Batch
	switch {
	case b == nil && g.cut == nil:
		g.cut = new(*p)
		return nil
	case b == nil:
		g.cut.Size += p.Size
		return nil
	case g.cut != nil:
		if err := g.endCut(max(salvage.FirstOffset(b), g.end)); err != nil {
			return err
		}
	}
	if p.Fault != nil {
		g.damage(Finding{
			File: g.file.path, Position: new(p.Position), Offsets: &Span{First: b.BaseOffset(), Last: b.LastOffset()},
			Problem: p.Fault.Error(), Remedy: "put the header right; no record is lost",
		})
		const uncovered = batch.MagicPosition + 1
		g.edits = append(g.edits, edit{position: p.Position, size: uncovered, with: slices.Clone(b[:uncovered])})
	}
	g.compacted = g.compacted || layout.ShowCompaction(b, g.end)
	for _, x := range g.indexes {
		x.See(p.Position, b)
	}
	g.batches++
	g.see(b)
	return nil
}

// see takes in a batch of the log as it will be.
func (s *survey) see(b batch.Batch) {
	s.end, s.epoch = b.LastOffset()+1, b.LeaderEpoch()
	if layout.IsStandIn(b) {
		s.txns.LastLoss = b.LastOffset()
		return
	}
	s.hasProducers = s.hasProducers || b.ProducerID() > batch.NoProducerID
	s.epochs.see(b)
	if b.IsTransactional() {
		s.txns.see(b)
	}
}

// conclude reports on the segment's indexes and plans its repair.
func (g *segmentSurvey) conclude() error {
	stale := len(g.edits) > 0
	for _, x := range g.indexes {
		fault, err := x.Finish(g.active)
		if err != nil {
			return err
		}
		// Indexes cannot be judged by a damaged log, unless they are what was asked about.
		if fault != nil && (len(g.edits) == 0 || g.only == fault.Path) {
			stale = true
			g.damage(toRebuild(fault))
		}
	}
	p, f, edits := g.partition, g.file, g.edits // The steps must not keep g, with its buffers, alive.
	if len(edits) > 0 {
		g.then(func() error { return p.applyEdits(f, edits) })
	}
	// With only this segment read, transactions that began before it are unknown.
	if aborts, fault := g.txns.Finish(g.active); fault != nil && len(g.files) == len(g.segments) {
		if len(edits) == 0 || g.only == fault.Path {
			g.damage(toRebuild(fault))
		}
		g.then(func() error { return p.writeAborts(f, aborts) })
	}
	if stale {
		g.then(func() error { return p.rebuildIndexes(f) })
	}
	return nil
}

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprint(n, " ", noun, "s")
}
