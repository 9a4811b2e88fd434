package txn

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
	"github.com/millrace-broker/millrace/server/internal/late"
)

const (
	// maxIDBytes is what the key of a stored record can hold.
	maxIDBytes = math.MaxInt16
	// markerTimeout is how long a request waits for the transaction before it to
	// finish. That usually takes far less than a client's pause between retries.
	markerTimeout = time.Second
	noWait        = 0
	// storeTimeout is how long a client waits for its change to be replicated. The change goes on without it.
	storeTimeout = 10 * time.Second
)

// InitProducer grants the next epoch of a transactional id, and so fences whoever
// held it. Current is who the producer has been so far, or ledger.NoProducer.
func (c *Coordinator) InitProducer(
	ctx context.Context, conn late.Conn, id string, current ledger.Producer, timeoutMs int32,
) (granted ledger.Producer, err error) {
	if id != "" && (timeoutMs <= 0 || time.Duration(timeoutMs)*time.Millisecond > c.opts.MaxTimeout) {
		return ledger.NoProducer, kerr.InvalidTransactionTimeout
	}
	claim := ledger.Claim{Current: current, TimeoutMs: timeoutMs, FreshID: -1}
	decide := func(s *shard, id string, nowMs int64) (change *ledger.Change, err error) {
		granted, change, err = s.guard(id, conn, nowMs).init(claim)
		return change, err
	}
	if err = c.apply(ctx, id, markerTimeout, decide); errors.Is(err, ledger.ErrNeedsProducerID) {
		if err := c.checkRoomFor(id); err != nil {
			return ledger.NoProducer, err
		}
		if claim.FreshID, err = c.opts.ProducerIDs.Next(ctx); err == nil {
			err = c.apply(ctx, id, markerTimeout, decide)
		}
	}
	if err != nil {
		return ledger.NoProducer, err
	}
	return granted, nil
}

// AddPartitions puts partitions in the producer's transaction, and begins one if none is open.
func (c *Coordinator) AddPartitions(
	ctx context.Context, conn late.Conn, id string, producer ledger.Producer, partitions ledger.Partitions,
) error {
	if err := c.checkRoomToAdd(id, partitions); err != nil {
		return err
	}
	return c.apply(ctx, id, markerTimeout, func(s *shard, id string, nowMs int64) (*ledger.Change, error) {
		return s.guard(id, conn, nowMs).add(producer, partitions)
	})
}

// End returns once the decision is stored. The markers follow.
func (c *Coordinator) End(ctx context.Context, conn late.Conn, id string, producer ledger.Producer, commit bool) error {
	// A repeated request that waited could wake up in the producer's next transaction, and end that.
	return c.apply(ctx, id, noWait, func(s *shard, id string, nowMs int64) (*ledger.Change, error) {
		return s.guard(id, conn, nowMs).end(producer, commit)
	})
}

// EndV2 is End for version 2 of the protocol. It returns who the producer is in its next transaction.
// The epoch tells a late request, so its connection does not matter, and it may wait.
func (c *Coordinator) EndV2(ctx context.Context, id string, producer ledger.Producer, commit bool) (next ledger.Producer, err error) {
	freshID := int64(-1)
	decide := func(s *shard, id string, nowMs int64) (change *ledger.Change, err error) {
		next, change, err = s.ledger.EndV2(id, producer, commit, freshID, nowMs)
		return change, err
	}
	if err = c.apply(ctx, id, markerTimeout, decide); errors.Is(err, ledger.ErrNeedsProducerID) {
		if freshID, err = c.opts.ProducerIDs.Next(ctx); err == nil {
			err = c.apply(ctx, id, markerTimeout, decide)
		}
	}
	if err != nil {
		return ledger.NoProducer, err
	}
	return next, nil
}

// decision asks a shard's ledger, under its lock.
type decision func(s *shard, id string, nowMs int64) (*ledger.Change, error)

// apply returns a decision's verdict once its change is stored. While that is
// CONCURRENT_TRANSACTIONS and the timeout has not passed, it decides again after each change to the id.
func (c *Coordinator) apply(ctx context.Context, id string, timeout time.Duration, decide decision) error {
	giveUp := time.Now().Add(timeout)
	for {
		s, id, err := c.shardFor(id)
		if err != nil {
			return err
		}
		stored, changed, verdict := s.decide(id, decide)
		if stored != nil {
			if err := await(ctx, stored, storeTimeout, kerr.CoordinatorNotAvailable); err != nil {
				return err
			}
		}
		if !errors.Is(verdict, kerr.ConcurrentTransactions) || !time.Now().Before(giveUp) {
			return verdict
		}
		if changed != nil {
			if err := await(ctx, changed, time.Until(giveUp), verdict); err != nil {
				return err
			}
		}
	}
}

// await returns what arrives on result, or late if nothing does in time.
func await(ctx context.Context, result <-chan error, timeout time.Duration, late error) error {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case err := <-result:
		return err
	case <-timer.C:
	case <-ctx.Done():
	}
	return late
}
