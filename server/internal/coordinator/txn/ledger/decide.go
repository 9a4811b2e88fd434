package ledger

import (
	"errors"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
)

// lastGrantedEpoch leaves one epoch over, with which its holder can be fenced.
const lastGrantedEpoch = math.MaxInt16 - 1

// ErrNeedsProducerID asks for Init or EndV2 to be called again with a fresh producer id.
var ErrNeedsProducerID = errors.New("a fresh producer id is needed")

// Claim is a producer's request for the next epoch of a transactional id.
type Claim struct {
	// Current is who the producer has been so far (KIP-360), or NoProducer if it has just started.
	Current   Producer
	TimeoutMs int32
	// FreshID is an unused producer id, or -1.
	FreshID int64
}

// Init returns the producer that the claimant is once the change, if any, is stored.
//
// An open transaction is aborted first, markers and all, so that the abort
// cannot swallow records of the new epoch. Init then returns that change
// together with CONCURRENT_TRANSACTIONS.
func (l *Ledger) Init(id string, claim Claim, nowMs int64) (Producer, *Change, error) {
	t := l.txns[id]
	known := claim.Current != NoProducer
	switch {
	case l.isBusy(id):
		return NoProducer, nil, kerr.ConcurrentTransactions
	case t == nil:
	case known && (claim.Current == t.previous || t.endedFor(claim.Current)):
		return t.successor(), nil, nil
	case known && claim.Current != t.successor():
		return NoProducer, nil, kerr.ProducerFenced
	case t.Prepared():
		return NoProducer, nil, kerr.ConcurrentTransactions
	case t.State == coordrecord.Ongoing:
		return NoProducer, l.fence(id, t, nowMs), kerr.ConcurrentTransactions
	}

	granted := Producer{ID: claim.FreshID}
	if t != nil && t.Producer.Epoch < lastGrantedEpoch {
		granted = Producer{t.Producer.ID, t.Producer.Epoch + 1}
	} else if claim.FreshID < 0 {
		return NoProducer, nil, ErrNeedsProducerID
	}
	next := Txn{Producer: granted, State: coordrecord.Empty, TimeoutMs: claim.TimeoutMs, StartTimeMs: -1, previous: claim.Current}
	return granted, l.propose(id, next, nowMs), nil
}

// fence aborts an open transaction at an epoch that no producer holds.
func (l *Ledger) fence(id string, t *Txn, nowMs int64) *Change {
	next := *t
	next.State, next.previous, next.V2 = coordrecord.PrepareAbort, NoProducer, false
	if next.Producer.Epoch < math.MaxInt16 {
		next.Producer.Epoch++
	}
	return l.propose(id, next, nowMs)
}

// OwnedBy returns the state of an id, or why the producer may not change it.
func (l *Ledger) OwnedBy(id string, producer Producer) (*Txn, error) {
	switch t := l.txns[id]; {
	case t != nil && t.nextID != nil && producer == t.successor():
		return nil, kerr.ConcurrentTransactions
	case t != nil && t.formerID != nil && producer.ID == *t.formerID:
		return nil, kerr.ProducerFenced
	case t == nil || t.Producer.ID != producer.ID:
		return nil, kerr.InvalidProducerIDMapping
	case t.Producer.Epoch != producer.Epoch:
		return nil, kerr.ProducerFenced
	default:
		return t, nil
	}
}

// Add puts partitions in the producer's transaction, and begins one if none is open.
func (l *Ledger) Add(id string, producer Producer, partitions Partitions, nowMs int64) (*Change, error) {
	return l.add(id, producer, partitions, false, nowMs)
}

// Join is Add by the leader of the partitions, for a producer of version 2 that writes to them.
func (l *Ledger) Join(id string, producer Producer, partitions Partitions, nowMs int64) (*Change, error) {
	return l.add(id, producer, partitions, true, nowMs)
}

func (l *Ledger) add(id string, producer Producer, partitions Partitions, v2 bool, nowMs int64) (*Change, error) {
	t, err := l.OwnedBy(id, producer)
	if err != nil {
		return nil, err
	}
	if l.isBusy(id) || t.Prepared() {
		return nil, kerr.ConcurrentTransactions
	}
	next := *t
	next.Partitions, next.V2, next.formerID = NewPartitions(slices.Concat(t.Partitions, partitions)), v2, nil
	if t.idle() {
		next.State, next.StartTimeMs = coordrecord.Ongoing, nowMs
	} else if len(next.Partitions) == len(t.Partitions) {
		return nil, nil
	}
	return l.propose(id, next, nowMs), nil
}

