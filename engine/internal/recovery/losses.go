package recovery

import (
	"cmp"
	"fmt"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// checkForLosses looks for segments that are missing. A gap that nothing else explains is
// damage. Where only a copy on another broker could decide it, the log is served as incomplete.
func (r *loader) checkForLosses() error {
	r.result.Incomplete = r.files.Incomplete
	var signs []string
	list := r.list()
	evidence := layout.Evidence{Files: &r.files.Files, Start: r.stored.Start, CleanedTo: r.stored.CleanedTo, Compact: r.opts.Compact}
	// A follower would drop its own copy of the first segments as soon as this log led.
	if base := list[0].Base(); evidence.FirstExpected(base, r.end(), r.Epochs.History()) < base {
		signs = append(signs, fmt.Sprintf("it starts at offset %d, and nothing deleted what came before", base))
	}
	for i, next := range list[1:] {
		verdict, err := judgeGap(evidence, list[i], next)
		if err != nil {
			return err
		}
		if verdict == layout.NoLoss {
			continue
		}
		gap := fmt.Sprintf("offsets %d to %d are missing after %s", list[i].End(), next.Base()-1, list[i].Path())
		if verdict == layout.PossibleLoss {
			signs = append(signs, gap)
			continue
		}
		if filled, err := r.fillGap(list[i].End(), next); !filled {
			return cmp.Or(err, fmt.Errorf("%w: %s", segments.ErrMissing, gap))
		}
		r.Logger.Error("serving a log around missing records", "cause", gap)
	}
	found, noted := r.list().GapsBelow(r.stored.CleanedTo), layout.GapNote{}
	if r.stored.CleanedTo > 0 {
		noted = layout.ReadGapNote(r.Segments.FS, r.Segments.Dir())
	}
	if lost := found.LostSince(noted); lost > 0 {
		signs = append(signs, fmt.Sprintf("%d offsets have gone from between its compacted segments", lost))
	}
	if len(signs) > 0 && !r.result.Incomplete {
		r.Logger.Error("a log seems to have lost records", "signs", signs)
		r.result.Incomplete = true
		// The signs may be gone by the next start.
		if err := r.MarkIncomplete(); err != nil && !vfs.IsFull(err) {
			return err
		}
	}
	if found != noted {
		found.Write(r.Segments.FS, r.Segments.Dir())
	}
	return nil
}

// judgeGap reads the batches of two neighbouring segments only if the verdict on the gap between them depends on it.
func judgeGap(evidence layout.Evidence, s, next *segment.Segment) (layout.Verdict, error) {
	gap := layout.Gap{Base: s.Base(), End: s.End(), Next: next.Base()}
	verdict := evidence.Judge(gap)
	gap.Compacted = true
	ifCompacted := evidence.Judge(gap)
	if ifCompacted == verdict {
		return verdict, nil
	}
	for _, side := range []*segment.Segment{s, next} {
		end := side.Base()
		for b, err := range side.Batches(end) {
			if err != nil || layout.ShowCompaction(b, end) {
				return ifCompacted, err
			}
			end = b.LastOffset() + 1
		}
	}
	return verdict, nil
}
