package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// From this version on the request comes from brokers, and names many transactions.
const firstAddPartitionsBatched = 4

// joinsAtOnce bounds the goroutines of one request.
const joinsAtOnce = 256

func (s *Server) addPartitionsToTxn(c *call, req *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	transactions := req.Transactions
	if c.Version < firstAddPartitionsBatched {
		only := kmsg.AddPartitionsToTxnRequestTransaction{
			TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch,
		}
		for _, t := range req.Topics {
			only.Topics = append(only.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(t))
		}
		transactions = append(transactions, only)
	} else if err := c.authorizeCluster(kmsg.ACLOperationClusterAction); err != nil {
		return &kmsg.AddPartitionsToTxnResponse{ErrorCode: transactionCode(c, err)}
	}
	resp := kmsg.NewPtrAddPartitionsToTxnResponse()
	resp.Transactions = make([]kmsg.AddPartitionsToTxnResponseTransaction, len(transactions))
	var joins errgroup.Group // each waits for the state log, so together they share its writes
	joins.SetLimit(joinsAtOnce)
	for i := range transactions {
		answer := func() { resp.Transactions[i] = s.addToTransaction(c, &transactions[i]) }
		if !wire.IsJoin(&transactions[i]) || len(transactions) == 1 {
			answer()
		} else {
			joins.Go(func() error { answer(); return nil })
		}
	}
	_ = joins.Wait() // none fails
	if c.Version < firstAddPartitionsBatched {
		for _, t := range resp.Transactions[0].Topics {
			topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
			for _, p := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
			}
			resp.Topics = append(resp.Topics, topic)
		}
	}
	return resp
}

func (s *Server) addToTransaction(c *call, req *kmsg.AddPartitionsToTxnRequestTransaction) kmsg.AddPartitionsToTxnResponseTransaction {
	topics := make([]coordrecord.TxnTopic, len(req.Topics))
	for i, t := range req.Topics {
		topics[i] = coordrecord.TxnTopic{Topic: t.Topic, Partitions: t.Partitions}
	}
	partitions, producer := ledger.FromTopics(topics), ledger.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	outcomes, refused := s.screenPartitions(c, req.TransactionalID, partitions)
	switch {
	case refused:
	case req.VerifyOnly:
		outcomes = s.Transactions.Confirm(req.TransactionalID, producer, partitions)
	case wire.IsJoin(req):
		outcomes = slices.Repeat([]error{s.Transactions.Join(c.ctx, req.TransactionalID, producer, partitions)}, len(partitions))
	default:
		err := s.Transactions.AddPartitions(c.ctx, c.origin, req.TransactionalID, producer, partitions)
		outcomes = slices.Repeat([]error{err}, len(partitions))
	}

	result := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: req.TransactionalID}
	for _, t := range partitions.ByTopic() {
		topic := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: t.Topic}
		for i, index := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{
				Partition: index, ErrorCode: transactionCode(c, outcomes[i]),
			})
		}
		result.Topics = append(result.Topics, topic)
		outcomes = outcomes[len(t.Partitions):]
	}
	return result
}

// screenPartitions refuses all the partitions if one cannot be in a transaction.
func (s *Server) screenPartitions(c *call, id string, partitions ledger.Partitions) (outcomes []error, refused bool) {
	fromClient := c.Version < firstAddPartitionsBatched
	if fromClient {
		if err := c.authorizeTransaction(kmsg.ACLOperationWrite, id); err != nil {
			return slices.Repeat([]error{err}, len(partitions)), true
		}
	}
	outcomes = make([]error, len(partitions))
	blank := s.Metadata.Blank()
	for i, p := range partitions {
		switch {
		case fromClient && (metadata.IsInternal(p.Topic) || c.authorizeTopic(kmsg.ACLOperationWrite, p.Topic) != nil):
			outcomes[i], refused = kerr.TopicAuthorizationFailed, true
		case blank:
			outcomes[i], refused = kerr.NotCoordinator, true
		case s.Metadata.Partition(p) == nil:
			outcomes[i], refused = kerr.UnknownTopicOrPartition, true
		default:
			outcomes[i] = kerr.OperationNotAttempted
		}
	}
	return outcomes, refused
}
