package segments

import (
	"math/rand/v2"
	"time"

	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// RollPolicy says when the active segment is full.
type RollPolicy struct {
	Bytes, IndexBytes int64
	Age, Jitter       time.Duration
}

// RollDue reports whether b belongs in a new segment, if pending bytes are written before it.
func (s *Set) RollDue(b batch.Batch, pending int64, policy RollPolicy, now time.Time) (bool, error) {
	active := s.Active()
	size := active.Size()
	switch {
	case b.LastOffset()-active.Base() > segment.MaxSpan:
		return true, nil
	case size+pending == 0:
		return false, nil
	case size+pending+int64(b.Size()) > policy.Bytes, active.IndexesFull(policy.IndexBytes):
		return true, nil
	case size == 0:
		return false, nil
	}
	switch firstMs, err := active.FirstTimestamp(); {
	case err == nil && firstMs < 0:
		return s.AgedOut(policy, now), nil
	case err == nil:
		return b.MaxTimestamp()-firstMs > s.maxAge(policy).Milliseconds(), nil
	case IsDamage(err), IsUnreadable(err):
		return true, nil // Appends go on in a new segment when the old one cannot be read.
	default:
		return false, err
	}
}

// AgedOut reports whether the active segment has had batches for longer than it should stay active.
func (s *Set) AgedOut(policy RollPolicy, now time.Time) bool {
	return s.Active().Size() > 0 && now.Sub(s.ActiveSince) > s.maxAge(policy)
}

func (s *Set) maxAge(policy RollPolicy) time.Duration {
	return policy.Age - time.Duration(s.jitter*float64(min(policy.Jitter, policy.Age)))
}

// Seal leaves the active segment's files as Kafka does on a roll or a clean stop.
func (s *Set) Seal() error {
	if err := s.Active().Seal(); err != nil {
		return err
	}
	s.AddAbortFlag(s.Active())
	return nil
}

// Activate adds a new segment at the end.
func (s *Set) Activate(fresh *segment.Segment) {
	s.jitter = rand.Float64()
	s.Changed = true
	s.SetList(append(s.List(), fresh))
}
