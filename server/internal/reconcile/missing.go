// Package reconcile compares a broker's logs with the metadata store, where either may be behind the other:
// after an import, a restored backup or the loss of a disk. It keeps no state.
package reconcile

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// FindMissing returns, with their topics' ids, the broker's replicas that may have held records and have no log.
// It is called before the broker registers.
func FindMissing(ctx context.Context, s store.Store, logs *engine.Engine, broker int32) (map[kafka.Partition]kafka.TopicID, error) {
	topics, err := StoredTopics(ctx, s)
	if err != nil {
		return nil, err
	}
	missing := map[kafka.Partition]kafka.TopicID{}
	var partitions []kafka.Partition
	for _, topic := range topics {
		for index, assignment := range topic.Partitions {
			if !slices.Contains(assignment.Replicas, broker) {
				continue
			}
			id := kafka.Partition{Topic: topic.Name, Index: index}
			if _, err := logs.Log(id); errors.Is(err, engine.ErrNoLog) {
				missing[id] = topic.ID
				partitions = append(partitions, id)
			}
		}
	}
	states, malformed, err := znode.ReadStates(ctx, s, partitions)
	if err != nil {
		return nil, err
	}
	for _, p := range partitions {
		if _, everLed := states[p]; !everLed && malformed[p] == nil {
			delete(missing, p)
		}
	}
	return logs.TakeInventory(missing), nil
}

// StoredTopics reads every topic but the malformed ones, which the controller logs.
func StoredTopics(ctx context.Context, s store.Store) ([]znode.Topic, error) {
	names, err := znode.TopicNames(ctx, s)
	if err != nil {
		return nil, err
	}
	topics, _, err := znode.ReadTopics(ctx, s, names)
	return topics, err
}
