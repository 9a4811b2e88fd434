package reconcile

import (
	"context"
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
		raised, err := planEpochs(ctx, s, byPartition)
		if err != nil {
			return fmt.Errorf("compare the logs' leader epochs with the metadata: %w", err)
		}
		overtaken, err := znode.ReplaceStates(ctx, s, raised)
		if err != nil {
			return fmt.Errorf("raise leader epochs above those of the logs: %w", err)
		}
		again := map[kafka.Partition]*engine.Log{}
		for _, p := range overtaken {
			again[p] = byPartition[p]
			delete(raised, p)
		}
		for p := range raised {
			logger.Warn("raised a leader epoch, as the metadata is older than the log", "partition", p.String())
		}
		byPartition = again
	}
	return nil
}

// planEpochs returns a new state for each partition whose own is behind its log.
func planEpochs(ctx context.Context, s store.Store, logs map[kafka.Partition]*engine.Log) (map[kafka.Partition]znode.State, error) {
	states, _, err := znode.ReadStates(ctx, s, slices.Collect(maps.Keys(logs))) // the controller logs the malformed ones
	if err != nil {
		return nil, err
	}
	behind := map[string][]kafka.Partition{}
	for p, state := range states {
		if epoch := latestEpoch(logs[p]); state.LeaderEpoch < epoch && epoch < math.MaxInt32-2*epochGap {
			behind[p.Topic] = append(behind[p.Topic], p)
		}
	}
	topics, _, err := znode.ReadTopics(ctx, s, slices.Sorted(maps.Keys(behind)))
	raised := map[kafka.Partition]znode.State{}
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
			raised[p] = state
		}
	}
	return raised, err
}

// Ahead reports whether a log of the given topic has seen a later leader epoch than the one named.
func Ahead(log *engine.Log, topicID kafka.TopicID, leaderEpoch int32) bool {
	return leaderEpoch >= 0 && leaderEpoch < latestEpoch(log) && !log.TopicID().Conflicts(topicID)
}

func latestEpoch(log *engine.Log) int32 {
	epoch, _ := log.Replica().LatestEpoch() // -1 if it has none
	return epoch
}
