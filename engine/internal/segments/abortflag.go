package segments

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

// AddAbortFlag follows the sealing of a segment.
func (s *Set) AddAbortFlag(sealed *segment.Segment) {
	if sealed.HasAborts() {
		_ = vfs.WriteFile(s.FS, s.Path(sealed.Base(), logdir.AbortFlagSuffix), nil)
	}
}

// RemoveAbortFlag comes before the removal of a segment.
func (s *Set) RemoveAbortFlag(doomed *segment.Segment) {
	if doomed.HasAborts() {
		_ = s.FS.Remove(s.Path(doomed.Base(), logdir.AbortFlagSuffix))
	}
}
