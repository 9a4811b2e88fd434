package producers

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/millrace-broker/millrace/segment/batch"
)

// The reasons to refuse a producer's batch.
var (
	ErrOutOfOrderSequence = errors.New("out of order sequence number")
	ErrFirstBatchMissing  = errors.New("an earlier batch of the producer may be on its way")
	ErrProducerFenced     = errors.New("producer epoch is stale")
	ErrCoordinatorFenced  = errors.New("transaction coordinator epoch is stale")
	ErrInvalidTxnState    = errors.New("invalid transaction state")
)

// verification is a question to the coordinator (KIP-890) whose answer has not been used yet.
type verification struct {
	token          uint64
	startedMs      int64
	lowestSequence int32
	epoch          int16
}

// lastToken makes tokens unique across logs, so none outlives a truncation or a move.
var lastToken atomic.Uint64

// BeginVerification returns the token that the producer's next transactional
// batch must bring, or 0 if its transaction is already open here.
func (s *State) BeginVerification(id int64, epoch int16, sequence int32, nowMs int64) uint64 {
	if p := s.producers[id]; p != nil && p.inTransaction(epoch) {
		return 0
	}
	v, ok := s.pending[id]
	switch {
	case !ok:
		v = verification{token: lastToken.Add(1), startedMs: nowMs, lowestSequence: sequence, epoch: epoch}
	case epoch > v.epoch, epoch == v.epoch && sequence < v.lowestSequence:
		v.epoch, v.lowestSequence = epoch, sequence
	}
	if s.pending == nil {
		s.pending = map[int64]verification{}
	}
	s.pending[id] = v
	return v.token
}

func (p *producer) inTransaction(epoch int16) bool {
	return p.txnFirstOffset != none && p.epoch == epoch
}

// Stage judges a run of batches as if those it has accepted were already written.
type Stage struct {
	staged []staged
}

type staged struct {
	producer
	id int64
	// verified is set once a staged batch has used up, or voided, the pending verification.
	verified bool
}

// Rules say how far a batch's sender is trusted.
type Rules struct {
	CheckSequence       bool
	RequireVerification bool
	Token               uint64
	// TransactionV2 means that the batch's transaction shares its epoch with no other.
	TransactionV2 bool
	// MayOvertake means that the producer may have had an earlier batch refused just now.
	MayOvertake bool
	NowMs       int64
}

// Reset forgets the accepted batches.
func (st *Stage) Reset() { st.staged = st.staged[:0] }

// Check judges a batch that has its offsets. If the batch repeats an earlier
// one, that one is returned; otherwise it is staged unless there is an error.
// If its sequence is to be checked, the state must have its producer.
func (st *Stage) Check(s *State, b batch.Batch, rules Rules) (original Written, duplicate bool, err error) {
	if b.ProducerID() <= batch.NoProducerID {
		return original, false, nil
	}
	p := st.get(s, b.ProducerID())
	if rules.CheckSequence {
		if original, duplicate = p.find(b); duplicate {
			s.producers[p.id].seenMs = rules.NowMs // It is still retrying.
			return original, true, nil
		}
	}
	if b.ProducerEpoch() < p.epoch {
		return original, false, fmt.Errorf("%w: producer %d sent epoch %d after %d", ErrProducerFenced, p.id, b.ProducerEpoch(), p.epoch)
	}
	var marker *batch.Marker
	if b.IsControl() {
		var m batch.Marker
		m, err = p.checkMarker(b, rules)
		marker = &m
	} else {
		err = p.checkData(s, b, rules)
	}
	if err == nil {
		p.apply(b, marker)
		p.verified = p.verified || b.IsTransactional()
	}
	return original, false, err
}

func (st *Stage) get(s *State, id int64) *staged {
	for i := len(st.staged) - 1; i >= 0; i-- {
		if st.staged[i].id == id {
			return &st.staged[i]
		}
	}
	p := s.producers[id]
	if p == nil {
		p = &unknown
	}
	st.staged = append(st.staged, staged{producer: *p, id: id})
	return &st.staged[len(st.staged)-1]
}

func (p *producer) find(b batch.Batch) (Written, bool) {
	if b.ProducerEpoch() == p.epoch {
		for _, w := range p.batches[:p.count] {
			if w.LastSequence == b.LastSequence() && int64(w.OffsetDelta) == b.LastOffset()-b.BaseOffset() {
				return w, true
			}
		}
	}
	return Written{}, false
}

