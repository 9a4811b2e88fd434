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
// its first segments went missing. A broker that deletes them first records it: Millrace in the checkpoint
// of starts, and Kafka in the history of epochs. An index below base is no sign, as a crash during a
// deletion can leave any of a segment's files.
func (e Evidence) FirstExpected(base, end int64, history epochs.History) int64 {
	first := base
	if len(history) > 0 && end > base {
		first = min(first, history[0].Start)
	}
	return max(first, e.Start)
}

// CleanStop is what the files say of a log that was closed in order, when Start <= HighWatermark <= end
// and RecoveryPoint == end held. Checkpoints have no checksum, and one wrong digit must not cost a log.
type CleanStop struct {
	*Files
	// An entry of 0 or less is one that is not known.
	Start, HighWatermark, RecoveryPoint int64
}

// OverrulesRecoveryPoint reports whether the recovery point lies beyond the end because it is wrong.
// Otherwise such a log has lost its tail.
func (c CleanStop) OverrulesRecoveryPoint(end int64) bool {
	return c.RecoveryPoint > end && c.confirmsEnd(end)
}

// OverrulesStart reports whether the start lies beyond the end because it is wrong. Otherwise such
// a log has lost its tail, and all that is left of it had been deleted.
func (c CleanStop) OverrulesStart(end int64) bool {
	beyondRecoveryPoint := end <= c.RecoveryPoint && c.RecoveryPoint < c.Start
	return c.Start > end && (beyondRecoveryPoint || c.confirmsEnd(end))
}

// DoubtsStart is false if OverrulesStart is so for every end, which a caller then need not find.
func (c CleanStop) DoubtsStart() bool {
	return c.Start > max(min(c.RecoveryPoint, c.newestSnapshot()), 0)
}

// confirmsEnd reports whether the log ends at end by all but its start and recovery point.
func (c CleanStop) confirmsEnd(end int64) bool {
	lostSegment := slices.ContainsFunc(c.Orphans, func(o File) bool { return o.Offset >= end })
	return c.newestSnapshot() == end && 0 < c.HighWatermark && c.HighWatermark <= end && !lostSegment
}

// newestSnapshot returns its offset, or -1.
func (c CleanStop) newestSnapshot() int64 {
	if snapshots := c.Offsets(logdir.SnapshotSuffix); len(snapshots) > 0 {
		return slices.Max(snapshots)
	}
	return -1
}
