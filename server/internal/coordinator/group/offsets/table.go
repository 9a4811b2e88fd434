// Package offsets holds the committed offsets of one group, as a function of its
// records in the log. Loading and serving feed a Table through the same calls,
// so a new coordinator arrives at what the old one had. Of two commits for a
// partition, the one written later stands, whichever transaction ends first.
//
// A Table has no I/O or clock, and is not safe for concurrent use.
package offsets

import (
	"iter"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/coordrecord"
)

// About what a topic takes besides its name, and a slot besides its note.
const topicBytes, slotBytes = 512, 160

// Table is a group's offsets. The zero value has none.
type Table struct {
	topics map[string]map[int32]*slot
	// open lists, for each producer, where its transaction may have something pending.
	open  map[int64][]kafka.Partition
	bytes int
}

// slot is all that concerns one partition. It exists only while something does.
type slot struct {
	commit    commit
	committed bool
	orphaned  bool      // the commit is for a deleted topic, and only awaits its tombstone
	writes    int32     // on their way to the log
	pending   []pending // at most one for each producer
}

type commit struct {
	coordrecord.Offset
	logOffset int64
}

type pending struct {
	commit
	producerID int64
}

func (s *slot) stable() bool { return s.writes == 0 && len(s.pending) == 0 }

func (t *Table) accept(s *slot, c commit) {
	if !s.committed || c.logOffset > s.commit.logOffset {
		t.bytes += len(c.Metadata) - len(s.commit.Metadata)
		s.commit, s.committed, s.orphaned = c, true, false
	}
}

func (s *slot) pendingOf(producerID int64) int {
	return slices.IndexFunc(s.pending, func(p pending) bool { return p.producerID == producerID })
}

func (t *Table) find(p kafka.Partition) *slot { return t.topics[p.Topic][p.Index] }

func (t *Table) findOrAdd(p kafka.Partition) *slot {
	if s := t.find(p); s != nil {
		return s
	}
	if t.topics == nil {
		t.topics = map[string]map[int32]*slot{}
	}
	if t.topics[p.Topic] == nil {
		t.topics[p.Topic] = map[int32]*slot{}
		t.bytes += topicBytes + len(p.Topic)
	}
	s := &slot{}
	t.bytes += slotBytes
	t.topics[p.Topic][p.Index] = s
	return s
}

func (t *Table) dropIfUnused(p kafka.Partition, s *slot) {
	if !s.committed && s.stable() {
		t.bytes -= slotBytes
		delete(t.topics[p.Topic], p.Index)
		if len(t.topics[p.Topic]) == 0 {
			delete(t.topics, p.Topic)
			t.bytes -= topicBytes + len(p.Topic)
		}
	}
}

func (t *Table) slots() iter.Seq2[kafka.Partition, *slot] {
	return func(yield func(kafka.Partition, *slot) bool) {
		for topic, slots := range t.topics {
			for index, s := range slots {
				if !yield(kafka.Partition{Topic: topic, Index: index}, s) {
					return
				}
			}
		}
	}
}

// BeginWrite notes that a record for p is on its way to the log.
func (t *Table) BeginWrite(p kafka.Partition) { t.findOrAdd(p).writes++ }

// EndWrite follows each BeginWrite, once the record has been applied or has failed.
func (t *Table) EndWrite(p kafka.Partition) {
	s := t.find(p)
	s.writes--
	t.dropIfUnused(p, s)
}

// Commit applies the record at logOffset.
func (t *Table) Commit(p kafka.Partition, offset coordrecord.Offset, logOffset int64) {
	t.accept(t.findOrAdd(p), commit{offset, logOffset})
}

// Delete applies a tombstone. It takes pending commits with it, as compaction would.
func (t *Table) Delete(p kafka.Partition) {
	if s := t.find(p); s != nil {
		t.bytes -= len(s.commit.Metadata)
		*s = slot{writes: s.writes}
		t.dropIfUnused(p, s)
	}
}

// Stage applies the record at logOffset, which is part of a producer's transaction.
func (t *Table) Stage(producerID int64, p kafka.Partition, offset coordrecord.Offset, logOffset int64) {
	s, staged := t.findOrAdd(p), pending{commit{offset, logOffset}, producerID}
	if i := s.pendingOf(producerID); i >= 0 {
		s.pending[i] = staged
		return
	}
	if t.open == nil {
		t.open = map[int64][]kafka.Partition{}
	}
	s.pending = append(s.pending, staged)
	t.open[producerID] = append(t.open[producerID], p)
}

// EndTransaction applies a marker, and may do so again or late: what the producer
// wrote after the marker stays pending, in which case more is true.
func (t *Table) EndTransaction(producerID int64, committed bool, markerOffset int64) (more bool) {
	left := slices.DeleteFunc(t.open[producerID], func(p kafka.Partition) (ended bool) {
		s := t.find(p)
		if s == nil {
			return true
		}
		i := s.pendingOf(producerID)
		if i < 0 || s.pending[i].logOffset > markerOffset {
			return i < 0
		}
		if committed {
			t.accept(s, s.pending[i].commit)
		}
		s.pending = slices.Delete(s.pending, i, i+1)
		t.dropIfUnused(p, s)
		return true
	})
	if len(left) == 0 {
		delete(t.open, producerID)
		return false
	}
	t.open[producerID] = left
	return true
}

// Get returns the offset committed for p, if any, and whether it is safe from a write or transaction under way.
func (t *Table) Get(p kafka.Partition) (offset coordrecord.Offset, found, stable bool) {
	s := t.find(p)
	if s == nil {
		return offset, false, true
	}
	return s.commit.Offset, s.committed && !s.orphaned, s.stable()
}

// All yields the offsets that Get finds, in no order.
func (t *Table) All() iter.Seq2[kafka.Partition, coordrecord.Offset] {
	return func(yield func(kafka.Partition, coordrecord.Offset) bool) {
		for p, s := range t.slots() {
			if s.committed && !s.orphaned && !yield(p, s.commit.Offset) {
				return
			}
		}
	}
}

// Identify gives a committed offset the topic id that its record lacks.
func (t *Table) Identify(p kafka.Partition, id kafka.TopicID) { t.find(p).commit.TopicID = id }

// Has reports whether the log has, or is about to have, an offset for p.
func (t *Table) Has(p kafka.Partition) bool { return t.find(p) != nil }

// Bytes returns about how much memory the committed offsets take.
func (t *Table) Bytes() int { return t.bytes }

// Grows reports whether committing offset would add to Bytes.
func (t *Table) Grows(p kafka.Partition, offset coordrecord.Offset) bool {
	s := t.find(p)
	return s == nil || len(offset.Metadata) > len(s.commit.Metadata)
}

// Len returns the number of partitions for which Has is true.
func (t *Table) Len() (n int) {
	for _, slots := range t.topics {
		n += len(slots)
	}
	return n
}

// IsEmpty is a quicker Len() == 0.
func (t *Table) IsEmpty() bool { return len(t.topics) == 0 }

// Partitions returns those for which Has is true, in no order.
func (t *Table) Partitions() []kafka.Partition {
	partitions := make([]kafka.Partition, 0, t.Len())
	for p := range t.slots() {
		partitions = append(partitions, p)
	}
	return partitions
}
