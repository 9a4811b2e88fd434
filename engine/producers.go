package engine

import (
	"net/netip"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/producers"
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
func (l Replica) Producers() []Producer {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	var list []Producer
	for _, e := range l.local.Producers.Latest() {
		list = append(list, Producer{
			ID: e.ProducerID, Epoch: e.Epoch, LastSequence: e.LastSequence, LastTimestampMs: e.TimestampMs,
			CoordinatorEpoch: e.CoordinatorEpoch, TxnFirstOffset: e.TxnFirstOffset,
		})
	}
	return list
}

// ProducerCount returns how many producers the log remembers.
func (l Replica) ProducerCount() int {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	return l.local.Producers.Len()
}

// Client is who sends a batch. At Options.MaxProducers, the clients with most producers get no more.
type Client struct {
	Principal string
	Host      netip.Addr
	ID        string // As the client gives it.
}

// AdmitProducer charges client with a producer that is new to the log, or returns ErrTooManyProducers.
// An append does that itself. Call it before BeginVerification, which remembers the producer too.
func (l Replica) AdmitProducer(id int64, client Client) error {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if err := l.check(); err != nil {
		return err
	}
	return l.local.Producers.Admit(id, producers.Sender(client), l.end, time.Now())
}

// NoteRefused tells the log of appends that its caller has refused, and that their producers will retry.
// A producer that has yet to write here then cannot begin with a later batch.
func (l Replica) NoteRefused(appends []Append) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	nowMs := time.Now().UnixMilli()
	for _, a := range appends {
		if len(a.Records) >= batch.HeaderSize {
			l.local.Producers.NoteRefused(batch.Batch(a.Records), nowMs)
		}
	}
}

// VerificationToken ties a coordinator's confirmation to an append. The zero value is no token.
type VerificationToken uint64

// BeginVerification is called before asking the coordinator whether a producer's
// transaction includes this log (KIP-890). If it says yes, the append brings the
// token. A marker in between voids it. No token is needed within an open transaction.
func (l Replica) BeginVerification(producerID int64, epoch int16, sequence int32) (token VerificationToken, needed bool) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	token = VerificationToken(l.local.Producers.BeginVerification(producerID, epoch, sequence, time.Now().UnixMilli()))
	return token, token != 0
}

func (l *Log) expireProducers(now time.Time) {
	l.forgetProducersIdleSince(now.Add(-l.dir.engine.producerExpiration()))
}

func (l *Log) forgetProducersIdleSince(since time.Time) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.local.Producers.Expire(since.UnixMilli())
	if l.check() == nil {
		l.local.Producers.Recount()
	}
}
