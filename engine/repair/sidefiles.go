package repair

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/millrace-broker/millrace/internal/logdir"
)

// readWhole reports whether the survey has seen every batch, and so knows where the log ends.
func (s *survey) readWhole() bool { return s.only == "" || kindOf(s.only) == epochCheckpoint }

// checkCheckpoints holds the partition's entries against the end of its log.
func (s *survey) checkCheckpoints() {
	if !s.readWhole() || s.dir.live || s.swapping {
		return
	}
	synced := s.checkpoint(logdir.RecoveryPointCheckpoint)
	if len(s.segments) == 0 {
		if synced > s.start() && synced < noLimit {
			s.damage(Finding{
				File: s.path, Offsets: &Span{First: s.start(), Last: synced - 1}, Lost: true,
				Problem: "it has no segments", Remedy: "start an empty one after the lost offsets",
			})
			s.then(func() error { return s.createSegment(synced) })
		}
		return
	}
	beyond := func(name string, offset, instead int64) {
		s.damage(Finding{
			File:    filepath.Join(s.dir.path, name),
			Problem: fmt.Sprintf("it has offset %d for %v, whose log ends at %d", offset, s.name, s.end),
			Remedy:  fmt.Sprint("set it to ", instead),
		})
		s.then(func() error { return s.setCheckpoint(name, instead) })
	}
	if s.wrongStart {
		beyond(logdir.LogStartCheckpoint, s.checkpoint(logdir.LogStartCheckpoint), s.start())
	} else if s.start() > s.end {
		s.note(s.path, "it ends at offset %d, below its start; a broker erases it and goes on at %d", s.end, s.start())
	}
	if synced > s.nextOffset() {
		beyond(logdir.RecoveryPointCheckpoint, synced, s.nextOffset())
	}
}

// nextOffset returns the one that a broker will give out next. A log that has lost a deleted tail goes on at its start.
func (s *survey) nextOffset() int64 { return max(s.end, s.start()) }

func (s *survey) checkMetadata() error {
	path := filepath.Join(s.path, logdir.MetadataFile)
	data, err := logdir.ReadText(s.fs, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if s.checkpointed {
			s.note(path, missing+"; the broker writes it when the controller names the topic's id")
		}
	case err != nil:
		return err
	default:
		if _, err := logdir.DecodeMetadata(data); err != nil {
			const remedy = "remove it; the broker writes it anew"
			s.damage(Finding{File: path, Problem: err.Error(), Remedy: remedy, SavedAs: path + malformedSuffix})
			s.then(func() error { return keepCopy(s.fs, path) }, func() error { return s.remove(path) })
		}
	}
	return nil
}
