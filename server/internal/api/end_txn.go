package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
)

func (s *Server) endTxn(c *call, req *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	producer, next := ledger.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, ledger.NoProducer
	err := c.authorizeTransaction(kmsg.ACLOperationWrite, req.TransactionalID)
	switch {
	case err != nil:
	case c.Version >= firstEndTxnOfV2:
		next, err = s.Transactions.EndV2(c.ctx, req.TransactionalID, producer, req.Commit)
	default:
		err = s.Transactions.End(c.ctx, c.origin, req.TransactionalID, producer, req.Commit)
	}
	return &kmsg.EndTxnResponse{ErrorCode: transactionCode(c, err), ProducerID: next.ID, ProducerEpoch: next.Epoch}
}
