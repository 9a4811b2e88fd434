package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"golang.org/x/time/rate"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// An imported in-sync set may name a replica that has fallen behind since the export. If that led, the
// others would drop acknowledged records. No broker can tell from its own logs, so they compare them.

const (
	logEndsPollInterval    = 200 * time.Millisecond
	logEndsWarningInterval = 10 * time.Second
)

// CompareImported reports a broker's logs if an import has asked for that, waits for the other
// brokers' reports, and corrects the partitions' states. It is called before the broker registers.
//
// Every broker comes to the same result. The first that has stored all of it withdraws
// the request, which fences the writes of the others.
func CompareImported(ctx context.Context, s store.Store, logs []*engine.Log, broker int32, logger *slog.Logger) error {
	if _, asked, err := s.Exists(ctx, znode.LogEndsPath); err != nil || !asked {
		return err
	}
	topics, err := StoredTopics(ctx, s)
	if err != nil {
		return err
	}
	err = znode.ReportLogEnds(ctx, s, broker, logEnds(logs, topics, broker))
	if err != nil && !errors.Is(err, store.ErrNoNode) {
		return fmt.Errorf("report the ends of the logs after an import: %w", err)
	}
	ends, err := awaitLogEnds(ctx, s, logger)
	if err != nil {
		return err
	}
	if err := correctStates(ctx, s, ends, logger); err != nil {
		return fmt.Errorf("correct the imported in-sync replicas: %w", err)
	}
	return store.DeleteTree(ctx, s, znode.LogEndsPath)
}

// logEnds describes the broker's replicas of the replicated partitions.
func logEnds(logs []*engine.Log, topics []znode.Topic, broker int32) map[kafka.Partition]znode.LogEnd {
	byName := make(map[string]znode.Topic, len(topics))
	for _, topic := range topics {
		byName[topic.Name] = topic
	}
	ends := map[kafka.Partition]znode.LogEnd{}
	for _, log := range logs {
		p, bounds := log.Partition(), log.Bounds()
		topic := byName[p.Topic]
		replicas := topic.Partitions[p.Index].Replicas
		if len(replicas) < 2 || !slices.Contains(replicas, broker) || log.TopicID().Conflicts(topic.ID) {
			continue
		}
		last := max(bounds.End-1, bounds.Start) // retention may have emptied it
		ends[p] = znode.LogEnd{
			LeaderEpoch: latestEpoch(log), DataEpoch: log.Replica().EpochAt(last),
			Offset: bounds.End, Incomplete: log.Replica().Incomplete(),
		}
	}
	return ends
}

func awaitLogEnds(ctx context.Context, s store.Store, logger *slog.Logger) (map[kafka.Partition][]znode.LogEnd, error) {
	warning := rate.Sometimes{Interval: logEndsWarningInterval}
	for {
		ends, awaited, err := znode.ReadLogEnds(ctx, s)
		if err != nil || len(awaited) == 0 {
			return ends, err
		}
		warning.Do(func() {
			logger.Warn("waiting for other brokers, to compare replicas after an import; "+
				"if one is gone for good, start a broker with its id and empty log directories", "brokers", awaited)
		})
		if err := sched.Sleep(ctx, logEndsPollInterval); err != nil {
			return nil, err
		}
	}
}

func correctStates(ctx context.Context, s store.Store, ends map[kafka.Partition][]znode.LogEnd, logger *slog.Logger) error {
	states, _, err := znode.ReadStates(ctx, s, slices.Collect(maps.Keys(ends)))
	if err != nil {
		return err
	}
	var partitions []kafka.Partition
	var writes [][]store.Op
	for p, stored := range states {
		if state, changed := corrected(stored, ends[p]); changed {
			partitions = append(partitions, p)
			writes = append(writes, []store.Op{
				store.Check(znode.LogEndsPath, store.AnyVersion),
				store.Set(znode.StatePath(p), state.Encode(), stored.Version),
			})
		}
	}
	for i, outcome := range s.MultiEach(ctx, writes) {
		switch err := outcome.Err; {
		case err == nil:
			logger.Warn("gave a partition to its most complete replica, as the import is older than the logs",
				"partition", partitions[i].String())
		case !errors.Is(err, store.ErrBadVersion) && !errors.Is(err, store.ErrNoNode): // or another broker was first
			return err
		}
	}
	return nil
}

// corrected has the most complete replica lead, alone in sync, unless the logs bear the stored state out.
func corrected(stored znode.State, ends []znode.LogEnd) (state znode.State, changed bool) {
	best := slices.MinFunc(ends, znode.LogEnd.Compare)
	epoch, found, complete := stored.LeaderEpoch, 0, 0
	for _, end := range ends {
		epoch = max(epoch, end.LeaderEpoch)
		if slices.Contains(stored.ISR, end.Broker) {
			found++
			if end.Compare(best) == 0 {
				complete++
			}
		}
	}
	// Without the log of any in-sync replica, an election would be an unclean one.
	if found == 0 || epoch == math.MaxInt32 || epoch == stored.LeaderEpoch && complete == len(stored.ISR) {
		return stored, false
	}
	return znode.State{
		Leader: best.Broker, ISR: []int32{best.Broker}, LeaderEpoch: epoch + 1, ControllerEpoch: stored.ControllerEpoch,
	}, true
}
