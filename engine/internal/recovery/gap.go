package recovery

import (
	"errors"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// canServeAround reports whether the rest of a log is worth serving, and right, without the offsets in [from, to).
// A snapshot must tell of their producers, and they cannot have held the marker of a transaction that began before.
func (r *loader) canServeAround(from, to int64) (bool, error) {
	if to > r.stored.RecoveryPoint || !r.Producers.Snapshots.Has(to) || !r.opts.OnlyCopy() {
		return false, nil
	}
	state, err := r.Producers.Snapshots.StateAt(from)
	return err == nil && state.FirstOpen() == producers.NoOffset, err
}

// fillGap puts a segment that is all damage in the place of missing offsets, so that they are reported
// as if they had been lost under a running broker. It reports false if the log cannot be served that way.
func (r *loader) fillGap(from int64, next *segment.Segment) (filled bool, err error) {
	if can, err := r.canServeAround(from, next.Base()); !can {
		return false, err
	}
	s := r.Segments.Segment(from, "")
	if err := r.createFiller(s); vfs.IsFull(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if arrived, err := next.ModTime(); err == nil { // Or it would hold up retention.
		s.Backdate(arrived)
	}
	i := r.list().Index(next.Base())
	r.Segments.SetList(slices.Insert(slices.Clone(r.list()), i, s))
	_, err = r.loadSegment(i)
	return err == nil, err
}

// createFiller writes a single zero, as mending can only lengthen a segment.
func (r *loader) createFiller(s *segment.Segment) error {
	commit := vfs.Commit{FS: r.Segments.FS}
	err := r.files.remove(logdir.AbortFlagSuffix, func(base int64) bool { return base == s.Base() })
	for _, suffix := range []string{segment.OffsetIndexSuffix, segment.TimeIndexSuffix} {
		err = errors.Join(err, vfs.WriteFile(r.Segments.FS, r.Segments.Path(s.Base(), suffix), nil))
		r.files.Add(s.Base(), suffix)
	}
	if err != nil {
		return err
	}
	commit.SyncDir(r.Segments.Dir()) // Without its indexes the next start would not search it for holes.
	if err := commit.Replace(s.Path(), []byte{0}); err != nil {
		return err
	}
	r.files.Add(s.Base(), segment.LogSuffix)
	return commit.Run()
}
