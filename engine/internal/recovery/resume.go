package recovery

import (
	"errors"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/resume"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// readResumePoint withdraws a point that is torn, or that an order to recover overrules.
func (r *loader) readResumePoint() (err error) {
	if !r.files.Has(0, logdir.ResumeSuffix) {
		return nil
	}
	r.point, err = r.Resume.Read()
	if err != nil && !errors.Is(err, logdir.ErrMalformed) {
		return err
	}
	if err != nil || len(r.files.Offsets(logdir.RecoverSuffix)) > 0 {
		return r.dropResumePoint()
	}
	return nil
}

func (r *loader) dropResumePoint() error {
	r.point = nil
	return r.Resume.Drop()
}

// resumeFrom returns the index of the first segment to recover, given that of the first
// whose files may be incomplete. If a point spares it anything, that segment's prefix is loaded.
func (r *loader) resumeFrom(first int) (int, error) {
	if r.point == nil || first == len(r.list()) || r.point.Base < r.list()[first].Base() {
		return first, nil
	}
	i := r.list().Index(r.point.Base)
	err := r.loadPrefix(i)
	if segments.IsDamage(err) || errors.Is(err, errStalePoint) {
		r.Logger.Warn("ignoring a resume point", "offset", r.point.End, "cause", err)
		return first, r.dropResumePoint()
	} else if err != nil {
		return 0, err
	}
	r.resumed = r.list()[i]
	r.stored.RecoveryPoint = max(r.stored.RecoveryPoint, r.point.End)
	return i, nil
}

var errStalePoint = errors.New("the segments or the leader epochs have changed")

func (r *loader) loadPrefix(i int) error {
	s := r.list()[i]
	if s.Base() != r.point.Base || r.point.End > r.limitOf(i) {
		return errStalePoint
	}
	epoch, err := s.LoadPrefix(r.point.Prefix)
	if err == nil && epoch >= 0 && r.Epochs.At(r.point.End-1) != epoch {
		return errStalePoint
	}
	return err
}

// checkedFrom returns the offset at which the checking of a segment begins.
func (r *loader) checkedFrom(s *segment.Segment) int64 {
	if s == r.resumed {
		return r.point.End
	}
	return s.Base()
}

// checkerFor brings the producers up to where the checking of a segment begins, and returns the method that checks it.
func (r *loader) checkerFor(s *segment.Segment) (checker, error) {
	if s == r.resumed {
		r.Producers.Restore(r.point.Producers, r.point.End, time.Now())
		return s.Resume, nil
	}
	if r.point != nil && r.point.Base == s.Base() {
		// The indexes that it vouches for are about to be written anew.
		if err := r.dropResumePoint(); err != nil {
			return nil, err
		}
	}
	return s.Rebuild, r.Producers.CatchUp(r.producersAt, s.Base())
}

type checker func(limit, indexInterval int64, visit func(batch.Batch) error) (*segment.Tail, error)

// settleResumePoint comes before anything is appended, and counts what the next recovery would have to check.
func (r *loader) settleResumePoint() error {
	if r.point != nil && r.point.End > r.end() {
		if err := r.dropResumePoint(); err != nil {
			return err
		}
	}
	active := r.list().Last()
	bytes := active.Size()
	if r.point != nil && r.point.Base == active.Base() {
		bytes -= r.point.Size
	}
	r.Resume.Add(max(resume.Work(bytes, 0), r.checkedWork))
	return nil
}
