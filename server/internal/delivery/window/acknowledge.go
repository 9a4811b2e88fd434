package window

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// The types of acknowledgement.
const (
	Gap int8 = iota
	Accept
	Release
	Reject
	Renew
)

// Ack is a member's word on consecutive offsets: one type for all, or one for each.
type Ack struct {
	First, Last int64
	Types       []int8
}

// CheckAcks fails unless the acknowledgements are well formed and in order.
func CheckAcks(acks []Ack, mayRenew bool) error {
	newest := Reject
	if mayRenew {
		newest = Renew
	}
	previous := int64(-1)
	for _, a := range acks {
		switch {
		case a.First <= previous || a.Last < a.First || a.Last == math.MaxInt64:
			return errcode.New(kerr.InvalidRequest, "offsets %d to %d are out of order", a.First, a.Last)
		case len(a.Types) != 1 && int64(len(a.Types)) != a.Last-a.First+1:
			return errcode.New(kerr.InvalidRequest, "offsets %d to %d have %d types of acknowledgement", a.First, a.Last, len(a.Types))
		case slices.Min(a.Types) < Gap || slices.Max(a.Types) > newest:
			return errcode.New(kerr.InvalidRequest, "offsets %d to %d have a type of acknowledgement that this request cannot carry", a.First, a.Last)
		}
		previous = a.Last
	}
	return nil
}

// Acknowledge applies all of the checked acknowledgements, or none. It passes over
// offsets below the start, which are finished. Renewed locks last until the given time.
func (w *Window) Acknowledge(m Member, acks []Ack, until time.Duration, rules Rules) error {
	for _, a := range acks {
		if offset, found := w.firstNotHeld(m, a); found {
			return errcode.New(kerr.InvalidRecordState, "the member does not hold offset %d; its lock may have expired", offset)
		}
	}
	for _, a := range acks {
		for first, types := a.First, a.Types; len(types) > 0; {
			run := 1
			for run < len(types) && types[run] == types[0] {
				run++
			}
			last := first + int64(run) - 1
			if run == len(types) {
				last = a.Last
			}
			w.apply(w.isolate(first, last), types[0], until, rules)
			first, types = last+1, types[run:]
		}
	}
	w.tidy()
	return nil
}

func (w *Window) firstNotHeld(m Member, a Ack) (offset int64, found bool) {
	for _, s := range w.spans[w.find(a.First):] {
		if s.first > a.Last {
			break
		}
		if s.state != void && (s.state != acquired || s.holder != m) {
			return max(s.first, a.First), true
		}
	}
	return max(w.end(), a.First), a.Last >= w.end()
}

func (w *Window) apply(spans []span, kind int8, until time.Duration, rules Rules) {
	for i := range spans {
		switch s := &spans[i]; {
		case s.state == void:
		case kind == Accept:
			w.settle(s, accepted)
		case kind == Release:
			w.release(s, rules)
		case kind == Renew:
			s.until = until
		default:
			w.settle(s, archived)
		}
	}
}

func (w *Window) release(s *span, rules Rules) {
	if int(s.deliveries) >= rules.Limit {
		w.settle(s, archived)
	} else {
		w.settle(s, available)
	}
}

func (w *Window) releaseIf(due func(*span) bool, rules Rules) {
	for i := range w.spans {
		if s := &w.spans[i]; s.state == acquired && due(s) {
			w.release(s, rules)
		}
	}
	w.tidy()
}

// ReleaseAll releases what a member holds.
func (w *Window) ReleaseAll(m Member, rules Rules) {
	w.releaseIf(func(s *span) bool { return s.holder == m }, rules)
}

// Recall undoes a delivery that never reached its member, so that it does not count towards the limit.
// There is nothing to store, as a delivery under way is not stored.
func (w *Window) Recall(m Member, given []Acquired) {
	for _, a := range given {
		spans := w.isolate(a.First, a.Last)
		for i := range spans {
			if s := &spans[i]; s.state == acquired && s.holder == m && s.deliveries == a.Deliveries {
				s.fate = fate{deliveries: s.deliveries - 1}
			}
		}
	}
	w.tidy()
}

// Expire releases the records whose locks have run out.
func (w *Window) Expire(now time.Duration, rules Rules) {
	w.releaseIf(func(s *span) bool { return s.until <= now }, rules)
}

// NextExpiry returns when the first lock runs out, if there is one.
func (w *Window) NextExpiry() (at time.Duration, locked bool) {
	for i := range w.spans {
		if s := &w.spans[i]; s.state == acquired && (!locked || s.until < at) {
			at, locked = s.until, true
		}
	}
	return at, locked
}
