package segments

import (
	"fmt"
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

// GapsBelow returns the note that fits the segments.
func (l List) GapsBelow(cleanedTo int64) GapNote {
	note := GapNote{CleanedTo: cleanedTo}
	for i, next := range l[1:] {
		note.Missing += max(min(next.Base(), cleanedTo)-l[i].End(), 0)
	}
	return note
}

// WriteGapNote syncs nothing.
func (s *Set) WriteGapNote(note GapNote) {
	data := fmt.Appendf(logdir.AppendHeader(nil, 1), "%d %d\n", note.CleanedTo, note.Missing)
	_ = vfs.WriteFile(s.FS, s.File(logdir.GapFile), data)
}

// ReadGapNote returns the zero note if there is none.
func (s *Set) ReadGapNote() (note GapNote) {
	data, _ := vfs.ReadFile(s.FS, s.File(logdir.GapFile))
	err := logdir.DecodeTable(data, 2, func(fields []string) bool {
		var cleanedErr, missingErr error
		note.CleanedTo, cleanedErr = strconv.ParseInt(fields[0], 10, 64)
		note.Missing, missingErr = strconv.ParseInt(fields[1], 10, 64)
		return cleanedErr == nil && missingErr == nil
	})
	if err != nil {
		return GapNote{}
	}
	return note
}
