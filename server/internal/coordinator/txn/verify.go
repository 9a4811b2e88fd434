package txn

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

const (
	// verifyVersion is the first AddPartitionsToTxn that can verify. Version 5 is the same on the wire.
	verifyVersion = 4
	// verifyTimeout bounds how long a producer's connection stands still for a coordinator.
	verifyTimeout = 5 * time.Second
)

// Confirm says, for each of the partitions, why it is not in the open transaction
// of a producer that this broker coordinates. It never waits.
func (c *Coordinator) Confirm(id string, producer ledger.Producer, partitions ledger.Partitions) []error {
	var open ledger.Partitions
	s, id, err := c.shardFor(id)
	if err == nil {
		s.mu.Lock()
		open, err = s.ledger.Open(id, producer)
		s.mu.Unlock()
	}
	outcomes := slices.Repeat([]error{err}, len(partitions))
	for i, p := range partitions {
		if err == nil && !open.Contains(p) {
			outcomes[i] = kerr.TransactionAbortable
		}
	}
	return outcomes
}

// Verify is Confirm by whichever broker is the coordinator (KIP-890), for at least one partition.
func (c *Coordinator) Verify(ctx context.Context, id string, producer ledger.Producer, partitions ledger.Partitions) []error {
	if outcomes := c.Confirm(id, producer, partitions); !errors.Is(outcomes[0], kerr.NotCoordinator) {
		return outcomes
	}
	// The call can outlive the request whose buffer id lies in.
	return c.askCoordinator(ctx, c.verifications, strings.Clone(id), producer, partitions)
}

func (c *Coordinator) askCoordinator(
	ctx context.Context, through *sender, id string, producer ledger.Producer, partitions ledger.Partitions,
) []error {
	state := c.opts.Metadata.Partition(kafka.Partition{Topic: metadata.TransactionsTopic, Index: c.PartitionOf(id)})
	if state != nil && state.Leader != metadata.NoBroker {
		ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
		defer cancel()
		e := &call{ctx: ctx, id: id, producer: producer, partitions: partitions}
		through.send(state.Leader, e)
		select {
		case <-e.done:
			return e.outcomes
		case <-ctx.Done():
		}
	}
	return slices.Repeat([]error{kerr.CoordinatorNotAvailable}, len(partitions))
}

func sendVerifications(ctx context.Context, coordinator kmsg.Requestor, calls []*call) error {
	err := sendAddPartitions(ctx, coordinator, calls, true)
	if errors.Is(err, kerr.UnsupportedVersion) {
		// A coordinator older than Kafka 3.6 cannot say, so the writes go ahead as they would on its own release.
		for _, e := range calls {
			e.fail(nil)
		}
		return nil
	}
	return err
}

func sendAddPartitions(ctx context.Context, coordinator kmsg.Requestor, calls []*call, verifyOnly bool) error {
	req := kmsg.NewPtrAddPartitionsToTxnRequest()
	req.Version = verifyVersion
	byID := make(map[string]*call, len(calls))
	for _, e := range calls {
		question := kmsg.AddPartitionsToTxnRequestTransaction{
			TransactionalID: e.id, ProducerID: e.producer.ID, ProducerEpoch: e.producer.Epoch, VerifyOnly: verifyOnly,
		}
		if !verifyOnly {
			wire.MarkAsJoin(&question)
		}
		for _, t := range e.partitions.ByTopic() {
			question.Topics = append(question.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic{
				Topic: t.Topic, Partitions: t.Partitions,
			})
		}
		req.Transactions = append(req.Transactions, question)
		byID[e.id] = e
	}
	resp, err := req.RequestWith(ctx, coordinator)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return err
	}
	for _, answer := range resp.Transactions {
		for _, t := range answer.Topics {
			for _, p := range t.Partitions {
				byID[answer.TransactionalID].answer(t.Topic, p.Partition, p.ErrorCode)
			}
		}
	}
	return nil
}
