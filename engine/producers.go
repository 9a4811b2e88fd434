package engine

import (
	"time"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Producer is what a log knows of an idempotent producer.
type Producer struct {
	ID               int64
	Epoch            int16
	LastSequence     int32
	LastTimestampMs  int64
	CoordinatorEpoch int32
	// TxnFirstOffset is where its open transaction began, or -1.
	TxnFirstOffset int64
}

// Producers lists the producers that have not expired, in order of id.
func (l *Log) Producers() []Producer {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	var list []Producer
	for _, e := range l.producers.Latest() {
		list = append(list, Producer{
			ID: e.ProducerID, Epoch: e.Epoch, LastSequence: e.LastSequence, LastTimestampMs: e.TimestampMs,
			CoordinatorEpoch: e.CoordinatorEpoch, TxnFirstOffset: e.TxnFirstOffset,
		})
	}
	return list
}

// NoteRefused tells the log of appends that its caller has refused, and that their producers will retry.
// A producer that has yet to write here then cannot begin with a later batch.
func (l *Log) NoteRefused(appends []Append) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	nowMs := time.Now().UnixMilli()
	for _, a := range appends {
		if len(a.Records) >= batch.HeaderSize {
			l.producers.NoteRefused(batch.Batch(a.Records), nowMs)
		}
	}
}

// VerificationToken ties a coordinator's confirmation to an append. The zero value is no token.
type VerificationToken uint64

// BeginVerification is called before asking the coordinator whether a producer's
// transaction includes this log (KIP-890). If it says yes, the append brings the
// token. A marker in between voids it. No token is needed within an open transaction.
func (l *Log) BeginVerification(producerID int64, epoch int16, sequence int32) (token VerificationToken, needed bool) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	token = VerificationToken(l.producers.BeginVerification(producerID, epoch, sequence, time.Now().UnixMilli()))
	return token, token != 0
}

func (l *Log) expireProducers(now time.Time) {
	l.forgetProducersIdleSince(now.Add(-l.dir.engine.producerExpiration()))
}

func (l *Log) forgetProducersIdleSince(since time.Time) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.producers.Expire(since.UnixMilli())
	l.nextForgetting = 0
	if l.check() == nil {
		l.countProducers(l.producers.Len())
	}
}

// setProducers replaces the producer state. It needs appendMu.
func (l *Log) setProducers(state producers.State) {
	l.producers.Disown()
	l.producers = state
}

// applyToProducers takes in a batch that is in the log. If it is an abort
// marker, that is recorded in the index of indexed, unless that is nil.
//
// When a replayed batch arrived is not known, and its own timestamp may be anything, so it counts as new.
func (l *Log) applyToProducers(b batch.Batch, indexed *segment.Segment) {
	l.applyToProducersAt(b, indexed, time.Now())
}

func (l *Log) applyToProducersAt(b batch.Batch, indexed *segment.Segment, now time.Time) {
	txn, ended := l.producers.ApplyAt(b, now.UnixMilli())
	l.boundProducers()
	if !ended {
		return
	}
	if txn.Aborted && indexed != nil {
		indexed.AddAbort(txn.AbortEntry)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stability.end(txn.FirstOffset, txn.LastOffset)
}
