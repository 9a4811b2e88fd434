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
	// Eligible replicas have left the ISR, but nothing has been committed since. Unsure ones, in the ISR or not,
	// would be as complete if they had not stopped uncleanly. Kafka ignores both lists, and drops them when it writes.
	Eligible, Unsure []int32
	// Outlasted replicas have left the ISR to a leader that has not been told so yet, and are otherwise as Eligible and
	// Unsure ones. Kafka's controller heeds none of the lists, so under a leader they hold only through the term after ControllerEpoch.
	Outlasted, OutlastedUnsure []int32

	Recovering bool  // The leader was elected uncleanly and has not yet reported recovery.
	Version    int32 // Set by readers: the node's version, which is the partition epoch.
	Written    int64 // Set by readers: the zxid of the node's last change.
	// Decided is set by readers. It is Written, but for the changes of [ReplaceStates], which do not ask who has restarted.
	Decided int64
}

type stateJSON struct {
	Version         int     `json:"version"`
	Leader          *int32  `json:"leader"`
	LeaderEpoch     *int32  `json:"leader_epoch"`
	ControllerEpoch int32   `json:"controller_epoch"`
	ISR             []int32 `json:"isr"`
	RecoveryState   int8    `json:"leader_recovery_state,omitempty"`

	Eligible []int32 `json:"millrace_eligible,omitempty"`
	Unsure   []int32 `json:"millrace_unsure,omitempty"`

	Outlasted       []int32 `json:"millrace_outlasted,omitempty"`
	OutlastedUnsure []int32 `json:"millrace_outlasted_unsure,omitempty"`

	Decided int64 `json:"millrace_decided_zxid,omitempty"`
}

// RecoveryState returns Recovering as Kafka's number, in the node and on the wire.
func (s State) RecoveryState() int8 {
	if s.Recovering {
		return 1
	}
	return 0
}

// Encode returns the node's contents.
func (s State) Encode() []byte { return s.encode(0) }

func (s State) encode(decided int64) []byte {
	return encodeJSON(stateJSON{
		Version: 1, Leader: &s.Leader, LeaderEpoch: &s.LeaderEpoch, ControllerEpoch: s.ControllerEpoch,
		ISR: nonNil(s.ISR), RecoveryState: s.RecoveryState(), Eligible: s.Eligible, Unsure: s.Unsure,
		Outlasted: s.Outlasted, OutlastedUnsure: s.OutlastedUnsure, Decided: decided,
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
	case max(len(contents.ISR), len(contents.Eligible), len(contents.Unsure)) > maxReplicas,
		max(len(contents.Outlasted), len(contents.OutlastedUnsure)) > maxReplicas:
		return State{}, malformed("the ISR or another list of replicas is longer than %d", maxReplicas)
	}
	return State{
		Leader: *contents.Leader, LeaderEpoch: *contents.LeaderEpoch, ControllerEpoch: contents.ControllerEpoch,
		ISR: contents.ISR, Recovering: contents.RecoveryState == 1, Decided: contents.Decided,
		Eligible: append([]int32(nil), contents.Eligible...), Unsure: append([]int32(nil), contents.Unsure...),
		Outlasted: append([]int32(nil), contents.Outlasted...), OutlastedUnsure: append([]int32(nil), contents.OutlastedUnsure...),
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
		if state.Decided <= 0 || state.Decided > state.Written { // An import brings the zxids of another store.
			state.Decided = state.Written
		}
		states[p] = state
		return nil
	})
	return states, skipped, err
}