// Open returns the partitions of the producer's open transaction. A change under
// way does not matter: if it ends the transaction, its marker voids the answer.
func (l *Ledger) Open(id string, producer Producer) (Partitions, error) {
	t, err := l.OwnedBy(id, producer)
	if err != nil {
		return nil, err
	}
	if t.Prepared() {
		return nil, kerr.ConcurrentTransactions
	}
	return t.Partitions, nil
}

// End decides the producer's transaction. Asking again for a decision that is
// stored succeeds, whether or not its markers are written.
func (l *Ledger) End(id string, producer Producer, commit bool, nowMs int64) (*Change, error) {
	t, err := l.OwnedBy(id, producer)
	if err != nil {
		return nil, err
	}
	prepared := preparedTo(commit)
	switch {
	case t.State == prepared:
		return nil, nil
	case l.isBusy(id):
		return nil, kerr.ConcurrentTransactions
	case t.State == completed(prepared):
		return nil, nil
	case t.State != coordrecord.Ongoing:
		return nil, kerr.InvalidTxnState
	case t.V2:
		// Nothing would hold its next records back until the markers are written, and they would share this one's fate.
		return l.fence(id, t, nowMs), kerr.ProducerFenced
	}
	next := *t
	next.State = prepared
	return l.propose(id, next, nowMs), nil
}

// EndV2 decides the producer's transaction and raises the epoch. It returns who the producer is once the
// change, if any, is stored. FreshID is an unused producer id, or -1.
//
// An abort needs no open transaction: the producer cannot know whether a write that failed has begun one.
func (l *Ledger) EndV2(id string, producer Producer, commit bool, freshID, nowMs int64) (Producer, *Change, error) {
	prepared := preparedTo(commit)
	if t := l.txns[id]; t.endedFor(producer) {
		if t.State != prepared && t.State != completed(prepared) {
			return NoProducer, nil, kerr.InvalidTxnState
		}
		return t.successor(), nil, nil
	}
	t, err := l.OwnedBy(id, producer)
	switch {
	case err != nil:
		return NoProducer, nil, err
	case producer.Epoch > lastGrantedEpoch:
		return NoProducer, nil, kerr.ProducerFenced
	case l.isBusy(id) || t.Prepared():
		return NoProducer, nil, kerr.ConcurrentTransactions
	case t.idle() && commit:
		return NoProducer, nil, kerr.InvalidTxnState
	case producer.Epoch == lastGrantedEpoch && freshID < 0:
		return NoProducer, nil, ErrNeedsProducerID
	}
	next := *t
	next.State, next.V2, next.previous, next.formerID = prepared, true, NoProducer, nil
	next.Producer.Epoch++
	if t.idle() {
		next.StartTimeMs = nowMs
	}
	if producer.Epoch == lastGrantedEpoch {
		next.nextID = new(freshID)
	}
	return next.successor(), l.propose(id, next, nowMs), nil
}

// Complete closes a prepared transaction that has all its markers.
func (l *Ledger) Complete(id string, nowMs int64) Change {
	next := *l.txns[id]
	next.State, next.Partitions = completed(next.State), nil
	if next.nextID != nil {
		next.Producer, next.formerID, next.nextID = next.successor(), new(next.Producer.ID), nil
	}
	return *l.propose(id, next, nowMs)
}

func preparedTo(commit bool) coordrecord.TxnState {
	if commit {
		return coordrecord.PrepareCommit
	}
	return coordrecord.PrepareAbort
}

func completed(prepared coordrecord.TxnState) coordrecord.TxnState {
	if prepared == coordrecord.PrepareCommit {
		return coordrecord.CompleteCommit
	}
	return coordrecord.CompleteAbort
}

// AbortOverdue fences the producers whose transactions have outlived their time-out.
// One of version 2 can still abort, and so go on at the new epoch, since nobody else has claimed the id.
func (l *Ledger) AbortOverdue(nowMs int64) []Change {
	var changes []Change
	for id, t := range l.txns {
		if t.State == coordrecord.Ongoing && t.StartTimeMs < nowMs-int64(t.TimeoutMs) && !l.isBusy(id) {
			change := l.fence(id, t, nowMs)
			change.Next.V2 = t.V2 && t.Producer.Epoch < lastGrantedEpoch
			changes = append(changes, *change)
		}
	}
	return changes
}

// Expire forgets the ids that have no transaction, and have not changed after cutoffMs.
func (l *Ledger) Expire(cutoffMs int64) []Change {
	var changes []Change
	for id, t := range l.txns {
		if t.idle() && t.UpdateTimeMs <= cutoffMs && !l.isBusy(id) {
			l.busy[id] = struct{}{}
			changes = append(changes, Change{ID: id})
		}
	}
	return changes
}
