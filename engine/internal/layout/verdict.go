package layout

import (
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/epochs"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
)

// Evidence is what is known of a log apart from its batches. Its methods read no file.
type Evidence struct {
	*Files
	// Start and CleanedTo are the log's entries in the checkpoints, or 0.
	Start, CleanedTo int64
	// Compact is set if the topic is known to be compacted.
	Compact bool
}

// Gap is the offsets from the End of the segment at Base up to the Next one's base.
type Gap struct {
	Base, End, Next int64
	// Compacted is set if a batch of either segment shows compaction. A follower copies its
	// leader's gaps before it has cleaned anything itself, so the checkpoint alone cannot tell.
	Compacted bool
}

// Verdict says whether a gap held records.
type Verdict int

// The verdicts.
const (
	NoLoss       Verdict = iota
	PossibleLoss         // Only another replica can tell.
	CertainLoss
)

// Judge gives the verdict on a gap. Gap.Compacted can only lessen it, so a caller
// need not read any batch unless the verdict without it is a loss.
func (e Evidence) Judge(g Gap) Verdict {
	// Past MaxSpan the gap is why the next segment began.
	if g.End >= g.Next || g.Next <= e.Start || g.Next-g.Base > segment.MaxSpan {
		return NoLoss
	}
	compacted := g.Compacted || g.Next <= e.CleanedTo
	orphaned := slices.ContainsFunc(e.Orphans, func(o File) bool { return g.End <= o.Offset && o.Offset < g.Next })
	switch {
	case compacted && !orphaned:
		return NoLoss
	case compacted || e.Compact || g.End == g.Base:
		return PossibleLoss
	}
	return CertainLoss
}

// FirstExpected returns where a log whose segments hold [base, end) should start. If that is below base,
// its first segments went missing. A broker that deletes them takes their indexes too, and first
// records it: Millrace in the checkpoint of starts, and Kafka in the history of epochs.
func (e Evidence) FirstExpected(base, end int64, history epochs.History) int64 {
	first := base
	if len(e.Orphans) > 0 {
		first = min(first, e.Orphans[0].Offset)
	}
	if len(history) > 0 && end > base {
		first = min(first, history[0].Start)
	}
	return max(first, e.Start)
}

// ConfirmEnd reports whether the files of a clean stop agree that the log ends at end, whatever its
// recovery point says. Checkpoints have no checksum, and one wrong digit must not cost a log.
// A high watermark of 0 or less is one that is not known.
func (f *Files) ConfirmEnd(end, highWatermark int64) bool {
	snapshots := f.Offsets(logdir.SnapshotSuffix)
	return len(snapshots) > 0 && slices.Max(snapshots) == end &&
		0 < highWatermark && highWatermark <= end &&
		len(f.Orphans) == 0 && len(f.Offsets(logdir.RecoverSuffix)) == 0
}
