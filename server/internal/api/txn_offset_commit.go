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

// Older clients take COORDINATOR_LOAD_IN_PROGRESS for a fatal error here (KAFKA-7296).
const firstTxnOffsetCommitToAwaitLoad = 2

func (s *Server) txnOffsetCommit(c *call, req *kmsg.TxnOffsetCommitRequest) *kmsg.TxnOffsetCommitResponse {
	commit := group.Commit{
		Conn:  c.origin,
		Group: req.Group, Caller: classic.Caller{MemberID: req.MemberID, InstanceID: req.InstanceID}, Generation: req.Generation,
		Transaction: &group.Transaction{ProducerID: req.ProducerID, Epoch: req.ProducerEpoch},
	}
	if s.VerifyTransactions() {
		commit.Transaction.Verify = func(p *replica.Partition) (engine.VerificationToken, error) {
			producer := ledger.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
			writer := c.writer(req.TransactionalID, producer, firstTxnOffsetCommitWithAbortable)
			return s.Transactions.VerifyOffsets(c.ctx, writer, c.producingClient(), p)
		}
	}
	nowMs := time.Now().UnixMilli()
	commitDenial := c.authorizeTransactionalCommit(req.TransactionalID, req.Group)
	for _, topic := range req.Topics {
		denial := c.authorizeTopicUnless(commitDenial, kmsg.ACLOperationRead, topic.Topic)
		for _, p := range topic.Partitions {
			id := kafka.Partition{Topic: topic.Topic, Index: p.Partition}
			offset := coordrecord.Offset{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: textOf(p.Metadata), CommitTimeMs: nowMs}
			commit.Offsets = append(commit.Offsets, group.Offset{Partition: id, Offset: offset, Err: denial})
		}
	}
	s.Groups.Commit(c.ctx, commit)

	resp := kmsg.NewPtrTxnOffsetCommitResponse()
	outcomes := commit.Offsets
	for _, topic := range req.Topics {
		answers := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(topic.Partitions))
		for i := range answers {
			code := errcode.Of(outcomes[i].Err)
			if code == kerr.CoordinatorLoadInProgress.Code && req.Version < firstTxnOffsetCommitToAwaitLoad {
				code = kerr.CoordinatorNotAvailable.Code
			}
			answers[i].Partition, answers[i].ErrorCode = outcomes[i].Partition.Index, code
		}
		resp.Topics = append(resp.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic, Partitions: answers})
		outcomes = outcomes[len(answers):]
	}
	return resp
}
