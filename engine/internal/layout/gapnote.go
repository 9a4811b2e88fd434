package layout

import (
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// GapNote tells a compacted segment that has gone missing from a gap that a cleaner left. It holds
// only while the log is cleaned to the same offset, as Kafka's cleaner does not update it.
//
// It is a hint, and its errors are ignored: without one the next start goes by what it finds.
type GapNote struct {
	CleanedTo int64
	Missing   int64 // The offsets below CleanedTo that lie between segments.
}

// Add counts the gap from the end of one segment to the base of the next.
func (n *GapNote) Add(end, next int64) { n.Missing += max(min(next, n.CleanedTo)-end, 0) }

// LostSince returns how many offsets have gone from between the segments since an earlier note.
func (n GapNote) LostSince(earlier GapNote) int64 {
	if n.CleanedTo != earlier.CleanedTo {
		return 0
	}
	return max(n.Missing-earlier.Missing, 0)
}

// Write puts the note in a partition's directory.
func (n GapNote) Write(fsys vfs.FS, dir string) {
	data := fmt.Appendf(logdir.AppendHeader(nil, 1), "%d %d\n", n.CleanedTo, n.Missing)
	_ = vfs.WriteFile(fsys, filepath.Join(dir, logdir.GapFile), data)
}

// ReadGapNote returns the zero note if a partition's directory has no sound one.
func ReadGapNote(fsys vfs.FS, dir string) (n GapNote) {
	data, _ := logdir.ReadText(fsys, filepath.Join(dir, logdir.GapFile))
	err := logdir.DecodeTable(data, 2, func(fields []string) bool {
		var cleanedErr, missingErr error
		n.CleanedTo, cleanedErr = strconv.ParseInt(fields[0], 10, 64)
		n.Missing, missingErr = strconv.ParseInt(fields[1], 10, 64)
		return cleanedErr == nil && missingErr == nil
	})
	if err != nil {
		return GapNote{}
	}
	return n
}
