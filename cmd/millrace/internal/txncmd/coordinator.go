package txncmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/internal/sched"
)

const fencePause = 50 * time.Millisecond

// transaction is what a coordinator knows of a transactional id.
type transaction struct {
	ID            string            `json:"transactionalId"`
	State         string            `json:"state"`
	Coordinator   int32             `json:"coordinator"`
	ProducerID    int64             `json:"producerId"`
	ProducerEpoch int16             `json:"producerEpoch"`
	TimeoutMs     int32             `json:"timeoutMs"`
	StartTimeMs   int64             `json:"startTimeMs"` // negative if none has begun
	Partitions    []kafka.Partition `json:"partitions"`  // those that are still to get a marker
}

// openStates are those of a transaction that has begun and not ended.
func openStates() []string {
	return []string{"Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"}
}

// transactionalIDs lists the transactional ids, for [client.Flags.Complete].
func transactionalIDs(ctx context.Context, c *client.Client) ([]string, error) {
	listed, err := c.Admin.ListTransactions(ctx, nil, nil)
	return listed.TransactionalIDs(), err
}

// listTransactions returns, in order, the transactions of the given producers and in the given states; nil means any.
// It fails unless every broker answers.
func listTransactions(ctx context.Context, c *client.Client, producers []int64, states []string) ([]transaction, error) {
	listed, err := client.RetryCoordinator(ctx, func() (kadm.ListedTransactions, error) {
		return c.Admin.ListTransactions(ctx, producers, states)
	})
	if err != nil {
		return nil, fmt.Errorf("list transactions: %w", client.Refusal(err, ""))
	}
	return describe(ctx, c, listed.TransactionalIDs()...)
}

// describeOne returns the transaction of an id.
func describeOne(ctx context.Context, c *client.Client, id string) (transaction, error) {
	if id == "" {
		return transaction{}, errors.New("the transactional id is empty")
	}
	found, err := describe(ctx, c, id)
	if len(found) == 0 {
		return transaction{}, cmp.Or(err, fmt.Errorf("there is no transactional id %q", id))
	}
	return found[0], nil
}

// describe leaves out the ids that do not exist.
func describe(ctx context.Context, c *client.Client, ids ...string) (found []transaction, err error) {
	if len(ids) == 0 { // which would mean all
		return nil, nil
	}
	described, err := c.Admin.DescribeTransactions(ctx, ids...)
	if err != nil {
		return nil, fmt.Errorf("describe transactions: %w", client.Refusal(err, ""))
	}
	for _, d := range described.Sorted() {
		if errors.Is(d.Err, kerr.TransactionalIDNotFound) {
			continue
		} else if d.Err != nil {
			return nil, fmt.Errorf("describe %q: %w", d.TxnID, client.Refusal(d.Err, ""))
		}
		t := transaction{
			ID: d.TxnID, State: d.State, Coordinator: d.Coordinator, ProducerID: d.ProducerID, ProducerEpoch: d.ProducerEpoch,
			TimeoutMs: d.TimeoutMillis, StartTimeMs: d.StartTimestamp, Partitions: []kafka.Partition{},
		}
		for _, topic := range d.Topics.Sorted() {
			for _, index := range topic.Partitions {
				t.Partitions = append(t.Partitions, kafka.Partition{Topic: topic.Topic, Index: index})
			}
		}
		found = append(found, t)
	}
	return found, nil
}

// fence has the coordinator abort an id's ongoing transaction in all its partitions, as if another producer had
// taken the id. It returns the transaction as it was.
func fence(ctx context.Context, c *client.Client, id string) (transaction, error) {
	t, err := describeOne(ctx, c, id)
	if err != nil {
		return t, err
	}
	if t.State != "Ongoing" {
		return t, fmt.Errorf("%q has no transaction to abort: its state is %s", id, t.State)
	}
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &id, t.TimeoutMs
	for {
		resp, err := req.RequestWith(ctx, c)
		if err == nil {
			err = client.RefusalOf(resp.ErrorCode, nil)
		}
		if err == nil {
			return t, nil
		} else if !errors.Is(err, kerr.ConcurrentTransactions) {
			return t, fmt.Errorf("abort %q: %w", id, err)
		}
		if err := sched.Sleep(ctx, fencePause); err != nil { // the markers are being written
			return t, err
		}
	}
}

// willEnd says whether t's coordinator will write a marker for o.
func (t transaction) willEnd(o openTxn) bool {
	return t.ProducerID == o.ProducerID && slices.Contains(t.Partitions, o.Partition)
}

func topicsSet(ids ...kafka.Partition) (set kadm.TopicsSet) {
	for _, id := range ids {
		set.Add(id.Topic, id.Index)
	}
	return set
}
