package readonly

import (
	"fmt"
	"iter"
	"slices"
	"sort"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// segmentList is in order of offset. It may be out of date: whichever of its files can still be opened holds true batches.
type segmentList []segmentFile

// listSegments takes the output of a compaction from the moment at which its inputs may go.
func (l *Log) listSegments(files *layout.Files) (list segmentList) {
	swapped := files.Offsets(segment.LogSuffix + logdir.SwapStage)
	bases := slices.Concat(files.Offsets(segment.LogSuffix), swapped)
	slices.Sort(bases)
	for _, base := range slices.Compact(bases) {
		s := segmentFile{log: l, base: base}
		if slices.Contains(swapped, base) {
			s.stage = logdir.SwapStage
		}
		list = append(list, s)
	}
	return list
}

// begins reports whether the list is an earlier one, and perhaps segments that have been added since.
func (list segmentList) begins(earlier segmentList) bool {
	return len(earlier) <= len(list) && slices.Equal(list[:len(earlier)], earlier)
}

// index returns the place of the last segment that begins by offset, or -1.
func (list segmentList) index(offset int64) int {
	return sort.Search(len(list), func(i int) bool { return list[i].base > offset }) - 1
}

// limitOf returns the offset at which the next segment takes over, or the log ends.
func (list segmentList) limitOf(i int, end int64) int64 {
	if i+1 < len(list) {
		return list[i+1].base
	}
	return end
}

// Batches yields those that reach from and begin below to, each valid until the next. It ends after yielding an error.
func (l *Log) Batches(from, to int64) iter.Seq2[batch.Batch, error] {
	return func(yield func(batch.Batch, error) bool) {
		visit := func(b batch.Batch) bool {
			if from = b.LastOffset() + 1; b.BaseOffset() >= to || !yield(b, nil) {
				from = to
			}
			return from < to
		}
		if err := l.advance(&from, to, func(list segmentList) error { return l.scan(list, &from, to, visit) }); err != nil {
			yield(nil, err)
		}
	}
}

// scan visits batches until next, which visit moves on, has reached to.
func (l *Log) scan(list segmentList, next *int64, to int64, visit func(batch.Batch) bool) error {
	if *next < list[0].base {
		return fmt.Errorf("%w: %d has been deleted", engine.ErrOffsetOutOfRange, *next)
	}
	for *next < to {
		i := list.index(*next)
		last, err := list[i].scan(*next, list.limitOf(i, to), func(b batch.Batch) bool { return b.LastOffset() < *next || visit(b) })
		if l.lastRead.Store(&last); err != nil || *next >= to {
			return err
		}
		if i+1 == len(list) {
			return staleError{fmt.Errorf("%w: it ends at offset %d, where %d was due", engine.ErrCorruptLog, *next, to)}
		}
		if following := list[i+1]; *next < following.base {
			if err := l.checkGap(list[i], *next, following); err != nil {
				return err
			}
			*next = following.base
		}
	}
	return nil
}

// checkGap tells the offsets that compaction has left between two segments from a segment that is missing.
func (l *Log) checkGap(before segmentFile, end int64, after segmentFile) error {
	files, err := layout.List(l.fs, l.path)
	if err != nil {
		return err
	}
	if now := l.listSegments(&files); !slices.Contains(now, before) || !slices.Contains(now, after) {
		return errChanging
	}
	evidence := layout.Evidence{Files: &files}
	if evidence.CleanedTo, err = l.checkpointed(logdir.CleanerCheckpoint); err != nil {
		return err
	}
	gap := layout.Gap{Base: before.base, End: end, Next: after.base}
	for _, s := range []segmentFile{before, after} {
		if evidence.Judge(gap) != layout.NoLoss && err == nil {
			gap.Compacted, err = s.showsCompaction()
		}
	}
	if err == nil && evidence.Judge(gap) != layout.NoLoss {
		return fmt.Errorf("%w: no segment has the offsets from %d to %d", engine.ErrCorruptLog, end, after.base-1)
	}
	return err
}
