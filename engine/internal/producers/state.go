// Package producers is what a log remembers about idempotent and transactional
// producers: their epochs, last batches and open transactions. A [State] does no I/O
// and reads no clock; a [Table] ties it to a log's files. Only the [Limit], which all logs share, is safe for concurrent use.
//
// A [Stage] judges batches before they are written, and [State.ApplyAt] follows the
// write. Only that changes what is known of a producer's batches and transactions.
package producers

import (
	"cmp"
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
	batches        [remembered]Written // Oldest first.
	timestampMs    int64               // Of its last batch, by the producer's clock.
	seenMs         int64               // When it last wrote or tried to, by the broker's clock.
	txnFirstOffset int64
	client         Client // Zero unless it first wrote through this broker, since the log was loaded.
	// offered is the lowest sequence that it has tried while none of its batches was known, or -1.
	offered          int32
	coordinatorEpoch int32
	epoch            int16
	count            int16
}

var unknown = producer{timestampMs: batch.NoTimestamp, txnFirstOffset: none, offered: none, coordinatorEpoch: none, epoch: none}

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
	p.timestampMs, p.offered = b.MaxTimestamp(), none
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
	census    *Census // Counts the producers that have a client.

	end int64 // The offset after the last batch that was taken in.
	// forgottenBelow is above every id that may have batches which the state does not know of.
	forgottenBelow int64
	evicted        evicted
	// clocked means that seenMs is by a broker's clock. Offline tools have none to give.
	clocked bool
}

// Latest returns one entry for each producer that has written, in order of id.
func (s *State) Latest() []SnapshotEntry {
	entries := make([]SnapshotEntry, 0, len(s.producers))
	for id, p := range s.producers {
		if p.epoch == none {
			continue
		}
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

// ApplyAt is Apply for a broker, which has seen the batch at nowMs.
func (s *State) ApplyAt(b batch.Batch, nowMs int64) (txn Ended, ended bool) {
	s.clocked = true
	return s.apply(b, nowMs)
}

// Apply takes in a batch that is in the log, and returns the transaction that it ends, if any.
func (s *State) Apply(b batch.Batch) (txn Ended, ended bool) { return s.apply(b, b.MaxTimestamp()) }

func (s *State) apply(b batch.Batch, seenMs int64) (txn Ended, ended bool) {
	s.SkipTo(b.BaseOffset())
	s.end = b.LastOffset() + 1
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
	p.seenMs = seenMs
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

// Has reports whether the producer is remembered.
func (s *State) Has(id int64) bool { return s.producers[id] != nil }

// Add remembers a producer that census has admitted for client, before its first batch is judged.
func (s *State) Add(id int64, client Client, census *Census, nowMs int64) {
	s.census = census
	p := s.getOrAdd(id)
	p.client, p.seenMs = client, nowMs
}

// Len returns the number of producers, with those that were added and have yet to write.
func (s *State) Len() int { return len(s.producers) }
