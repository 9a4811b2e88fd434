// Package ledger decides what becomes of transactional ids. It has no I/O,
// clock or goroutine, and is not safe for concurrent use.
//
// A decision that alters an id yields a [Change], and takes effect only when
// the caller reports it stored. Until then the id is busy, so that it has at
// most one change under way, and nobody learns what a failover could take back.
//
//	Empty, Complete* --Add--> Ongoing --End, or a fence--> Prepare* --Complete--> Complete*
//	Empty, Complete* --Init--> Empty, at the next epoch
//
// In version 2 of the protocol (KIP-890) Join and EndV2 take the place of Add and
// End. EndV2 raises the epoch, so that no two transactions share one.
//
// Errors are the codes that the client is to get.
package ledger

import (
	"iter"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/millrace-broker/millrace/internal/coordrecord"
)

// Producer is one incarnation of a transactional id's owner.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer stands where a request names none.
var NoProducer = Producer{ID: -1, Epoch: -1}

// Txn is the state of a transactional id.
type Txn struct {
	Producer  Producer
	State     coordrecord.TxnState
	TimeoutMs int32
	// Partitions of a prepared transaction are those that still need their marker.
	Partitions                Partitions
	StartTimeMs, UpdateTimeMs int64

	// previous is the producer that asked for the current epoch, and may ask
	// again if the answer was lost. The stored record has no place for it.
	previous Producer
	// V2 says of an open transaction that its producer does not add partitions itself. Of a
	// decided one it says that the decision raised the epoch, and that the producer may have the new one.
	V2 bool
	// nextID is set in a prepared transaction that took the last epoch of its producer id.
	// Once that is complete the ids have moved up, and formerID is set.
	nextID, formerID *int64
}

// clientVersion2 is how a record says V2.
const clientVersion2 = 2

// successor returns who runs the next transaction.
func (t *Txn) successor() Producer {
	if t.nextID != nil {
		return Producer{ID: *t.nextID}
	}
	return t.Producer
}

// endedFor reports whether the transaction is the producer's, and was decided in version 2.
func (t *Txn) endedFor(producer Producer) bool {
	switch {
	case t == nil || !t.V2 || t.State == coordrecord.Empty || t.State == coordrecord.Ongoing:
		return false
	case t.formerID != nil && t.Producer.Epoch == 0:
		return producer == Producer{*t.formerID, lastGrantedEpoch}
	default:
		return producer.Epoch >= 0 && producer == Producer{t.Producer.ID, t.Producer.Epoch - 1} && t.successor().Epoch <= lastGrantedEpoch
	}
}

// Prepared reports whether the transaction is decided, and its markers are due.
func (t *Txn) Prepared() bool {
	return t.State == coordrecord.PrepareCommit || t.State == coordrecord.PrepareAbort
}

func (t *Txn) idle() bool { return t.State != coordrecord.Ongoing && !t.Prepared() }

// Record returns the form in which the state is stored.
func (t *Txn) Record() coordrecord.Txn {
	record := coordrecord.Txn{
		ProducerID: t.Producer.ID, ProducerEpoch: t.Producer.Epoch, TimeoutMs: t.TimeoutMs, State: t.State,
		Topics: t.Partitions.ByTopic(), StartTimeMs: t.StartTimeMs, UpdateTimeMs: t.UpdateTimeMs,
		PreviousProducerID: t.formerID, NextProducerID: t.nextID,
	}
	if t.V2 {
		record.ClientVersion = clientVersion2
	}
	return record
}

// Change is a state to be stored. Each must be passed to Stored or to Refused.
type Change struct {
	ID string
	// Next is nil when the id is to be forgotten.
	Next *Txn
}

// Ledger holds the ids of one partition of the state topic. A Txn that it has
// handed out never changes.
type Ledger struct {
	txns  map[string]*Txn
	busy  map[string]struct{}
	bytes atomic.Int64
}

// New returns an empty ledger.
func New() *Ledger {
	return &Ledger{txns: map[string]*Txn{}, busy: map[string]struct{}{}}
}

// Restore replays a stored record, which is nil for a tombstone.
func (l *Ledger) Restore(id string, record *coordrecord.Txn) {
	if record == nil || record.State == coordrecord.Dead {
		l.set(id, nil)
		return
	}
	t := &Txn{
		Producer: Producer{record.ProducerID, record.ProducerEpoch}, State: record.State, TimeoutMs: record.TimeoutMs,
		StartTimeMs: record.StartTimeMs, UpdateTimeMs: record.UpdateTimeMs, previous: NoProducer,
		V2: record.ClientVersion >= clientVersion2,
	}
	if t.State == coordrecord.PrepareEpochFence {
		t.State = coordrecord.PrepareAbort // Kafka never stores this state, which can lead nowhere else
	}
	if former := record.PreviousProducerID; former != nil && *former != t.Producer.ID { // Kafka also names one that has not changed
		t.formerID = former
	}
	if t.Prepared() {
		t.nextID = record.NextProducerID
	}
	if !t.idle() {
		t.Partitions = FromTopics(record.Topics)
	}
	l.set(id, t)
}

// Get returns the stored state of an id, or nil.
func (l *Ledger) Get(id string) *Txn { return l.txns[id] }

// All yields every id with its stored state, in no order.
func (l *Ledger) All() iter.Seq2[string, *Txn] { return maps.All(l.txns) }

// Stored makes a change take effect.
func (l *Ledger) Stored(c Change) {
	delete(l.busy, c.ID)
	l.set(c.ID, c.Next)
}

// Refused drops a change that certainly did not reach the log.
func (l *Ledger) Refused(c Change) { delete(l.busy, c.ID) }

// Marked notes the partitions in which a prepared transaction has its marker.
func (l *Ledger) Marked(id string, done Partitions) {
	next := *l.txns[id]
	next.Partitions = slices.DeleteFunc(slices.Clone(next.Partitions), done.Contains)
	l.set(id, &next)
}

// Bytes returns about how much memory the ids take. Unlike the rest, it is safe for concurrent use.
func (l *Ledger) Bytes() int { return int(l.bytes.Load()) }

// set forgets the id if t is nil.
func (l *Ledger) set(id string, t *Txn) {
	l.bytes.Add(int64(t.Bytes(id) - l.txns[id].Bytes(id)))
	if t == nil {
		delete(l.txns, id)
	} else {
		l.txns[id] = t
	}
}

// PrepaidPartitions is how many partitions an id is counted as having at least.
const PrepaidPartitions = 4

// Bytes returns about how much memory the state of an id takes.
func (t *Txn) Bytes(id string) int {
	const txnBytes, partitionBytes = 256, 64
	if t == nil {
		return 0
	}
	bytes := txnBytes + len(id) + partitionBytes*max(len(t.Partitions), PrepaidPartitions)
	for i, p := range t.Partitions {
		if i >= PrepaidPartitions && p.Topic != t.Partitions[i-1].Topic {
			bytes += len(p.Topic)
		}
	}
	return bytes
}

func (l *Ledger) isBusy(id string) bool {
	_, busy := l.busy[id]
	return busy
}

func (l *Ledger) propose(id string, next Txn, nowMs int64) *Change {
	next.UpdateTimeMs = nowMs
	l.busy[id] = struct{}{}
	return &Change{id, &next}
}
