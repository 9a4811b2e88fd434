package engine

import (
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// A segment without aborts has no .txnindex, so only a full scan could tell that
// one has been lost, and meanwhile aborted records would be read as committed.
// An abort flag is an empty file that tells at once.
//
// Flags are hints, and their errors are ignored: a stale one costs a rebuild
// of the indexes, and the next start adds one that is missing.

func (l *Log) abortFlagPath(base int64) string {
	return segment.Path(l.path, base, logdir.AbortFlagSuffix)
}

// addAbortFlag follows the sealing of a segment.
func (l *Log) addAbortFlag(s *segment.Segment) {
	if s.HasAborts() {
		_ = vfs.WriteFile(l.dir.fs, l.abortFlagPath(s.Base()), nil)
	}
}

func (l *Log) removeAbortFlag(s *segment.Segment) {
	if s.HasAborts() {
		_ = l.dir.fs.Remove(l.abortFlagPath(s.Base()))
	}
}

// reconcileAbortFlags catches up with a crash, a repair, or a time under Kafka.
func (r *logLoad) reconcileAbortFlags() {
	_ = r.files.remove(logdir.AbortFlagSuffix, func(base int64) bool {
		s := r.segments[holding(r.segments, base)]
		return s.Base() != base || !s.HasAborts()
	})
	for _, s := range r.segments {
		if !r.files.Has(s.Base(), logdir.AbortFlagSuffix) {
			r.addAbortFlag(s)
		}
	}
}
