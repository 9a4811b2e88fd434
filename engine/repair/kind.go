package repair

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

type fileKind int

const (
	unknownFile fileKind = iota
	logFile
	offsetIndexFile
	timeIndexFile
	abortIndexFile
	snapshotFile
	epochCheckpoint
	metadataFile
	offsetCheckpoint
	journalFile
)

var kindsByExtension = map[string]fileKind{
	segment.LogSuffix: logFile, logdir.CutSuffix: logFile, segment.OffsetIndexSuffix: offsetIndexFile,
	segment.TimeIndexSuffix: timeIndexFile, segment.AbortIndexSuffix: abortIndexFile, logdir.SnapshotSuffix: snapshotFile,
}

// ofLogDir reports whether files of this kind lie at the top of a log directory.
func (k fileKind) ofLogDir() bool { return k == offsetCheckpoint || k == journalFile }

// kindOf goes by a file's name, whatever stage of being replaced it is in.
func kindOf(path string) fileKind {
	name := filepath.Base(path)
	for _, stage := range []string{logdir.DeletedStage, logdir.SwapStage, logdir.CleanedStage, vfs.TempSuffix, workSuffix} {
		name = strings.TrimSuffix(name, stage)
	}
	switch {
	case name == logdir.EpochCheckpoint:
		return epochCheckpoint
	case name == logdir.MetadataFile:
		return metadataFile
	case slices.Contains(checkpointNames, name):
		return offsetCheckpoint
	case slices.Contains(logdir.JournalFiles[:], name):
		return journalFile
	}
	return kindsByExtension[filepath.Ext(name)]
}
