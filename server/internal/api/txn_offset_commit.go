package api

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

const (
	// Older clients take COORDINATOR_LOAD_IN_PROGRESS for a fatal error here (KAFKA-7296).
	firstTxnOffsetCommitToAwaitLoad = 2
	// This version also brings the errors of the consumer group protocol.
	firstTxnOffsetCommitWithTopicID = 6
)

func (s *Server) txnOffsetCommit(c *call, req *kmsg.TxnOffsetCommitRequest) *kmsg.TxnOffsetCommitResponse {
	commit := group.Commit{
		Conn: c.origin, OfKafka4: c.Version >= firstTxnOffsetCommitOfV2,
		Group: req.Group, Caller: classic.Caller{MemberID: req.MemberID, InstanceID: req.InstanceID}, Generation: req.Generation,
		Transaction: &group.Transaction{ProducerID: req.ProducerID, Epoch: req.ProducerEpoch},
	}
	if c.Version >= firstTxnOffsetCommitOfV2 || s.VerifyTransactions() {
		commit.Transaction.Verify = func(p *replica.Partition) (engine.VerificationToken, error) {
			producer := ledger.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
			writer := c.writer(req.TransactionalID, producer, firstTxnOffsetCommitWithAbortable, firstTxnOffsetCommitOfV2)
			return s.Transactions.VerifyOffsets(c.ctx, writer, c.producingClient(), p)
		}
	}
	nowMs := time.Now().UnixMilli()
	commitDenial := c.authorizeTransactionalCommit(req.TransactionalID, req.Group)
	for _, topic := range req.Topics {
		name, denial := topic.Topic, commitDenial
		if c.Version >= firstTxnOffsetCommitWithTopicID && denial == nil {
			name, denial = s.nameForCommit(topic.TopicID)
		}
		denial = c.authorizeTopicUnless(denial, kmsg.ACLOperationRead, name)
		for _, p := range topic.Partitions {
			id := kafka.Partition{Topic: name, Index: p.Partition}
			offset := coordrecord.Offset{
				Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: textOf(p.Metadata), CommitTimeMs: nowMs, TopicID: topic.TopicID,
			}
			commit.Offsets = append(commit.Offsets, group.Offset{Partition: id, Offset: offset, Err: denial})
		}
	}
	s.Groups.Commit(c.ctx, commit)

	resp := kmsg.NewPtrTxnOffsetCommitResponse()
	outcomes := commit.Offsets
	for _, topic := range req.Topics {
		answers := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(topic.Partitions))
		for i := range answers {
			answers[i].Partition, answers[i].ErrorCode = outcomes[i].Partition.Index, txnOffsetCommitCode(outcomes[i].Err, c.Version)
		}
		resp.Topics = append(resp.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: answers})
		outcomes = outcomes[len(answers):]
	}
	return resp
}

// txnOffsetCommitCode returns the code for an error, as the request's version knows it.
func txnOffsetCommitCode(err error, version int16) int16 {
	switch code := errcode.Of(err); {
	case code == kerr.CoordinatorLoadInProgress.Code && version < firstTxnOffsetCommitToAwaitLoad:
		return kerr.CoordinatorNotAvailable.Code
	case (code == kerr.StaleMemberEpoch.Code || code == kerr.GroupIDNotFound.Code) && version < firstTxnOffsetCommitWithTopicID:
		return kerr.IllegalGeneration.Code
	default:
		return code
	}
}
