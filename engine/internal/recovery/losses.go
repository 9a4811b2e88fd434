package recovery

import (
	"fmt"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// checkForLosses looks for segments that are missing. Where nothing else explains a gap it fails, as for
// any damage. Where only a copy on another broker could decide it, the log is served as incomplete.
func (r *loader) checkForLosses() error {
	r.result.Incomplete = r.files.Incomplete
	var signs []string
	if r.headIsMissing() {
		signs = append(signs, fmt.Sprintf("it starts at offset %d, and nothing deleted what came before", r.list()[0].Base()))
	}
	for i, next := range r.list()[1:] {
		s := r.list()[i]
		if s.End() >= next.Base() || next.Base() <= r.stored.Start || next.Base()-s.Base() > segment.MaxSpan {
			continue
		}
		gap := fmt.Sprintf("offsets %d to %d are missing after %s", s.End(), next.Base()-1, s.Path())
		compacted, err := r.compactionExplains(s, next)
		switch {
		case err != nil:
			return err
		case compacted && !r.files.HasOrphanWithin(s.End(), next.Base()):
		case compacted || r.opts.Compact || s.Size() == 0:
			signs = append(signs, gap)
		default:
			return fmt.Errorf("%w: %s", segments.ErrMissing, gap)
		}
	}
	found, noted := r.list().GapsBelow(r.stored.CleanedTo), segments.GapNote{}
	if r.stored.CleanedTo > 0 {
		noted = r.Segments.ReadGapNote()
	}
	if found.CleanedTo == noted.CleanedTo && found.Missing > noted.Missing {
		signs = append(signs, fmt.Sprintf("%d offsets have gone from between its compacted segments", found.Missing-noted.Missing))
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
		r.Segments.WriteGapNote(found)
	}
	return nil
}

// headIsMissing goes by what a broker records before it deletes segments: Millrace the new start, and Kafka the epochs.
// A follower would drop its own copy of them as soon as this log led.
func (r *loader) headIsMissing() bool {
	base := r.list()[0].Base()
	epochs := r.Epochs.History()
	return r.stored.Start < base && len(epochs) > 0 && epochs[0].Start < base && r.end() > base
}

// compactionExplains reports whether a cleaner can have left the gap between two segments. A
// follower copies its leader's gaps before it has cleaned anything itself, so the batches have a say too.
func (r *loader) compactionExplains(s, next *segment.Segment) (bool, error) {
	if next.Base() <= r.stored.CleanedTo {
		return true, nil
	}
	for _, side := range []*segment.Segment{s, next} {
		end := side.Base()
		for b, err := range side.Batches(end) {
			if err != nil || layout.ShowCompaction(b, end) {
				return err == nil, err
			}
			end = b.LastOffset() + 1
		}
	}
	return false, nil
}
