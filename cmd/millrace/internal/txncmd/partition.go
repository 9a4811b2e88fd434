package txncmd

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
)

// openTxn is a transaction as one partition sees it: records without a marker.
type openTxn struct {
	kafka.Partition
	StartOffset      int64 `json:"startOffset"`
	ProducerID       int64 `json:"producerId"`
	ProducerEpoch    int16 `json:"producerEpoch"`
	CoordinatorEpoch int32 `json:"coordinatorEpoch"`
	LastTimeMs       int64 `json:"lastTimeMs"`
}

// findHanging returns the transactions in the given topics, or in all, that no coordinator will end, and whose last
// record is at least idle old. It also returns the partitions that it could not search, because they are offline.
func findHanging(
	ctx context.Context, c *client.Client, topics []string, idle time.Duration,
) (hanging []openTxn, offline []kafka.Partition, err error) {
	view, err := c.View(ctx, topics...)
	if err != nil {
		return nil, nil, err
	}
	var online []kafka.Partition
	for _, p := range view.Partitions {
		if p.Leader < 0 {
			offline = append(offline, p.Partition)
		} else {
			online = append(online, p.Partition)
		}
	}
	open, err := openIn(ctx, c, online...)
	if err != nil {
		return nil, nil, err
	}
	newestMs := time.Now().Add(-idle).UnixMilli()
	// Producers choose timestamps, which may be in the future, so an idle time of 0 must not compare them.
	open = slices.DeleteFunc(open, func(o openTxn) bool { return idle > 0 && o.LastTimeMs > newestMs })
	hanging, _, err = filterHanging(ctx, c, open)
	return hanging, offline, err
}

// abortHanging ends the hanging transaction that begins at an offset. It refuses one that a coordinator will end, since to
// abort that in one partition could leave it committed in the others.
func abortHanging(ctx context.Context, c *client.Client, partition kafka.Partition, startOffset int64) (openTxn, error) {
	view, err := c.View(ctx, partition.Topic)
	if err = cmp.Or(err, view.Only(partition.Index)); err != nil {
		return openTxn{}, err
	}
	open, err := openIn(ctx, c, partition)
	if err != nil {
		return openTxn{}, err
	}
	hanging, owners, err := filterHanging(ctx, c, slices.DeleteFunc(open, func(o openTxn) bool { return o.StartOffset != startOffset }))
	switch {
	case err != nil:
		return openTxn{}, err
	case len(hanging) > 0:
		return hanging[0], writeAbortMarker(ctx, c, hanging[0])
	case len(owners) > 0:
		return openTxn{}, fmt.Errorf("that transaction does not hang: its coordinator knows it as %q, by which id it can be aborted whole", owners[0].ID)
	}
	return openTxn{}, fmt.Errorf("no open transaction begins at offset %d of %s", startOffset, partition)
}

func openIn(ctx context.Context, c *client.Client, partitions ...kafka.Partition) (open []openTxn, err error) {
	if len(partitions) == 0 { // which would mean all
		return nil, nil
	}
	described, err := c.Admin.DescribeProducers(ctx, topicsSet(partitions...))
	if err != nil {
		return nil, fmt.Errorf("describe producers: %w", client.Refusal(err, ""))
	}
	for _, p := range described.SortedPartitions() {
		id := kafka.Partition{Topic: p.Topic, Index: p.Partition}
		if p.Err != nil {
			return nil, fmt.Errorf("describe the producers of %s: %w", id, client.Refusal(p.Err, p.ErrMessage))
		}
		for _, d := range p.ActiveProducers.Sorted() {
			if d.CurrentTxnStartOffset >= 0 {
				open = append(open, openTxn{id, d.CurrentTxnStartOffset, d.ProducerID, d.ProducerEpoch, d.CoordinatorEpoch, d.LastTimestamp})
			}
		}
	}
	return open, nil
}

