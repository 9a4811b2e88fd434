package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
)

func (s *Server) endTxn(c *call, req *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	err := c.authorizeTransaction(kmsg.ACLOperationWrite, req.TransactionalID)
	if err == nil {
		producer := ledger.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
		err = s.Transactions.End(c.ctx, c.origin, req.TransactionalID, producer, req.Commit)
	}
	return &kmsg.EndTxnResponse{ErrorCode: transactionCode(c, err)}
}
