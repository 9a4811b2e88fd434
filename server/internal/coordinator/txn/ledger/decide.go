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

// ErrNeedsProducerID asks for Init to be called again with a fresh producer id.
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
	case known && claim.Current == t.previous:
		return t.Producer, nil, nil
	case known && claim.Current != t.Producer:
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
	next.State, next.previous = coordrecord.PrepareAbort, NoProducer
	if next.Producer.Epoch < math.MaxInt16 {
		next.Producer.Epoch++
	}
	return l.propose(id, next, nowMs)
}

// OwnedBy returns the state of an id, or why the producer may not change it.
func (l *Ledger) OwnedBy(id string, producer Producer) (*Txn, error) {
	switch t := l.txns[id]; {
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
	t, err := l.OwnedBy(id, producer)
	if err != nil {
		return nil, err
	}
	if l.isBusy(id) || t.Prepared() {
		return nil, kerr.ConcurrentTransactions
	}
	next := *t
	next.Partitions, next.implicit = NewPartitions(slices.Concat(t.Partitions, partitions)), false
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
	prepared := coordrecord.PrepareAbort
	if commit {
		prepared = coordrecord.PrepareCommit
	}
	switch {
	case t.State == prepared:
		return nil, nil
	case l.isBusy(id):
		return nil, kerr.ConcurrentTransactions
	case t.State == completed(prepared):
		return nil, nil
	case t.State != coordrecord.Ongoing:
		return nil, kerr.InvalidTxnState
	case t.implicit:
		// Nothing would hold its next records back until the markers are written, and they would share this one's fate.
		return l.fence(id, t, nowMs), kerr.ProducerFenced
	}
	next := *t
	next.State = prepared
	return l.propose(id, next, nowMs), nil
}

// Complete closes a prepared transaction that has all its markers.
func (l *Ledger) Complete(id string, nowMs int64) Change {
	next := *l.txns[id]
	next.State, next.Partitions = completed(next.State), nil
	return *l.propose(id, next, nowMs)
}

func completed(prepared coordrecord.TxnState) coordrecord.TxnState {
	if prepared == coordrecord.PrepareCommit {
		return coordrecord.CompleteCommit
	}
	return coordrecord.CompleteAbort
}

// AbortOverdue fences the producers whose transactions have outlived their time-out.
func (l *Ledger) AbortOverdue(nowMs int64) []Change {
	var changes []Change
	for id, t := range l.txns {
		if t.State == coordrecord.Ongoing && t.StartTimeMs < nowMs-int64(t.TimeoutMs) && !l.isBusy(id) {
			changes = append(changes, *l.fence(id, t, nowMs))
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
