// Package producers is what a log remembers about idempotent and transactional
// producers: their epochs, last batches and open transactions. It does no I/O,
// reads no clock and takes no lock.
//
// The state is a function of the batches in the log. A [Stage] judges batches
// before they are written without changing it; [State.Apply] follows the write.
package producers

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/segment/batch"
)

const (
	// remembered matches the most requests that an idempotent client has in flight.
	remembered = 5
	none       = -1
	// NoOffset is above every offset. It stands for "no transaction is open".
	NoOffset = math.MaxInt64
)

// Written describes a batch that is in the log.
type Written struct {
	LastOffset, TimestampMs   int64
	LastSequence, OffsetDelta int32
}

// producer is small and holds no pointer, so staging it is a plain copy.
type producer struct {
	batches          [remembered]Written // Oldest first.
	timestampMs      int64
	txnFirstOffset   int64
	coordinatorEpoch int32
	epoch            int16
	count            int16
}

var unknown = producer{timestampMs: batch.NoTimestamp, txnFirstOffset: none, coordinatorEpoch: none, epoch: none}

func (p *producer) last() Written {
	if p.count == 0 {
		return Written{LastOffset: none, LastSequence: none}
	}
	return p.batches[p.count-1]
}

func (p *producer) remember(w Written) {
	if p.count == remembered {
		p.count = int16(copy(p.batches[:], p.batches[1:]))
	}
	p.batches[p.count] = w
	p.count++
}

// apply takes in a batch; marker is nil unless the batch is one.
func (p *producer) apply(b batch.Batch, marker *batch.Marker) {
	if b.ProducerEpoch() != p.epoch {
		p.epoch, p.count = b.ProducerEpoch(), 0
	}
	p.timestampMs = b.MaxTimestamp()
	if marker != nil {
		p.coordinatorEpoch, p.txnFirstOffset = marker.CoordinatorEpoch, none
		return
	}
	p.remember(Written{
		LastOffset: b.LastOffset(), TimestampMs: b.MaxTimestamp(),
		LastSequence: b.LastSequence(), OffsetDelta: int32(b.LastOffset() - b.BaseOffset()),
	})
	if b.IsTransactional() && p.txnFirstOffset == none {
		p.txnFirstOffset = b.BaseOffset()
	}
}

// State is the producers of one log. The zero value has none.
type State struct {
	producers map[int64]*producer
	open      []int64 // The first offsets of the open transactions, rising.
	pending   map[int64]verification
}

// Restore returns the state that a snapshot holds.
func Restore(entries []SnapshotEntry) State {
	var s State
	for _, e := range entries {
		p := s.getOrAdd(e.ProducerID)
		if p.epoch != e.Epoch {
			p.count = 0
		}
		p.epoch, p.timestampMs, p.coordinatorEpoch = e.Epoch, e.TimestampMs, e.CoordinatorEpoch
		p.txnFirstOffset = max(e.TxnFirstOffset, none)
		if e.LastOffset >= 0 {
			p.remember(Written{e.LastOffset, e.TimestampMs, e.LastSequence, e.OffsetDelta})
		}
	}
	for _, p := range s.producers {
		if p.txnFirstOffset != none {
			s.open = append(s.open, p.txnFirstOffset)
		}
	}
	slices.Sort(s.open)
	return s
}

// Snapshot returns every remembered batch, so that a retry is recognised after a restart too.
func (s *State) Snapshot() []SnapshotEntry {
	var entries []SnapshotEntry
	for _, last := range s.Latest() {
		p := s.producers[last.ProducerID]
		for _, w := range p.batches[:max(p.count-1, 0)] {
			e := last
			e.LastSequence, e.LastOffset, e.OffsetDelta, e.TimestampMs = w.LastSequence, w.LastOffset, w.OffsetDelta, w.TimestampMs
			entries = append(entries, e)
		}
		entries = append(entries, last)
	}
	return entries
}

