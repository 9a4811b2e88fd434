package api

import (
	"slices"

	"github.com/millrace-broker/millrace/server/internal/coordinator/txn"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
)

// The first versions whose clients know TRANSACTION_ABORTABLE.
const (
	firstProduceWithAbortable         = 11
	firstTxnOffsetCommitWithAbortable = 4
)

// The first versions that follow version 2 of the transaction protocol (KIP-890).
const (
	firstProduceOfV2         = 12
	firstTxnOffsetCommitOfV2 = 5
	firstEndTxnOfV2          = 5
	firstWriteTxnMarkersOfV2 = 2
)

// verify finds out whether the writes from index first on, which are those of the
// request being staged, belong to its transaction. An error ends the connection.
func (p *producer) verify(first int) error {
	owner, needed := txn.TakeTokens(p.writes[first:], p.call.producingClient())
	if needed && len(p.staged) > 0 {
		// The requests before must not wait, and may be the ones that open the transaction.
		writes, targets := slices.Clone(p.writes[first:]), slices.Clone(p.targets[first:])
		clear(p.writes[first:])
		p.writes, p.targets = p.writes[:first], p.targets[:first]
		if err := p.commit(); err != nil {
			return err
		}
		p.writes = append(p.writes, writes...)
		p.targets = append(p.targets, targets...)
		first = 0
		owner, needed = txn.TakeTokens(p.writes, p.call.producingClient())
	}
	if !needed {
		return nil
	}
	if !p.conn.Parked() {
		if err := p.conn.Writer().Flush(); err != nil {
			return err
		}
	}
	writer := p.call.writer(p.request.TransactionalID, owner, firstProduceWithAbortable, firstProduceOfV2)
	p.Transactions.VerifyWrites(p.conn.Context(), writer, p.writes[first:])
	return nil
}

func (c *call) writer(transactionalID string, producer ledger.Producer, firstWithAbortable, firstOfV2 int16) txn.Writer {
	return txn.Writer{
		TransactionalID: transactionalID, Producer: producer, KnowsAbortable: c.Version >= firstWithAbortable,
		V2: c.Version >= firstOfV2, Conn: c.origin, Peer: c,
	}
}

// HungUp reports whether the sender has closed the connection.
func (c *call) HungUp() bool { return c.conn != nil && c.conn.PeerHungUp() }
