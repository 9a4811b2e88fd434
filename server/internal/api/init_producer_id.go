package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) initProducerID(c *call, req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	granted, err := s.grantProducer(c, req)
	if err != nil {
		granted = ledger.NoProducer
	}
	return &kmsg.InitProducerIDResponse{ErrorCode: transactionCode(c, err), ProducerID: granted.ID, ProducerEpoch: granted.Epoch}
}

func (s *Server) grantProducer(c *call, req *kmsg.InitProducerIDRequest) (granted ledger.Producer, err error) {
	if err := c.authorizeProducer(req.TransactionalID); err != nil {
		return granted, err
	}
	switch {
	case (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		return granted, kerr.InvalidRequest
	case req.TransactionalID == nil:
		granted.ID, err = s.ProducerIDs.Next(c.ctx)
		return granted, err
	default:
		current := ledger.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
		return s.Transactions.InitProducer(c.ctx, c.origin, *req.TransactionalID, current, req.TransactionTimeoutMillis)
	}
}

// authorizeProducer gives a producer without transactions its id if it may write to any topic.
func (c *call) authorizeProducer(transactionalID *string) error {
	switch {
	case transactionalID != nil:
		return c.authorizeTransaction(kmsg.ACLOperationWrite, *transactionalID)
	case c.guarded() && c.acls.AllowsAny(c.client(), kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic):
		return c.intercepted("")
	default:
		return c.authorizeCluster(kmsg.ACLOperationIdempotentWrite)
	}
}

// transactionCode returns the code for a coordinator's error, as the request's version knows it.
func transactionCode(c *call, err error) int16 {
	firstWithFenced := int16(2)
	if c.Key == kmsg.InitProducerID {
		firstWithFenced = 4
	}
	if c.Version < firstWithFenced && errors.Is(err, kerr.ProducerFenced) {
		return kerr.InvalidProducerEpoch.Code
	}
	return errcode.Of(err)
}
