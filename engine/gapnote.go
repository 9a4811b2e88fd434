package engine

import (
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// gapNote tells a compacted segment that has gone missing from a gap that a cleaner left. It holds
// only while the log is cleaned to the same offset, as Kafka's cleaner does not update it.
//
// It is a hint, and its errors are ignored: without one the next start goes by what it finds.
type gapNote struct {
	cleanedTo int64
	missing   int64 // The offsets below cleanedTo that lie between segments.
}

func (l *Log) gapsBelow(cleanedTo int64) gapNote {
	note, segments := gapNote{cleanedTo: cleanedTo}, l.segmentList()
	for i, next := range segments[1:] {
		note.missing += max(min(next.Base(), cleanedTo)-segments[i].End(), 0)
	}
	return note
}

func (l *Log) writeGapNote(note gapNote) {
	data := fmt.Appendf(logdir.AppendHeader(nil, 1), "%d %d\n", note.cleanedTo, note.missing)
	_ = vfs.WriteFile(l.dir.fs, filepath.Join(l.path, logdir.GapFile), data)
}

func (r *logLoad) readGapNote() (note gapNote) {
	if r.stored.cleanedTo == 0 {
		return note
	}
	data, _ := vfs.ReadFile(r.dir.fs, filepath.Join(r.path, logdir.GapFile))
	err := logdir.DecodeTable(data, 2, func(fields []string) bool {
		var cleanedErr, missingErr error
		note.cleanedTo, cleanedErr = strconv.ParseInt(fields[0], 10, 64)
		note.missing, missingErr = strconv.ParseInt(fields[1], 10, 64)
		return cleanedErr == nil && missingErr == nil
	})
	if err != nil {
		return gapNote{}
	}
	return note
}
