package txn

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/late"
	"github.com/millrace-broker/millrace/server/internal/txn/ledger"
)

// errSuperseded is a code that every client retries, and that apply does not wait on.
var errSuperseded = kerr.CoordinatorLoadInProgress

// connections keeps a request that was held up on an old connection from acting on a later transaction.
// All transactions of an epoch carry the same producer id and epoch, so only the connection tells (KAFKA-17754).
//
// It outlives the shards, so that a reload costs no client a retry. Its methods
// are called under the id's shard lock, together with the decision that they guard.
type connections struct {
	order late.Order[string]
	// trust has a transaction's start time as its round.
	trust late.Trust[string]
}

// init refuses a late InitProducerId, which would fence the producer that its repeat has started.
func (c *connections) init(l *ledger.Ledger, id string, conn late.Conn, claim ledger.Claim, nowMs int64) (ledger.Producer, *ledger.Change, error) {
	// The ledger itself recognises the repeat of a claim that names its producer.
	if claim.Current == ledger.NoProducer && !c.order.Admit(id, conn, time.UnixMilli(nowMs)) {
		return ledger.NoProducer, nil, errSuperseded
	}
	granted, change, err := l.Init(id, claim, nowMs)
	if change != nil {
		c.order.Reset(id, conn)
	}
	return granted, change, err
}

// add refuses a late addition, which would open a transaction that times out and fences its producer.
func (c *connections) add(l *ledger.Ledger, id string, conn late.Conn, producer ledger.Producer, partitions ledger.Partitions, nowMs int64) (*ledger.Change, error) {
	t, err := l.OwnedBy(id, producer)
	if err != nil {
		return nil, err
	}
	if !c.order.Admit(id, conn, time.UnixMilli(nowMs)) {
		return nil, errSuperseded
	}
	change, err := l.Add(id, producer, partitions, nowMs)
	if err != nil {
		return nil, err
	}
	if change != nil {
		t = change.Next
	}
	c.trust.Renew(id, conn, t.StartTimeMs)
	return change, nil
}

// end lets only a connection that is known to be of this transaction decide it.
func (c *connections) end(l *ledger.Ledger, id string, conn late.Conn, producer ledger.Producer, commit bool, nowMs int64) (*ledger.Change, error) {
	t, err := l.OwnedBy(id, producer)
	if err != nil {
		return nil, err
	}
	if t.State != coordrecord.Ongoing {
		c.order.Note(id, conn)
		return l.End(id, producer, commit, nowMs)
	}
	if !c.order.Admit(id, conn, time.UnixMilli(nowMs)) {
		return nil, kerr.ConcurrentTransactions
	}
	// Nothing on a connection that is younger than the transaction was meant for an earlier one.
	younger := conn.Greeted && conn.Opened.UnixMilli() > t.StartTimeMs
	if !c.trust.Renew(id, conn, t.StartTimeMs) && !younger {
		return nil, kerr.ConcurrentTransactions
	}
	return l.End(id, producer, commit, nowMs)
}
