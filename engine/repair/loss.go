package repair

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/epochs"
	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/engine/internal/salvage"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// checkEnd deals with damage at the end of a segment, and with offsets that are
// missing after it.
func (g *segmentSurvey) checkEnd(later []segmentFile) error {
	if g.cut != nil && g.file.last && g.dir.live && errors.Is(g.cut.Fault, salvage.ErrTorn) {
		g.cut = nil // It is being written.
	}
	due := g.file.end
	if g.file.last {
		due = g.syncedEnd()
	}
	if due < g.end || due-g.file.base > segment.MaxSpan || (g.swapping && !g.file.last) {
		due = g.end
	}
	if g.cut != nil {
		return g.endCut(due)
	}
	if due == g.end || due <= g.start() || (g.only != "" && len(g.files) == 1) {
		return nil
	}
	problem := fmt.Sprintf("the log ends here, though it was synced up to offset %d", due)
	if !g.file.last {
		if lost, err := g.isLoss(later[0]); !lost || err != nil {
			return err
		}
		problem = fmt.Sprintf("the next segment starts at offset %d: one is missing, or this one was cut short", due)
	}
	gone := Finding{File: g.file.path, Position: new(g.file.size), Offsets: &Span{First: g.end, Last: due - 1}, Lost: true, Problem: problem}
	g.lose(gone, edit{position: g.file.size}, due, true)
	return nil
}

// syncedEnd returns an offset that the log is known to have reached, or none.
func (g *segmentSurvey) syncedEnd() int64 {
	end := g.checkpoint(logdir.RecoveryPointCheckpoint)
	highWatermark := g.checkpoint(logdir.HighWatermarkCheckpoint)
	switch {
	case g.cut != nil:
		// A follower's truncation can leave these two too high, so alone they prove no loss.
		return slices.Max(append([]int64{end, highWatermark}, g.snapshots...))
	case g.dir.live || (g.clean && g.cleanStop().OverrulesRecoveryPoint(g.end)):
		return none // Everything but the recovery point says that the log ends here.
	}
	return end
}

// isLoss reports whether the gap before the next segment may have held records.
func (g *segmentSurvey) isLoss(next segmentFile) (bool, error) {
	gap := layout.Gap{Base: g.file.base, End: g.end, Next: next.base, Compacted: g.compacted}
	if g.evidence().Judge(gap) == layout.NoLoss {
		return false, nil
	}
	end := next.base
	err := read(g.fs, next, func(p *salvage.Piece) error {
		if p.Batch == nil || gap.Compacted {
			return errStop
		}
		gap.Compacted = layout.ShowCompaction(p.Batch, end)
		end = p.Batch.LastOffset() + 1
		return nil
	})
	return g.evidence().Judge(gap) != layout.NoLoss, err
}

// checkHead looks for signs that the oldest segments went missing, rather than expired.
func (s *survey) checkHead() {
	if len(s.segments) == 0 || s.swapping {
		return
	}
	var history epochs.History
	if s.checkpointed && !s.dir.live { // Otherwise the start that was recorded is not known.
		history, _ = s.readEpochs() // checkEpochs reports a bad file.
	}
	base, end := s.segments[0].base, s.segments[len(s.segments)-1].base
	if s.segments[0].size > 0 {
		end = max(end, base+1)
	}
	first := s.evidence().FirstExpected(base, end, history)
	if first >= base {
		return
	}
	s.damage(Finding{
		File: s.pathOf(first, segment.LogSuffix), Offsets: &Span{First: first, Last: base - 1}, Lost: true,
		Problem: missing, Remedy: "start the log after the lost offsets",
	})
	if s.checkpointed {
		s.then(func() error { return s.setCheckpoint(logdir.LogStartCheckpoint, base) })
	}
}

// checkGapNote finds a compacted segment that went missing with its indexes. Which gap it left is not known.
func (s *survey) checkGapNote() {
	lost := s.gaps.LostSince(layout.ReadGapNote(s.fs, s.path))
	if lost == 0 || !s.readWhole() || s.dir.live || s.swapping || s.start() > s.end {
		return
	}
	s.damage(Finding{
		File:    s.path,
		Problem: plural(lost, "offset") + " went missing from between its compacted segments",
		Remedy:  "mark the partition incomplete",
	})
	s.then(s.markIncomplete, func() error {
		s.gaps.Write(s.fs, s.path)
		return nil
	})
}