func (p *staged) checkMarker(b batch.Batch, rules Rules) (batch.Marker, error) {
	m, err := b.Marker()
	if err == nil && m.CoordinatorEpoch < p.coordinatorEpoch {
		err = fmt.Errorf("%w: a marker for producer %d has epoch %d after %d", ErrCoordinatorFenced, p.id, m.CoordinatorEpoch, p.coordinatorEpoch)
	}
	// The marker has raised the epoch, so a transaction that is open in that epoch is the next one.
	if err == nil && rules.TransactionV2 && p.inTransaction(b.ProducerEpoch()) {
		err = fmt.Errorf("%w: a marker for producer %d is of the transaction before epoch %d", ErrProducerFenced, p.id, p.epoch)
	}
	return m, err
}

func (p *staged) checkData(s *State, b batch.Batch, rules Rules) error {
	v, pending := s.pending[p.id]
	pending = pending && !p.verified
	needsToken := rules.RequireVerification || rules.TransactionV2
	if b.IsTransactional() && needsToken && !p.inTransaction(b.ProducerEpoch()) && (!pending || v.token != rules.Token) {
		return fmt.Errorf("%w: the coordinator has not confirmed a transaction of producer %d here", ErrInvalidTxnState, p.id)
	}
	if rules.CheckSequence {
		// Where the last sequence is known, a lower one that was offered is only a late duplicate.
		if pending && b.BaseSequence() > v.lowestSequence && !p.knowsSequence(b.ProducerEpoch()) {
			return p.outOfOrder(b, v.lowestSequence) // An earlier batch is being retried after a failed verification.
		}
		// The sequence is checked even so, to note which batch is the producer's earliest.
		if err := cmp.Or(s.evicted.check(&p.producer, b, rules.NowMs), p.checkSequence(s, b, rules)); err != nil {
			return err
		}
	}
	if !b.IsTransactional() && p.txnFirstOffset != none {
		return fmt.Errorf("%w: producer %d wrote outside its open transaction", ErrInvalidTxnState, p.id)
	}
	return nil
}

func (p *staged) checkSequence(s *State, b batch.Batch, rules Rules) error {
	var due int32
	switch sameEpoch := p.epoch == b.ProducerEpoch(); {
	case p.knowsSequence(b.ProducerEpoch()):
		due = p.nextSequence()
	case rules.TransactionV2 && b.IsTransactional(): // The epoch began with this transaction, so nothing of it can have been forgotten.
	case p.epoch == none, sameEpoch && s.mayHaveForgotten(p.id): // A marker tells the epoch, but no sequence.
		return s.checkFirst(b, rules)
	}
	if b.BaseSequence() != due {
		return p.outOfOrder(b, due)
	}
	return nil
}

func (p *producer) knowsSequence(epoch int16) bool { return p.epoch == epoch && p.count > 0 }

func (p *producer) nextSequence() int32 {
	return int32((int64(p.last().LastSequence) + 1) & math.MaxInt32)
}

func (p *staged) outOfOrder(b batch.Batch, due int32) error {
	return fmt.Errorf("%w: producer %d sent %d where %d was due", ErrOutOfOrderSequence, p.id, b.BaseSequence(), due)
}

// NoteRefused takes in a batch that was refused without being judged, so that later ones go on waiting for it.
func (s *State) NoteRefused(b batch.Batch, nowMs int64) {
	sequence := b.BaseSequence()
	if p := s.producers[b.ProducerID()]; p != nil && 0 <= sequence && sequence < p.offered {
		p.offered, p.seenMs = sequence, nowMs
	}
}

// firstBatchWaitMs is how long a producer that is new to a log has to bring sequence 0.
const firstBatchWaitMs = 5000

// checkFirst judges the sequence of a producer none of whose batches is known. If a
// batch were stored ahead of an earlier one that is being retried, that would be lost.
//
// Clients retry their earliest batch first, so one that keeps offering the same sequence
// has nothing earlier, and is let in: the log has forgotten it, or its batches went
// with a deleted topic of this name or in an unclean election.
func (s *State) checkFirst(b batch.Batch, rules Rules) error {
	id, sequence := b.ProducerID(), b.BaseSequence()
	p := s.producers[id]
	firstTry := p.offered == none
	waited := !firstTry && rules.NowMs-p.seenMs >= firstBatchWaitMs
	if firstTry || sequence < p.offered {
		p.offered, p.seenMs = sequence, rules.NowMs
		waited = false
	}
	switch {
	case sequence == 0:
		p.seenMs = rules.NowMs // Its write may fail, and then later batches must go on waiting.
		return nil
	case sequence > p.offered:
		// The lower one may have been given up. If it does not come back, it must not block this one for good.
		if waited {
			p.offered, p.seenMs = sequence, rules.NowMs
		}
	case waited, s.mayHaveForgotten(id) && (!firstTry || !rules.MayOvertake):
		return nil
	}
	return fmt.Errorf("%w: producer %d begins with sequence %d", ErrFirstBatchMissing, id, sequence)
}
