package znode

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
)

// statesPerTransaction keeps a transaction well below ZooKeeper's 1 MiB, whatever the topics' names.
const statesPerTransaction = 250

// ReplaceStates is how a broker changes states that it has read, and tells the controller. Each transaction
// begins with the guard. It returns the partitions to read again, as one near them was written or deleted meanwhile.
func ReplaceStates(
	ctx context.Context, s store.Store, states map[kafka.Partition]State, guard ...store.Op,
) (overtaken []kafka.Partition, err error) {
	for batch := range slices.Chunk(slices.SortedFunc(maps.Keys(states), kafka.Partition.Compare), statesPerTransaction) {
		ops := slices.Clone(guard)
		for _, p := range batch {
			state := states[p]
			ops = append(ops, store.Set(StatePath(p), state.encode(state.Decided), state.Version))
		}
		ops = append(ops, ISRChanges.Append(encodeJSON(listJSON[kafka.Partition]{Version: 1, Partitions: batch})))
		if _, err := s.Multi(ctx, ops...); isOvertaken(err) {
			overtaken = append(overtaken, batch...)
		} else if err != nil {
			return nil, err
		}
	}
	return overtaken, nil
}

func isOvertaken(err error) bool {
	var refused *store.OpError
	return errors.As(err, &refused) && strings.HasPrefix(refused.Path, TopicsPath) &&
		(errors.Is(err, store.ErrBadVersion) || errors.Is(err, store.ErrNoNode))
}

// WhileUnregistered is a guard that fails with [store.ErrNodeExists] if the broker is registered.
// ZooKeeper has no check that a node is absent, so this creates one that nobody gets to see.
func WhileUnregistered(id int32) []store.Op {
	return []store.Op{store.Create(BrokerPath(id), nil, store.Ephemeral), store.Delete(BrokerPath(id), store.AnyVersion)}
}