// Latest returns one entry per producer, in order of id.
func (s *State) Latest() []SnapshotEntry {
	entries := make([]SnapshotEntry, 0, len(s.producers))
	for id, p := range s.producers {
		w := p.last()
		entries = append(entries, SnapshotEntry{
			ProducerID: id, Epoch: p.epoch, LastSequence: w.LastSequence, LastOffset: w.LastOffset, OffsetDelta: w.OffsetDelta,
			TimestampMs: p.timestampMs, CoordinatorEpoch: p.coordinatorEpoch, TxnFirstOffset: p.txnFirstOffset,
		})
	}
	slices.SortFunc(entries, func(a, b SnapshotEntry) int { return cmp.Compare(a.ProducerID, b.ProducerID) })
	return entries
}

func (s *State) getOrAdd(id int64) *producer {
	p := s.producers[id]
	if p == nil {
		if s.producers == nil {
			s.producers = map[int64]*producer{}
		}
		p = new(unknown)
		s.producers[id] = p
	}
	return p
}

// FirstOpen returns where the oldest open transaction began, or NoOffset.
func (s *State) FirstOpen() int64 {
	if len(s.open) == 0 {
		return NoOffset
	}
	return s.open[0]
}

// Ended is a transaction that a marker has closed.
type Ended struct {
	index.AbortEntry
	Aborted bool
}

// Apply takes in a batch that is in the log, and returns the transaction that it ends, if any.
func (s *State) Apply(b batch.Batch) (txn Ended, ended bool) {
	id := b.ProducerID()
	if id <= batch.NoProducerID {
		return txn, false
	}
	var marker *batch.Marker
	if b.IsControl() {
		m, err := b.Marker()
		if err != nil {
			return txn, false // Compaction has emptied it, and its transaction is long gone.
		}
		marker = &m
	}
	if b.IsTransactional() {
		delete(s.pending, id)
	}
	p := s.getOrAdd(id)
	began := p.txnFirstOffset
	p.apply(b, marker)
	if began == none && p.txnFirstOffset != none {
		s.open = append(s.open, p.txnFirstOffset)
	}
	if began == none || marker == nil {
		return txn, false
	}
	if i, found := slices.BinarySearch(s.open, began); found {
		s.open = slices.Delete(s.open, i, i+1)
	}
	txn.AbortEntry = index.AbortEntry{
		ProducerID: id, FirstOffset: began, LastOffset: b.LastOffset(), LastStable: min(s.FirstOpen(), b.LastOffset()+1),
	}
	txn.Aborted = !marker.Commit
	return txn, true
}

// Len returns the number of producers.
func (s *State) Len() int { return len(s.producers) }

// ForgetIdlest forgets up to n producers, those whose last batches lie furthest
// back, and returns how many. One with an open transaction is never forgotten.
func (s *State) ForgetIdlest(n int) int {
	type candidate struct{ id, lastOffset int64 }
	idle := make([]candidate, 0, len(s.producers))
	for id, p := range s.producers {
		if p.txnFirstOffset == none {
			idle = append(idle, candidate{id, p.last().LastOffset})
		}
	}
	slices.SortFunc(idle, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.lastOffset, b.lastOffset), cmp.Compare(a.id, b.id))
	})
	idle = idle[:min(n, len(idle))]
	for _, c := range idle {
		delete(s.producers, c.id)
	}
	s.fit()
	return len(idle)
}

// fit gives back the room of forgotten producers, which a map would keep.
func (s *State) fit() {
	fitted := make(map[int64]*producer, len(s.producers))
	maps.Copy(fitted, s.producers)
	s.producers = fitted
}

// Expire forgets idle producers without an open transaction, and verifications, from before the given time.
func (s *State) Expire(beforeMs int64) {
	before := len(s.producers)
	maps.DeleteFunc(s.producers, func(_ int64, p *producer) bool {
		return p.txnFirstOffset == none && p.timestampMs <= beforeMs
	})
	if len(s.producers) < before/2 {
		s.fit()
	}
	maps.DeleteFunc(s.pending, func(_ int64, v verification) bool { return v.startedMs <= beforeMs })
}