// filterHanging returns those of open that hang, and what the coordinators know of the producers of all.
func filterHanging(ctx context.Context, c *client.Client, open []openTxn) (hanging []openTxn, owners []transaction, err error) {
	if len(open) == 0 {
		return nil, nil, nil
	}
	if err := cmp.Or(checkCoordinators(ctx, c), checkDescribeAccess(ctx, c)); err != nil {
		return nil, nil, err
	}
	var producers []int64
	for _, o := range open {
		producers = append(producers, o.ProducerID)
	}
	if owners, err = listTransactions(ctx, c, producers, openStates()); err != nil {
		return nil, nil, err
	}
	var suspects []openTxn
	var partitions []kafka.Partition
	for _, o := range open {
		if !slices.ContainsFunc(owners, func(t transaction) bool { return t.willEnd(o) }) {
			suspects = append(suspects, o)
			partitions = append(partitions, o.Partition)
		}
	}
	// Ask the partitions again: a transaction that ended meanwhile is unknown to the coordinators, but does not hang.
	hanging, err = openIn(ctx, c, partitions...)
	return slices.DeleteFunc(hanging, func(o openTxn) bool { return !slices.Contains(suspects, o) }), owners, err
}

// checkCoordinators fails if some transactional ids have no coordinator, as a listing silently leaves those out.
func checkCoordinators(ctx context.Context, c *client.Client) error {
	view, err := c.View(ctx)
	for _, p := range view.Partitions {
		if p.Topic == coordrecord.TransactionsTopic && p.Leader < 0 {
			return fmt.Errorf("cannot tell which transactions hang while %s is offline", p.Partition)
		}
	}
	return err
}

func writeAbortMarker(ctx context.Context, c *client.Client, o openTxn) error {
	// A producer that has had no marker yet has no coordinator epoch, and a marker must have one.
	marker := kadm.TxnMarkers{
		ProducerID: o.ProducerID, ProducerEpoch: o.ProducerEpoch, CoordinatorEpoch: max(o.CoordinatorEpoch, 0),
		Topics: topicsSet(o.Partition),
	}
	results, err := c.Admin.WriteTxnMarkers(ctx, marker)
	if err = cmp.Or(err, results[o.ProducerID].Topics[o.Topic].Partitions[o.Index].Err); err != nil {
		return fmt.Errorf("write the abort marker to %s: %w", o.Partition, client.Refusal(err, ""))
	}
	return nil
}

// checkDescribeAccess fails unless we may describe every transactional id. A listing silently omits the others, and
// their transactions would seem to hang.
//
// An id is judged by the ACLs that match it, so it is enough to try the name in each ACL, and one that none has.
func checkDescribeAccess(ctx context.Context, c *client.Client) error {
	const cannotTell = "cannot tell which transactions hang without Describe on the cluster and on every transactional id"
	found, err := c.ListACLs(ctx, func(a client.ACL) bool { return a.Type == kmsg.ACLResourceTypeTransactionalId })
	if errors.Is(err, client.ErrNoAuthorizer) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", cannotTell, err)
	}
	req := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{rand.Text()}}
	for _, a := range found {
		req.TransactionalIDs = append(req.TransactionalIDs, a.Name)
		if a.Pattern == kmsg.ACLResourcePatternTypePrefixed { // a literal ACL may allow the prefix itself
			req.TransactionalIDs = append(req.TransactionalIDs, a.Name+rand.Text())
		}
	}
	brokers, err := c.Admin.ListBrokers(ctx)
	if len(brokers) == 0 {
		return errors.Join(errors.New("no broker is up"), err)
	}
	// Any broker checks the permission before it says that it is not the coordinator.
	resp, err := req.RequestWith(ctx, c.Broker(int(brokers[0].NodeID)))
	if err != nil {
		return fmt.Errorf("describe transactions: %w", err)
	}
	for _, state := range resp.TransactionStates {
		if state.ErrorCode == kerr.TransactionalIDAuthorizationFailed.Code {
			return errors.New(cannotTell)
		}
	}
	return nil
}
