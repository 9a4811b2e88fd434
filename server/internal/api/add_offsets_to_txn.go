package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

func (s *Server) addOffsetsToTxn(c *call, req *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	if err := c.authorizeTransactionalCommit(req.TransactionalID, req.Group); err != nil {
		return &kmsg.AddOffsetsToTxnResponse{ErrorCode: transactionCode(c, err)}
	}
	offsets := ledger.Partitions{{Topic: metadata.OffsetsTopic, Index: s.Groups.PartitionOf(req.Group)}}
	producer := ledger.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	err := s.Transactions.AddPartitions(c.ctx, c.origin, req.TransactionalID, producer, offsets)
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: transactionCode(c, err)}
}
