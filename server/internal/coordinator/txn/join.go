package txn

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
)

// A producer of version 2 adds no partitions. Where a partition's leader would
// ask the coordinator to confirm a first write, it has the partition added.

// A coordinator that is busy with the id is asked again after a pause that doubles between these.
const firstJoinPause, lastJoinPause = 500 * time.Microsecond, 20 * time.Millisecond

// Join adds partitions for the broker that leads them. It does not wait for the transaction before
// to finish, because that broker's other producers would wait too. A late request is told by its epoch.
func (c *Coordinator) Join(ctx context.Context, id string, producer ledger.Producer, partitions ledger.Partitions) error {
	return c.joinHere(ctx, id, producer, partitions, noWait)
}

func (c *Coordinator) joinHere(
	ctx context.Context, id string, producer ledger.Producer, partitions ledger.Partitions, timeout time.Duration,
) error {
	if err := c.checkRoomToAdd(id, partitions); err != nil {
		return err
	}
	return c.apply(ctx, id, timeout, func(s *shard, id string, nowMs int64) (*ledger.Change, error) {
		return s.ledger.Join(id, producer, partitions, nowMs)
	})
}

// join is Join by whichever broker is the coordinator, for at least one partition. It waits for the transaction before.
func (c *Coordinator) join(ctx context.Context, id string, producer ledger.Producer, partitions ledger.Partitions) []error {
	id = strings.Clone(id) // it lies in the request's buffer, and the ledger keeps it
	if err := c.joinHere(ctx, id, producer, partitions, markerTimeout); !errors.Is(err, kerr.NotCoordinator) {
		return slices.Repeat([]error{err}, len(partitions))
	}
	giveUp := time.Now().Add(markerTimeout)
	for pause := firstJoinPause; ; pause = min(2*pause, lastJoinPause) {
		outcomes := c.askCoordinator(ctx, c.joins, id, producer, partitions)
		if !errors.Is(outcomes[0], kerr.ConcurrentTransactions) || time.Now().After(giveUp) || sched.Sleep(ctx, pause) != nil {
			return outcomes
		}
	}
}

func sendJoins(ctx context.Context, coordinator kmsg.Requestor, calls []*call) error {
	return sendAddPartitions(ctx, coordinator, calls, false)
}
