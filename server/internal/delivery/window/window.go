// Package window is the state of one share-partition on its leader: what has become
// of each offset from the first that is not finished to the last that was handed out.
//
// It keeps spans of offsets, so its cost goes with the number of requests and not
// of records. It has no I/O, clock or lock. Times are readings of any steady clock.
package window

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
)

// MostInFlight bounds a window even where a batch is larger, so that its state always fits in one record.
const MostInFlight = 16384

// keptSpans is the room that an empty window may keep.
const keptSpans = 32

// Member tells the holders of locks apart.
type Member uint64

type state int8

const (
	available state = iota
	acquired
	accepted
	archived
	void // never had a record to deliver, and takes no room in the window
)

func (s state) finished() bool { return s >= accepted }

// fate is what the offsets of a span have in common. Only acquired ones have a holder and a time.
type fate struct {
	holder     Member
	until      time.Duration
	deliveries int16
	state      state
}

type span struct {
	first, last int64
	fate
}

func (s *span) size() int64 { return s.last - s.first + 1 }

// Window is one share-partition.
type Window struct {
	start int64
	spans []span // with no offset left out from start on; the first is not finished

	unsaved                   bool
	unsavedFirst, unsavedLast int64 // bound the offsets that have changed
}

// New returns the window that a coordinator has stored. The ranges are in order.
func New(start int64, ranges []share.Range) *Window {
	w := &Window{start: start}
	for _, r := range ranges {
		f := fate{deliveries: r.Deliveries}
		if r.State == coordrecord.Acknowledged {
			f.state = accepted
		} else if r.State.Finished() {
			f.state = archived
		}
		w.extend(r.First-1, fate{})
		w.extend(r.Last, f)
	}
	w.tidy()
	w.saved()
	return w
}

// Start returns the first offset that is not finished.
func (w *Window) Start() int64 { return w.start }

func (w *Window) end() int64 {
	if len(w.spans) == 0 {
		return w.start
	}
	return w.spans[len(w.spans)-1].last + 1
}

// InFlight counts the offsets that take room, which finished ones do until the start has passed them.
func (w *Window) InFlight() int {
	var count int64
	for i := range w.spans {
		if s := &w.spans[i]; s.state != void {
			count += s.size()
		}
	}
	return int(min(count, MostInFlight))
}

// extend adds the offsets up to last that the window lacks.
func (w *Window) extend(last int64, f fate) {
	switch n, end := len(w.spans), w.end(); {
	case last < end:
	case n > 0 && w.spans[n-1].fate == f:
		w.spans[n-1].last = last
	default:
		w.spans = append(w.spans, span{end, last, f})
	}
}

// find returns the index of the first span that reaches offset.
func (w *Window) find(offset int64) int {
	return sort.Search(len(w.spans), func(i int) bool { return w.spans[i].last >= offset })
}

// split makes a span begin at offset, if that is in the window, and returns what find would.
func (w *Window) split(offset int64) int {
	i := w.find(offset)
	if i == len(w.spans) || w.spans[i].first >= offset {
		return i
	}
	w.spans = slices.Insert(w.spans, i, w.spans[i])
	w.spans[i].last, w.spans[i+1].first = offset-1, offset
	return i + 1
}

// isolate returns spans that hold just those of the offsets that are in the window.
func (w *Window) isolate(first, last int64) []span {
	if last < first {
		return nil
	}
	from := w.split(first)
	to := w.split(last + 1)
	return w.spans[from:to]
}

// tidy moves the start over what is finished, and joins spans that are alike.
func (w *Window) tidy() {
	kept := w.spans[:0]
	for _, s := range w.spans {
		switch n := len(kept); {
		case n == 0 && s.state.finished():
			w.start = s.last + 1
		case n > 0 && kept[n-1].fate == s.fate:
			kept[n-1].last = s.last
		default:
			kept = append(kept, s)
		}
	}
	if w.spans = kept; cap(kept) > keptSpans+4*len(kept) {
		w.spans = slices.Clone(kept)
	}
}

// settle gives a span a state that must be stored.
func (w *Window) settle(s *span, to state) {
	s.fate = fate{deliveries: s.deliveries, state: to}
	w.touch(s.first, s.last)
}

func (w *Window) touch(first, last int64) {
	w.unsaved, w.unsavedFirst, w.unsavedLast = true, min(w.unsavedFirst, first), max(w.unsavedLast, last)
}

func (w *Window) saved() { w.unsaved, w.unsavedFirst, w.unsavedLast = false, math.MaxInt64, -1 }

// Unsaved reports whether anything that must be stored has changed since Changes was called.
func (w *Window) Unsaved() bool { return w.unsaved }

// Changes returns what to store. A delivery that is under way is not part of it.
func (w *Window) Changes() (start int64, ranges []share.Range) {
	for _, s := range w.spans[w.find(w.unsavedFirst):] {
		if s.first > w.unsavedLast {
			break
		}
		r := share.Range{First: s.first, Last: s.last, Deliveries: s.deliveries}
		switch s.state {
		case available:
		case acquired:
			r.Deliveries--
		case accepted:
			r.State = coordrecord.Acknowledged
		case archived, void:
			r.State = coordrecord.Archived
		}
		if r.State.Finished() || r.Deliveries > 0 {
			ranges = share.AppendRange(ranges, r)
		}
	}
	w.saved()
	return w.start, ranges
}

// SaveFailed has the next Changes return everything.
func (w *Window) SaveFailed() { w.touch(0, math.MaxInt64) }
