package repair

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// checkEnd deals with damage at the end of a segment, and with offsets that are
// missing after it.
func (g *segmentSurvey) checkEnd(later []segmentFile) error {
	isLast := !g.file.loose && g.file.path == g.segments[len(g.segments)-1].path
	if g.cut != nil && isLast && g.dir.live && errors.Is(g.cut.fault, errTorn) {
		g.cut = nil // It is being written.
	}
	due := g.file.end
	if isLast {
		due = g.syncedEnd()
	}
	if due < g.end || due-g.file.base > segment.MaxSpan || (g.swapping && !isLast) {
		due = g.end
	}
	if g.cut != nil {
		return g.endCut(due)
	}
	if due == g.end || due <= g.start() || (g.only != "" && len(g.files) == 1) {
		return nil
	}
	gone := Finding{File: g.file.path, Position: new(g.file.size), Offsets: &Span{g.end, due - 1}, Lost: true}
	hasOrphan := g.listing.HasOrphanWithin(g.end, due)
	if isLast {
		gone.Problem = fmt.Sprintf("the log ends here, though it was synced up to offset %d", due)
	} else if gone.Problem = fmt.Sprintf("the next segment starts at offset %d: one is missing, or this one was cut short", due); !hasOrphan {
		if compacted, err := g.mayBeCompacted(due, later[0]); compacted || err != nil {
			return err
		}
	}
	g.lose(gone, edit{position: g.file.size}, due, true)
	return nil
}

// syncedEnd returns an offset that the log is known to have reached, or none.
func (g *segmentSurvey) syncedEnd() int64 {
	end, snapshot := g.checkpoint(logdir.RecoveryPointCheckpoint), int64(none)
	if len(g.snapshots) > 0 {
		snapshot = g.snapshots[len(g.snapshots)-1].offset
	}
	switch {
	case g.cut != nil:
		// A follower's truncation can leave these two too high, so alone they prove no loss.
		return max(end, snapshot, g.checkpoint(logdir.HighWatermarkCheckpoint))
	case g.dir.live || (g.clean && g.listing.ConfirmEnd(g.end, g.checkpoint(logdir.HighWatermarkCheckpoint))):
		return none // Everything but the recovery point says that the log ends here.
	}
	return end
}

// mayBeCompacted reports whether compaction can explain a gap before the next
// segment. A follower copies its leader's gaps before it has cleaned anything
// itself, so the batches on either side have a say too.
func (g *segmentSurvey) mayBeCompacted(gapEnd int64, next segmentFile) (bool, error) {
	if g.thinned || g.file.size == 0 || gapEnd <= g.checkpoint(logdir.CleanerCheckpoint) {
		return true, nil
	}
	end, thinned := next.base, false
	err := read(g.fs, next, none, func(p *piece) error {
		if p.batch == nil {
			return errStop
		}
		if thinned = layout.ShowCompaction(p.batch, end); thinned {
			return errStop
		}
		end = p.batch.LastOffset() + 1
		return nil
	})
	return thinned, err
}

// endCut reports the damage that has gathered, given the offset at which the log goes on.
func (g *segmentSurvey) endCut(resume int64) error {
	cut := g.cut
	g.cut = nil
	content, err := inspect(g.fs, g.file, cut)
	if err != nil {
		return err
	}
	found := Finding{File: g.file.path, Position: &cut.position, Problem: fmt.Sprintf("%v (%s)", cut.fault, plural(cut.size, "byte"))}
	first, name := batch.Batch(content.header[:]), "bytes"
	switch {
	case resume > g.end:
		found.Offsets, found.Lost = &Span{g.end, resume - 1}, true
	case cut.position+cut.size == g.file.size && first.Plausible() && first.BaseOffset() == g.end && g.file.limit == noLimit:
		found.Offsets, found.Lost = &Span{g.end, first.LastOffset()}, true // never synced, but for all we know acknowledged
	}
	if found.Lost {
		name = fmt.Sprintf("offsets-%d-%d", found.Offsets.First, found.Offsets.Last)
	}
	if content.zeros {
		found.Problem = plural(cut.size, "zero byte") + " in place of a batch"
	} else {
		// The checksum gives the same bytes the same name in a rerun, and other bytes another.
		found.SavedAs = g.pathOf(g.file.base, fmt.Sprintf(".%s.%08x%s", name, content.crc, logdir.CutSuffix))
	}
	oneDataBatch := first.Plausible() && int64(first.Size()) == cut.size && !first.IsControl() && cut.size != markerSize
	g.lose(found, edit{position: cut.position, size: cut.size, saveAs: found.SavedAs}, resume, !oneDataBatch)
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
			File: g.file.path, Offsets: &Span{g.end, g.end}, Remedy: "write it anew from the index of aborted transactions",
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

// cutContent describes damaged bytes.
type cutContent struct {
	header segment.Header
	crc    uint32
	zeros  bool
}

func inspect(fsys vfs.FS, file segmentFile, cut *piece) (cutContent, error) {
	content := cutContent{zeros: true}
	err := vfs.With(fsys, file.path, os.O_RDONLY, func(f vfs.File) error {
		return eachChunk(f, cut.position, cut.size, func(chunk []byte, at int64) error {
			if at == 0 {
				copy(content.header[:], chunk)
			}
			content.crc = crc32.Update(content.crc, crc32.IEEETable, chunk)
			content.zeros = content.zeros && vfs.AllZeros(chunk)
			return nil
		})
	})
	return content, err
}
