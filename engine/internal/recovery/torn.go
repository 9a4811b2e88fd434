package recovery

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// judgeEnd decides what a rebuilt segment's end means: nothing, a torn tail, or damage to data that was on disk.
func (r *loader) judgeEnd(i int, tail *segment.Tail) error {
	s, later := r.list()[i], r.list()[i+1:]
	joined := len(later) == 0 || s.End() == later[0].Base()
	if tail == nil {
		if joined || r.gapIsIntended(later[0].Base()) {
			return nil
		}
		if r.losesSynced(s.End()) {
			return r.endsEarly(s.Path(), s.End())
		}
		r.Logger.Warn("a segment has lost its unsynced end", "segment", s.Path(), "end", s.End(), "next", later[0].Base())
		return r.cutSegmentsAfter(i)
	}
	if len(later) == 0 || !joined {
		damaged, err := r.isMoreThanTorn(i, tail)
		if err != nil {
			return err
		}
		if damaged {
			r.stored.RecoveryPoint = max(r.stored.RecoveryPoint, tail.Offset+1)
			if err := r.markForRecovery(s); err != nil {
				return err
			}
			return &tail.Damage
		}
	}
	// Later segments that are empty only keep the lost offsets from being used again.
	if !joined && tail.Offset >= r.stored.RecoveryPoint && !r.opts.Clean {
		if err := r.cutSegmentsAfter(i); err != nil {
			return err
		}
	}
	return r.cutTail(s, tail)
}

// gapIsIntended reports whether missing offsets below base were removed on purpose, and not by a power cut.
func (r *loader) gapIsIntended(base int64) bool {
	return r.opts.Clean || base <= max(r.stored.RecoveryPoint, r.stored.CleanedTo) || r.Producers.Snapshots.Has(base)
}

// isMoreThanTorn reports whether cutting a tail would lose synced offsets, or intact batches that no power cut has cut off.
func (r *loader) isMoreThanTorn(i int, tail *segment.Tail) (bool, error) {
	switch synced := r.opts.Clean || tail.Offset < r.stored.RecoveryPoint; {
	case !synced && tail.Offset >= r.stored.HighWatermark:
		return false, nil
	case !synced: // An active segment goes unsynced for days, so it has time to decay.
		return r.list()[i].HoldsBatchBeforeHole(tail)
	case r.losesSynced(r.list()[i].End()):
		return true, nil
	}
	for _, s := range r.list()[i+1:] {
		if info, err := r.Segments.FS.Stat(s.Path()); err != nil || info.Size > 0 {
			return true, err
		}
	}
	return r.list()[i].HoldsBatch(tail)
}

// cutSegmentsAfter takes the later segments out of the log, and keeps their batches beside it.
func (r *loader) cutSegmentsAfter(i int) error {
	if err := r.Producers.Snapshots.DropAbove(r.list()[i].End()); err != nil {
		return err
	}
	for _, s := range slices.Backward(r.list()[i+1:]) {
		kept, err := r.keepSegment(s)
		if err != nil {
			return err
		}
		r.Logger.Warn("cutting a segment that follows a torn one", "kept", kept)
	}
	r.Segments.SetList(r.list()[:i+1])
	if _, err := r.tidy(); err != nil { // Their indexes are orphans now.
		return err
	}
	return r.Segments.SyncDir()
}

// keepSegment renames a segment's batches, so that they are no part of the log, and returns the new name.
func (r *loader) keepSegment(s *segment.Segment) (string, error) {
	kept, err := r.cutPath(s, 0)
	if err != nil {
		return "", err
	}
	return kept, r.Segments.FS.Rename(s.Path(), kept)
}

func (r *loader) cutTail(s *segment.Segment, tail *segment.Tail) error {
	kept, err := r.cutPath(s, tail.Damage.Position)
	if err != nil {
		return err
	}
	saved, err := s.SaveTail(tail, kept)
	if saved {
		err = r.Segments.SyncDir()
	} else {
		kept = ""
	}
	if err != nil && !vfs.IsFull(err) {
		return err
	}
	r.Logger.Warn("cutting a torn tail", "cause", &tail.Damage, "bytes", tail.Bytes, "end", s.End(), "kept", kept)
	return s.CutTail()
}

// cutPath returns an unused name for bytes cut from a position in a segment.
func (r *loader) cutPath(s *segment.Segment, position int64) (string, error) {
	path := fmt.Sprintf("%s.%d%s", s.Path(), position, logdir.CutSuffix)
	for n := 2; ; n++ {
		if _, err := r.Segments.FS.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return path, nil
		} else if err != nil {
			return "", err
		}
		path = fmt.Sprintf("%s.%d-%d%s", s.Path(), position, n, logdir.CutSuffix)
	}
}
