package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// A transaction's first write to a partition waits for the coordinator to confirm
// it (KIP-890). Otherwise a write that arrives after its transaction's marker would
// open one that nobody ends, and read_committed consumers would stop there for ever.

// The first versions whose clients know TRANSACTION_ABORTABLE.
const (
	firstProduceWithAbortable         = 11
	firstTxnOffsetCommitWithAbortable = 4
)

var errMayBeLate = errcode.New(kerr.NotEnoughReplicas, "the producer seems to have given up this connection")

// verifyTransaction returns the token with which TxnOffsetCommit may write to p,
// which is zero if it needs none, or the error that a Produce would get.
func (s *Server) verifyTransaction(c *call, transactionalID string, producerID int64, epoch int16, sequence int32, p *replica.Partition) (engine.VerificationToken, error) {
	if !config.TransactionPartitionVerificationEnable.Of(s.Config()) {
		return 0, nil
	}
	producer, writes := ledger.Producer{ID: producerID, Epoch: epoch}, []replica.Write{{Partition: p}}
	if takeToken(&writes[0], c.producingClient(), producer, sequence) {
		s.verifyWrites(c.ctx, transactionalID, producer, writes, c.Version >= firstTxnOffsetCommitWithAbortable)
	}
	if writes[0].Err == nil && c.abandoned() {
		return 0, errMayBeLate
	}
	return writes[0].Verified, writes[0].Err
}

// verify finds out whether the writes from index first on, which are those of the
// request being staged, belong to its transaction. An error ends the connection.
func (p *producer) verify(first int, version int16) error {
	owner, needed := takeTokens(p.writes[first:], p.call.producingClient())
	if needed && len(p.staged) > 0 {
		// The requests before must not wait, and may be the ones that open the transaction.
		writes, targets := slices.Clone(p.writes[first:]), slices.Clone(p.targets[first:])
		clear(p.writes[first:])
		p.writes, p.targets = p.writes[:first], p.targets[:first]
		if err := p.commit(); err != nil {
			return err
		}
		p.writes, p.targets, first = append(p.writes, writes...), append(p.targets, targets...), 0
		owner, needed = takeTokens(p.writes, p.call.producingClient())
	}
	if !needed {
		return nil
	}
	if !p.conn.Parked() {
		if err := p.conn.Writer().Flush(); err != nil {
			return err
		}
	}
	p.verifyWrites(p.conn.Context(), p.request.TransactionalID, owner, p.writes[first:], version >= firstProduceWithAbortable)
	p.refuseIfLate(owner, p.writes[first:])
	return nil
}

// refuseIfLate fails the confirmed writes if their sender may have given them up, and gone on to the
// transaction that was confirmed. A write that is not its transaction's first is told by its sequence number.
func (p *producer) refuseIfLate(owner ledger.Producer, writes []replica.Write) {
	if !p.call.abandoned() && p.Transactions.AdmitFirstWrite(owner, p.call.origin) {
		return
	}
	for i := range writes {
		if w := &writes[i]; w.Err == nil && w.Verified != 0 {
			w.Err = errMayBeLate
		}
	}
}

// abandoned reports whether the sender has closed the connection.
func (c *call) abandoned() bool { return c.conn != nil && c.conn.PeerHungUp() }

// takeTokens gives a token to each of a request's writes that would open a
// transaction in its partition, and reports whose it is and whether there are any.
func takeTokens(writes []replica.Write, client engine.Client) (owner ledger.Producer, needed bool) {
	owner = ledger.NoProducer
	for i := range writes {
		w := &writes[i]
		b := batch.Batch(w.Records)
		if w.Err != nil || !b.IsTransactional() || b.ProducerID() <= batch.NoProducerID {
			continue
		}
		sender := ledger.Producer{ID: b.ProducerID(), Epoch: b.ProducerEpoch()}
		if owner != ledger.NoProducer && sender != owner {
			w.Err = errcode.New(kerr.InvalidProducerIDMapping, "a request carries the transactional records of one producer, not of several")
			continue
		}
		owner = sender
		needed = takeToken(w, client, owner, b.BaseSequence()) || needed
	}
	return owner, needed
}

// takeToken comes before the question to the coordinator, so that a marker written meanwhile voids the answer.
func takeToken(w *replica.Write, client engine.Client, producer ledger.Producer, sequence int32) (needed bool) {
	var log *engine.Log
	if log, w.Err = w.Partition.Log(-1); w.Err != nil {
		return false
	}
	if w.Err = log.AdmitProducer(producer.ID, client); w.Err == nil {
		w.Verified, needed = log.BeginVerification(producer.ID, producer.Epoch, sequence)
	}
	return needed
}

// verifyWrites asks about all writes that hold a token at once, and fails those that are not confirmed.
func (s *Server) verifyWrites(ctx context.Context, transactionalID string, producer ledger.Producer, writes []replica.Write, knowsAbortable bool) {
	var asking []*replica.Write
	var list []engine.Partition
	for i := range writes {
		if w := &writes[i]; w.Err == nil && w.Verified != 0 {
			asking, list = append(asking, w), append(list, w.Partition.ID())
		}
	}
	partitions := ledger.NewPartitions(list)
	outcomes := s.Transactions.Verify(ctx, transactionalID, producer, partitions)
	for _, w := range asking {
		i, _ := partitions.Index(w.Partition.ID())
		w.Err = verificationError(outcomes[i], knowsAbortable)
	}
}

// verificationError turns a coordinator's answer into what producers expect from a partition.
func verificationError(outcome error, knowsAbortable bool) error {
	switch errcode.Of(outcome) {
	case 0, kerr.InvalidProducerIDMapping.Code, kerr.InvalidRequest.Code:
		return outcome
	case kerr.ProducerFenced.Code, kerr.InvalidProducerEpoch.Code:
		return kerr.InvalidProducerEpoch
	case kerr.TransactionAbortable.Code, kerr.InvalidTxnState.Code:
		code := kerr.InvalidTxnState
		if knowsAbortable {
			code = kerr.TransactionAbortable
		}
		return errcode.New(code, "the partition is not in an open transaction of this producer")
	case kerr.ClusterAuthorizationFailed.Code:
		return errcode.New(kerr.InvalidTxnState, "the transaction coordinator does not let this broker verify transactions")
	default:
		// Clients of every age retry this code, and without fetching metadata first.
		return errcode.New(kerr.NotEnoughReplicas, "the coordinator could not confirm the transaction: %v", outcome)
	}
}
