package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/txn/ledger"
)

func (s *Server) addOffsetsToTxn(c *call, req *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	if err := s.authorizeTransactionalCommit(c, req.TransactionalID, req.Group); err != nil {
		return &kmsg.AddOffsetsToTxnResponse{ErrorCode: transactionCode(c, err)}
	}
	offsets := ledger.Partitions{{Topic: metadata.OffsetsTopic, Index: s.Groups.PartitionOf(req.Group)}}
	err := s.Transactions.AddPartitions(c.ctx, req.TransactionalID, ledger.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, offsets)
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: transactionCode(c, err)}
}
