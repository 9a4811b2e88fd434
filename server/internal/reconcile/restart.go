package reconcile

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// RenewEpochs raises the leader epoch of each replicated partition whose stored leader is a broker that is starting.
// It is called once the broker's earlier registration is gone, and before it makes a new one.
// It fails with [znode.ErrBrokerIDTaken], and raises no more, if another process registers the id meanwhile.
//
// Followers copy records that their leader has yet to sync. If it lost those in a power cut and went on in the same
// epoch, nothing would tell them from the records that take their offsets. Kafka's controller allows that: it keeps
// the epochs of the brokers that it finds registered when it is elected.
func RenewEpochs(ctx context.Context, s store.Store, broker int32) error {
	partitions, err := hostedOn(ctx, s, broker, 2) // An only replica has no follower to diverge from.
	for err == nil && len(partitions) > 0 {
		partitions, err = renewEpochs(ctx, s, broker, partitions)
	}
	if err != nil {
		return fmt.Errorf("renew the epochs of the partitions that broker %d led: %w", broker, err)
	}
	return nil
}

// renewEpochs returns the partitions to try again.
func renewEpochs(
	ctx context.Context, s store.Store, broker int32, partitions []kafka.Partition,
) (overtaken []kafka.Partition, err error) {
	states, _, err := znode.ReadStates(ctx, s, partitions) // the controller logs the malformed ones
	if err != nil {
		return nil, err
	}
	renewed := map[kafka.Partition]znode.State{}
	for p, state := range states {
		if state.Leader == broker && state.LeaderEpoch < math.MaxInt32 {
			state.LeaderEpoch++
			renewed[p] = state
		}
	}
	overtaken, err = znode.ReplaceStates(ctx, s, renewed, znode.WhileUnregistered(broker)...)
	if errors.Is(err, store.ErrNodeExists) {
		return nil, znode.ErrBrokerIDTaken
	}
	return overtaken, err
}

// hostedOn returns, in order, those of a broker's partitions that have at least so many replicas.
func hostedOn(ctx context.Context, s store.Store, broker int32, minReplicas int) ([]kafka.Partition, error) {
	topics, err := StoredTopics(ctx, s)
	var partitions []kafka.Partition
	for _, topic := range topics {
		for index, assignment := range topic.Partitions {
			if len(assignment.Replicas) >= minReplicas && slices.Contains(assignment.Replicas, broker) {
				partitions = append(partitions, kafka.Partition{Topic: topic.Name, Index: index})
			}
		}
	}
	slices.SortFunc(partitions, kafka.Partition.Compare)
	return partitions, err
}