// endCut reports the damage that has gathered, given the offset at which the log goes on.
func (g *segmentSurvey) endCut(resume int64) error {
	cut := g.cut
	g.cut = nil
	var content cutContent
	if err := g.copyFrom(g.file, &content, cut.Position, cut.Size); err != nil {
		return err
	}
	found := Finding{File: g.file.path, Position: &cut.Position, Problem: problemOf(cut)}
	first, name := batch.Batch(content.header[:]), "bytes"
	switch {
	case resume > g.end:
		found.Offsets, found.Lost = &Span{First: g.end, Last: resume - 1}, true
	case cut.Position+cut.Size == g.file.size && first.Plausible() && first.BaseOffset() == g.end && g.file.limit == noLimit:
		found.Offsets, found.Lost = &Span{First: g.end, Last: first.LastOffset()}, true // never synced, but for all we know acknowledged
	}
	if found.Lost {
		name = fmt.Sprintf("offsets-%d-%d", found.Offsets.First, found.Offsets.Last)
	}
	if !content.nonZero {
		found.Problem = plural(cut.Size, "zero byte") + " in place of a batch"
	} else {
		// The checksum gives the same bytes the same name in a rerun, and other bytes another.
		found.SavedAs = g.pathOf(g.file.base, fmt.Sprintf(".%s.%08x%s", name, content.crc, logdir.CutSuffix))
	}
	oneDataBatch := first.Plausible() && int64(first.Size()) == cut.Size && !first.IsControl() && cut.Size != markerSize
	g.lose(found, edit{position: cut.Position, size: cut.Size, saveAs: found.SavedAs}, resume, !oneDataBatch)
	return nil
}

// lose plans an edit that stands in for the offsets up to resume.
func (g *segmentSurvey) lose(found Finding, e edit, resume int64, mayHoldMarkers bool) {
	const standIn = "put an empty batch in place of the lost offsets"
	switch fillable := resume > g.end && resume-g.end <= segment.MaxSpan; {
	case fillable && e.size == 0:
		found.Remedy = standIn
	case fillable:
		found.Remedy = "cut these bytes and " + standIn
	case found.Lost && resume == g.end:
		found.Remedy = "cut these bytes; they were not known to be synced, so their offsets will be used again"
	default:
		found.Remedy = "cut these bytes"
	}
	g.damage(found)

	add := func(b batch.Batch) {
		e.with = append(e.with, b...)
		g.see(b)
	}
	skipTo := func(offset int64) {
		if count := offset - g.end; count > 0 && count <= segment.MaxSpan {
			add(batch.NewEmpty(g.end, int32(count), g.epoch))
		}
	}
	for _, marker := range g.txns.lostAborts(g.end, resume) {
		skipTo(marker.BaseOffset())
		marker.SetLeaderEpoch(g.epoch)
		g.findings = append(g.findings, Finding{
			File: g.file.path, Offsets: &Span{First: g.end, Last: g.end}, Remedy: "write it anew from the index of aborted transactions",
			Problem: fmt.Sprintf("the abort marker of producer %d was lost", marker.ProducerID()),
		})
		add(marker)
	}
	skipTo(resume)
	if found.Lost && mayHoldMarkers {
		g.txns.doubtOpen(*found.Offsets)
	}
	g.edits = append(g.edits, e)
}

// cutContent describes the damaged bytes that are written to it.
type cutContent struct {
	header  segment.Header
	filled  int // of header
	crc     uint32
	nonZero bool
}

func (c *cutContent) Write(data []byte) (int, error) {
	c.filled += copy(c.header[c.filled:], data)
	c.crc = crc32.Update(c.crc, crc32.IEEETable, data)
	c.nonZero = c.nonZero || !vfs.AllZeros(data)
	return len(data), nil
}
