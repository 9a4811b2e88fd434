package engine

import (
	"fmt"
	"path/filepath"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// Incomplete reports whether the log lacks records that other replicas may have: a repair
// has cut them, or start-up found signs that files were removed.
func (l *Log) Incomplete() bool { return l.incomplete }

// checkForLosses looks for segments that are missing. Where nothing else explains a gap it fails, as for
// any damage. Where only a copy on another broker could decide it, the log is served as incomplete.
func (r *logLoad) checkForLosses() error {
	r.incomplete = r.files.Incomplete
	var signs []string
	if r.headIsMissing() {
		signs = append(signs, fmt.Sprintf("it starts at offset %d, and nothing deleted what came before", r.segments[0].Base()))
	}
	for i, next := range r.segments[1:] {
		s := r.segments[i]
		if s.End() >= next.Base() || next.Base() <= r.stored.start || next.Base()-s.Base() > segment.MaxSpan {
			continue
		}
		gap := fmt.Sprintf("offsets %d to %d are missing after %s", s.End(), next.Base()-1, s.Path())
		compacted, err := r.compactionExplains(s, next)
		switch {
		case err != nil:
			return err
		case compacted && !r.files.HasOrphanWithin(s.End(), next.Base()):
		case compacted || r.config.Load().Compact || s.Size() == 0:
			signs = append(signs, gap)
		default:
			return fmt.Errorf("%w: %s", errSyncedDataMissing, gap)
		}
	}
	found, noted := r.gapsBelow(r.stored.cleanedTo), r.readGapNote()
	if found.cleanedTo == noted.cleanedTo && found.missing > noted.missing {
		signs = append(signs, fmt.Sprintf("%d offsets have gone from between its compacted segments", found.missing-noted.missing))
	}
	if len(signs) > 0 && !r.incomplete {
		r.logger().Error("a log seems to have lost records", "signs", signs)
		// The signs may be gone by the next start.
		if err := r.markIncomplete(); err != nil && !vfs.IsFull(err) {
			return err
		}
	}
	if found != noted {
		r.writeGapNote(found)
	}
	return nil
}

// markIncomplete is for a log that is not being served yet.
func (l *Log) markIncomplete() error {
	l.incomplete = true
	return vfs.ReplaceFile(l.dir.fs, filepath.Join(l.path, logdir.IncompleteFile), nil)
}

// headIsMissing goes by what a broker records before it deletes segments: Millrace the new start, and Kafka the epochs.
// A follower would drop its own copy of them as soon as this log led.
func (r *logLoad) headIsMissing() bool {
	base := r.segments[0].Base()
	return r.stored.start < base && len(r.epochs) > 0 && r.epochs[0].Start < base && r.end > base
}

// removeEpochFile comes before the first segments go without a checkpoint that says so, or the epochs would take
// them for missing. Unlike a write it needs no room. The next flush or start makes the file again.
func (l *Log) removeEpochFile() error {
	l.mu.Lock()
	l.epochsDirty = true
	l.mu.Unlock()
	return vfs.RemoveIfPresent(l.dir.fs, filepath.Join(l.path, logdir.EpochCheckpoint))
}

// compactionExplains reports whether a cleaner can have left the gap between two segments. A
// follower copies its leader's gaps before it has cleaned anything itself, so the batches have a say too.
func (r *logLoad) compactionExplains(s, next *segment.Segment) (bool, error) {
	if next.Base() <= r.stored.cleanedTo {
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
