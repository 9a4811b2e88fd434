package producers

import "slices"

// What Kafka's snapshot has no field for is kept in notes: entries with a negative
// producer id and no batch. A note's value is its timestamp, negated, so Kafka drops
// it as an expired producer when it loads the file.
const (
	// forgottenNote holds State.forgottenBelow. It comes first in every snapshot that has notes.
	forgottenNote = -1
	// seenNote holds seenMs of the producer after it, unless that is near the producer's timestamp.
	seenNote = -2
	nearMs   = 1000
	// These hold the fields of State.evicted, if it has any producers.
	evictedIDNote, evictedEpochNote, evictedSeenNote = -3, -4, -5
)

// IsNote reports whether the entry describes no producer.
func (e SnapshotEntry) IsNote() bool { return e.ProducerID < 0 }

func note(kind, value int64) SnapshotEntry {
	return SnapshotEntry{
		ProducerID: kind, TimestampMs: -value,
		Epoch: none, LastSequence: none, LastOffset: none, CoordinatorEpoch: none, TxnFirstOffset: none,
	}
}

// Restore returns the state that a snapshot holds.
func Restore(entries []SnapshotEntry) State {
	s := State{forgottenBelow: anyID}
	seen := map[int64]int64{}
	for i, e := range entries {
		switch {
		case !e.IsNote():
			s.getOrAdd(e.ProducerID).restore(e)
		case e.ProducerID == forgottenNote:
			s.forgottenBelow = min(-e.TimestampMs, anyID)
		case e.ProducerID == seenNote && i+1 < len(entries):
			seen[entries[i+1].ProducerID] = -e.TimestampMs
		case e.ProducerID == evictedIDNote:
			s.evicted.idBelow = -e.TimestampMs
		case e.ProducerID == evictedEpochNote:
			s.evicted.epoch = int16(-e.TimestampMs)
		case e.ProducerID == evictedSeenNote:
			s.evicted.seenMs = -e.TimestampMs
		}
	}
	for id, p := range s.producers {
		if ms, noted := seen[id]; noted {
			p.seenMs = ms
		}
		if p.txnFirstOffset != none {
			s.open = append(s.open, p.txnFirstOffset)
		}
	}
	slices.Sort(s.open)
	return s
}

// RestoreAt is Restore for a broker. The snapshot is of the batches below offset, and
// was written at writtenMs. If it has no notes, all its producers count as seen then.
func RestoreAt(entries []SnapshotEntry, offset, writtenMs int64) State {
	s := Restore(entries)
	s.end, s.clocked = offset, true
	if len(entries) > 0 && entries[0].ProducerID != forgottenNote {
		for _, p := range s.producers {
			p.seenMs = writtenMs
		}
	}
	return s
}

func (p *producer) restore(e SnapshotEntry) {
	if p.epoch != e.Epoch {
		p.count = 0
	}
	p.epoch, p.coordinatorEpoch = e.Epoch, e.CoordinatorEpoch
	p.timestampMs, p.seenMs = e.TimestampMs, e.TimestampMs
	p.txnFirstOffset = max(e.TxnFirstOffset, none)
	if e.LastOffset >= 0 {
		p.remember(Written{e.LastOffset, e.TimestampMs, e.LastSequence, e.OffsetDelta})
	}
}

// Snapshot returns every remembered batch, so that a retry is recognised after a restart too.
func (s *State) Snapshot() []SnapshotEntry {
	var entries []SnapshotEntry
	if s.clocked {
		entries = append(entries, note(forgottenNote, s.forgottenBelow))
	}
	if e := s.evicted; s.clocked && e.idBelow > 0 {
		entries = append(entries,
			note(evictedIDNote, e.idBelow), note(evictedEpochNote, int64(e.epoch)), note(evictedSeenNote, e.seenMs))
	}
	for _, last := range s.Latest() {
		p := s.producers[last.ProducerID]
		if s.clocked && (p.timestampMs < p.seenMs-nearMs || p.timestampMs > p.seenMs+nearMs) {
			entries = append(entries, note(seenNote, p.seenMs))
		}
		for _, w := range p.batches[:max(p.count-1, 0)] {
			e := last
			e.LastSequence, e.LastOffset, e.OffsetDelta, e.TimestampMs = w.LastSequence, w.LastOffset, w.OffsetDelta, w.TimestampMs
			entries = append(entries, e)
		}
		entries = append(entries, last)
	}
	return entries
}

// SnapshotBelow stands in for the snapshot at an earlier offset, if the batches below that have been deleted and cannot be
// replayed. It lacks the transactions that have ended since, and the batches that five later ones have pushed out.
func (s *State) SnapshotBelow(offset int64) []SnapshotEntry {
	past := State{forgottenBelow: anyID, evicted: s.evicted, clocked: s.clocked}
	for id, now := range s.producers {
		p := past.getOrAdd(id)
		*p = *now
		for p.count > 0 && p.last().LastOffset >= offset {
			p.count--
		}
		if p.txnFirstOffset >= offset {
			p.txnFirstOffset = none
		}
	}
	return past.Snapshot()
}
