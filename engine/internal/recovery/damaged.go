package recovery

import (
	"github.com/millrace-broker/millrace/engine/internal/salvage"
	"github.com/millrace-broker/millrace/engine/internal/scrub"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// loadSegment adopts the ith segment, which needs no recovery, with any holes that it has.
// It returns its last batch's leader epoch. After an error for which segments.IsDamage holds it has none.
func (r *loader) loadSegment(i int) (lastEpoch int32, err error) {
	s := r.list()[i]
	if len(r.result.Damage) > 0 {
		info, err := r.Segments.FS.Stat(s.Path())
		if err != nil {
			return 0, err
		}
		s.SetHoles(r.result.Damage.HolesOf(s.Base(), info.Size))
	}
	hasAborts := r.files.Has(s.Base(), segment.AbortIndexSuffix) || r.files.Has(s.Base(), logdir.AbortFlagSuffix)
	lastEpoch, err = s.Load(hasAborts)
	if segments.IsDamage(err) && r.mayHaveHoles(i) {
		holes, findErr := r.findHoles(i)
		if findErr != nil {
			return 0, findErr
		}
		if len(holes) > 0 {
			lastEpoch, err = s.LoadAround(holes, hasAborts)
		}
		if err == nil {
			if _, err = s.Reindex(r.opts.IndexIntervalBytes); vfs.IsFull(err) {
				err = nil // The entries serve from memory.
			}
		}
	}
	if err != nil {
		s.SetHoles(nil)
	}
	return lastEpoch, err
}

// mayHaveHoles reports whether a segment that failed to load is worth a search for damage. It must be closed and
// synced, so that no damage is a torn tail. A missing index explains the failure, and many may be missing at once.
func (r *loader) mayHaveHoles(i int) bool {
	s := r.list()[i]
	indexed := r.files.Has(s.Base(), segment.OffsetIndexSuffix) && r.files.Has(s.Base(), segment.TimeIndexSuffix)
	return r.limitOf(i) <= r.stored.RecoveryPoint && (indexed || len(s.Holes()) > 0)
}

func (r *loader) findHoles(i int) ([]segment.Hole, error) {
	s := r.list()[i]
	info, err := r.Segments.FS.Stat(s.Path())
	if err != nil {
		return nil, err
	}
	// Where it ends is not known, as a gap may follow it.
	file := salvage.File{Path: s.Path(), Size: info.Size, Base: s.Base(), Limit: r.limitOf(i), End: -1, KeepEpochs: true}
	found, err := scrub.Check(r.ctx, r.Segments.FS, scrub.Target{File: file})
	return found.Holes, err
}
