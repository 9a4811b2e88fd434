package znode

import (
	"context"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/store"
)

// NoLeader is the leader of a partition that has none.
const NoLeader = -1

// State is the contents of a partition's state node.
type State struct {
	Leader          int32
	LeaderEpoch     int32
	ControllerEpoch int32
	ISR             []int32
	Recovering      bool  // The leader was elected uncleanly and has not yet reported recovery.
	Version         int32 // Set by readers: the node's version, which is the partition epoch.
	Written         int64 // Set by readers: the zxid of the node's last change.
}

type stateJSON struct {
	Version         int     `json:"version"`
	Leader          *int32  `json:"leader"`
	LeaderEpoch     *int32  `json:"leader_epoch"`
	ControllerEpoch int32   `json:"controller_epoch"`
	ISR             []int32 `json:"isr"`
	RecoveryState   int8    `json:"leader_recovery_state,omitempty"`
}

// RecoveryState returns Recovering as Kafka's number, in the node and on the wire.
func (s State) RecoveryState() int8 {
	if s.Recovering {
		return 1
	}
	return 0
}

// Encode returns the node's contents.
func (s State) Encode() []byte {
	return encodeJSON(stateJSON{
		Version: 1, Leader: &s.Leader, LeaderEpoch: &s.LeaderEpoch, ControllerEpoch: s.ControllerEpoch,
		ISR: nonNil(s.ISR), RecoveryState: s.RecoveryState(),
	})
}

func decodeState(data []byte) (State, error) {
	contents, err := decodeJSON[stateJSON](data)
	switch {
	case err != nil:
		return State{}, err
	case contents.Leader == nil || contents.LeaderEpoch == nil || contents.ISR == nil:
		return State{}, malformed("leader, leader_epoch or isr is missing")
	case *contents.Leader < NoLeader || *contents.LeaderEpoch < 0:
		return State{}, malformed("leader or leader_epoch is out of range")
	case len(contents.ISR) > maxReplicas:
		return State{}, malformed("the ISR is longer than %d", maxReplicas)
	}
	return State{
		Leader: *contents.Leader, LeaderEpoch: *contents.LeaderEpoch, ControllerEpoch: contents.ControllerEpoch,
		ISR: contents.ISR, Recovering: contents.RecoveryState == 1,
	}, nil
}

// ReadStates reads state nodes in one batch. A partition without one is in neither map.
func ReadStates(
	ctx context.Context, s store.Store, partitions []kafka.Partition,
) (states map[kafka.Partition]State, skipped map[kafka.Partition]error, err error) {
	states, skipped = make(map[kafka.Partition]State, len(partitions)), map[kafka.Partition]error{}
	_, err = readEach(ctx, s, partitions, StatePath, func(p kafka.Partition, node store.Node) error {
		state, err := decodeState(node.Data)
		if err != nil {
			skipped[p] = err
			return err
		}
		state.Version, state.Written = node.Stat.Version, node.Stat.Mzxid
		states[p] = state
		return nil
	})
	return states, skipped, err
}
