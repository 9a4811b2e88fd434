package engine

import (
	"slices"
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
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.producers.Expire(now.UnixMilli() - l.dir.engine.producerExpiration().Milliseconds())
	l.nextForgetting = 0
	if l.check() == nil {
		l.countProducers(l.producers.Len())
	}
}

// applyToProducers takes in a batch that is in the log. If it is an abort
// marker, that is recorded in the index of indexed, unless that is nil.
func (l *Log) applyToProducers(b batch.Batch, indexed *segment.Segment) {
	txn, ended := l.producers.Apply(b)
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

// stability tracks the first offset whose transaction is not decided for good.
// A marker decides only once it is below the high watermark.
type stability struct {
	firstOpen int64
	// ended holds transactions whose markers are not committed, rising in both
	// offsets. One that began after a later-ending one can never come first.
	ended []endedTxn
}

type endedTxn struct{ first, marker int64 }

func (s *stability) reset(firstOpen int64) { s.firstOpen, s.ended = firstOpen, nil }

func (s *stability) end(first, marker int64) {
	n := len(s.ended)
	for n > 0 && s.ended[n-1].first >= first {
		n--
	}
	s.ended = append(s.ended[:n], endedTxn{first, marker})
}

func (s *stability) commit(highWatermark int64) {
	n := 0
	for n < len(s.ended) && s.ended[n].marker < highWatermark {
		n++
	}
	s.ended = slices.Delete(s.ended, 0, n)
}

func (s *stability) firstUndecided() int64 {
	firstEnded := int64(producers.NoOffset)
	if len(s.ended) > 0 {
		firstEnded = s.ended[0].first
	}
	return min(s.firstOpen, firstEnded)
}
