package txn

import (
	"context"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/late"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// A transaction's first write to a partition waits for the coordinator to confirm
// it (KIP-890). Otherwise a write that arrives after its transaction's marker would
// open one that nobody ends, and read_committed consumers would stop there for ever.

var errMayBeLate = errcode.New(kerr.NotEnoughReplicas, "the producer seems to have given up this connection")

// noSequence stands for that of a commit of offsets.
const noSequence = -1

// Writer is the sender of a request that writes in a transaction.
type Writer struct {
	TransactionalID string
	Producer        ledger.Producer
	// KnowsAbortable is set if the request's version has TRANSACTION_ABORTABLE.
	KnowsAbortable bool
	// V2 is set if the request's version has its partitions added to the transaction.
	V2   bool
	Conn late.Conn
	Peer interface{ HungUp() bool }
}

// VerifyWrites fails those of a Produce request's writes that hold a token from [TakeTokens] and are not confirmed.
//
// It fails the confirmed ones too if their sender may have given them up, and gone on to the transaction
// that was confirmed. A write that is not its transaction's first is told by its sequence number,
// and one of version 2 by its epoch.
func (c *Coordinator) VerifyWrites(ctx context.Context, writer Writer, writes []replica.Write) {
	c.confirmWrites(ctx, writer, writes)
	if !writer.Peer.HungUp() && (writer.V2 || c.writers.Admit(writer.Producer, writer.Conn)) {
		return
	}
	for i := range writes {
		if w := &writes[i]; w.Err == nil && w.Verified != 0 {
			w.Err = errMayBeLate
		}
	}
}

// VerifyOffsets returns the token with which a transaction may write offsets to p, which is zero if it needs none.
func (c *Coordinator) VerifyOffsets(ctx context.Context, writer Writer, client engine.Client, p *replica.Partition,
) (engine.VerificationToken, error) {
	writes := []replica.Write{{Partition: p}}
	if takeToken(&writes[0], client, writer.Producer, noSequence) {
		c.confirmWrites(ctx, writer, writes)
	}
	if writes[0].Err == nil && writer.Peer.HungUp() {
		return 0, errMayBeLate
	}
	return writes[0].Verified, writes[0].Err
}

// TakeTokens gives a token to each of a request's writes that would open a
// transaction in its partition, and reports whose it is and whether there are any.
func TakeTokens(writes []replica.Write, client engine.Client) (owner ledger.Producer, needed bool) {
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
	if w.Err = log.Replica().AdmitProducer(producer.ID, client); w.Err == nil {
		w.Verified, needed = log.Replica().BeginVerification(producer.ID, producer.Epoch, sequence)
	}
	return needed
}

// confirmWrites asks about all writes that hold a token at once, and fails those that are not confirmed.
func (c *Coordinator) confirmWrites(ctx context.Context, writer Writer, writes []replica.Write) {
	if !writer.V2 {
		askAbout(ctx, c.Verify, writer, writes)
		return
	}
	// An addition waits for the markers of the transaction before, and they void the tokens. The second finds the partitions added.
	askAbout(ctx, c.join, writer, writes)
	if renewTokens(writer.Producer, writes) {
		askAbout(ctx, c.join, writer, writes)
	}
}

// renewTokens replaces the tokens that are void, and reports whether there were any.
func renewTokens(producer ledger.Producer, writes []replica.Write) (renewed bool) {
	for i := range writes {
		w := &writes[i]
		if w.Err != nil || w.Verified == 0 {
			continue
		}
		held, sequence := w.Verified, int32(noSequence)
		if w.Records != nil {
			sequence = batch.Batch(w.Records).BaseSequence()
		}
		var log *engine.Log
		if log, w.Err = w.Partition.Log(-1); w.Err == nil {
			w.Verified, _ = log.Replica().BeginVerification(producer.ID, producer.Epoch, sequence)
			renewed = renewed || w.Verified != 0 && w.Verified != held
		}
	}
	return renewed
}

// question is put to a transaction's coordinator. It has an outcome for each partition.
type question func(ctx context.Context, id string, producer ledger.Producer, partitions ledger.Partitions) []error

func askAbout(ctx context.Context, ask question, writer Writer, writes []replica.Write) {
	var asking []*replica.Write
	var list []kafka.Partition
	for i := range writes {
		if w := &writes[i]; w.Err == nil && w.Verified != 0 {
			asking = append(asking, w)
			list = append(list, w.Partition.ID())
		}
	}
	partitions := ledger.NewPartitions(list)
	outcomes := ask(ctx, writer.TransactionalID, writer.Producer, partitions)
	for _, w := range asking {
		i, _ := partitions.Index(w.Partition.ID())
		w.Err = verificationError(outcomes[i], writer.KnowsAbortable)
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
