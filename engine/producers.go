package engine

import (
	"time"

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

// leastProducerShare is how many producers a log may remember, however many the others do.
const leastProducerShare = 16

// boundProducers keeps the engine near Options.MaxProducers. Only a log with more
// than its share forgets, so a flood of ids costs other logs nothing. It needs appendMu.
func (l *Log) boundProducers() {
	e, count := l.dir.engine, l.producers.Len()
	if count == int(l.countedProducers.Load()) {
		return
	}
	if l.countProducers(count) <= int64(e.opts.MaxProducers) || count < l.nextForgetting {
		return
	}
	e.mu.RLock()
	share := max(e.opts.MaxProducers/max(len(e.current), 1), leastProducerShare)
	e.mu.RUnlock()
	if count <= share {
		return
	}
	// A quarter at a time keeps the cost of finding them flat.
	forgotten := l.producers.ForgetIdlest(count / 4)
	l.countProducers(count - forgotten)
	l.nextForgetting = count - forgotten + count/8
	e.forgettingWarning.Do(func() {
		e.opts.Logger.Warn("forgot the idlest producers, whose retries could now be written twice; "+
			"have clients reuse their producers, or raise millrace.max.producers", "partition", l.partition, "forgotten", forgotten)
	})
}

// countProducers notes how many the log has, and returns how many the engine has.
func (l *Log) countProducers(count int) int64 {
	return l.dir.engine.producers.Add(int64(count) - l.countedProducers.Swap(int64(count)))
}
