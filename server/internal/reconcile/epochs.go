package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// The store may be older than the logs, as after an import or a restored backup. Epochs that
// went backwards in a log would make followers and consumers truncate at the wrong offset.

// epochGap is added where other replicas may hold later epochs than this one. If an
// epoch were used a second time, they would take the new leader's records for their own.
const epochGap = 1000

// RaiseEpochs puts each partition's leader epoch in the store above that of its log, where it is below.
func RaiseEpochs(ctx context.Context, s store.Store, logs []*engine.Log, logger *slog.Logger) error {
	byPartition := make(map[kafka.Partition]*engine.Log, len(logs))
	for _, log := range logs {
		if latestEpoch(log) > 0 {
			byPartition[log.Partition()] = log
		}
	}
	for len(byPartition) > 0 {
		partitions, writes, err := planEpochs(ctx, s, byPartition)
		if err != nil {
			return fmt.Errorf("compare the logs' leader epochs with the metadata: %w", err)
		}
		overtaken := map[kafka.Partition]*engine.Log{}
		for i, outcome := range s.MultiEach(ctx, writes) {
			switch p := partitions[i]; {
			case errors.Is(outcome.Err, store.ErrBadVersion):
				overtaken[p] = byPartition[p]
			case outcome.Err == nil:
				logger.Warn("raised a leader epoch, as the metadata is older than the log", "partition", p.String())
			case !errors.Is(outcome.Err, store.ErrNoNode): // which means that the topic has been deleted
				return fmt.Errorf("raise the leader epoch of %s: %w", p, outcome.Err)
			}
		}
		byPartition = overtaken
	}
	return nil
}

// planEpochs returns the partitions whose state is behind their log, and a transaction for each.
func planEpochs(ctx context.Context, s store.Store, logs map[kafka.Partition]*engine.Log) ([]kafka.Partition, [][]store.Op, error) {
	states, _, err := znode.ReadStates(ctx, s, slices.Collect(maps.Keys(logs))) // the controller logs the malformed ones
	if err != nil {
		return nil, nil, err
	}
	behind := map[string][]kafka.Partition{}
	for p, state := range states {
		if epoch := latestEpoch(logs[p]); state.LeaderEpoch < epoch && epoch < math.MaxInt32-2*epochGap {
			behind[p.Topic] = append(behind[p.Topic], p)
		}
	}
	topics, _, err := znode.ReadTopics(ctx, s, slices.Sorted(maps.Keys(behind)))
	var partitions []kafka.Partition
	var writes [][]store.Op
	for _, topic := range topics {
		for _, p := range behind[topic.Name] {
			if logs[p].TopicID().Conflicts(topic.ID) {
				continue
			}
			state := states[p]
			state.LeaderEpoch = latestEpoch(logs[p]) + 1
			if len(topic.Partitions[p.Index].Replicas) > 1 {
				state.LeaderEpoch += epochGap
			}
			partitions = append(partitions, p)
			writes = append(writes, znode.ReplaceState(p, state))
		}
	}
	return partitions, writes, err
}

// Ahead reports whether a log of the given topic has seen a later leader epoch than the one named.
func Ahead(log *engine.Log, topicID kafka.TopicID, leaderEpoch int32) bool {
	return leaderEpoch >= 0 && leaderEpoch < latestEpoch(log) && !log.TopicID().Conflicts(topicID)
}

func latestEpoch(log *engine.Log) int32 {
	epoch, _ := log.Replica().LatestEpoch() // -1 if it has none
	return epoch
}
