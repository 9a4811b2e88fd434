package coordrecord

import (
	"fmt"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// ShareStateTopic is where share coordinators keep how far each share group has got in each partition.
const ShareStateTopic = "__share_group_state"

// ShareStateKind is the type of a key of __share_group_state.
type ShareStateKind int16

// The kinds of record. A tombstone has the key of a snapshot.
const (
	ShareSnapshotKind ShareStateKind = iota
	ShareUpdateKind
)

// ShareStateKey names a share-partition: one partition as one share group sees it.
type ShareStateKey struct {
	Group     string            `json:"group"`
	Partition kafka.PartitionID `json:"partition"`
}

// String returns the key of FindCoordinator, which also picks the partition of the topic.
func (k ShareStateKey) String() string { return k.Group + ":" + k.Partition.String() }

// DeliveryState is what has become of a record. That it is acquired is never stored.
type DeliveryState int8

// The states that are stored.
const (
	Available    DeliveryState = 0
	Acknowledged DeliveryState = 2
	Archiving    DeliveryState = 3 // Kafka is copying it to a dead-letter topic
	Archived     DeliveryState = 4
)

// Finished reports whether a record in this state is never delivered again.
func (s DeliveryState) Finished() bool { return s >= Acknowledged }

// ShareRange is consecutive offsets in one state, both ends included.
type ShareRange struct {
	First      int64         `json:"first"`
	Last       int64         `json:"last"`
	State      DeliveryState `json:"state"`
	Deliveries int16         `json:"deliveries"`
}

// ShareSnapshot is the whole state of a share-partition. All below Start is
// finished, and an offset from there on that no range holds was never delivered.
type ShareSnapshot struct {
	SnapshotEpoch int32 `json:"snapshotEpoch"`
	StateEpoch    int32 `json:"stateEpoch"`
	LeaderEpoch   int32 `json:"leaderEpoch"`
	Start         int64 `json:"startOffset"`
	// Complete counts the finished offsets from Start on. Kafka before 4.2 leaves it out.
	Complete  *int32       `json:"deliveryComplete" tag:"0"`
	CreatedMs int64        `json:"createdMs"`
	WrittenMs int64        `json:"writtenMs"`
	Ranges    []ShareRange `json:"ranges"`
	// Led is Millrace's own: 1 if a leader of epoch 0 has read the state. Kafka also writes that epoch when none has.
	Led int8 `json:"led,omitempty" tag:"19794"`
}

// ShareUpdate is a change to the snapshot before it. A leader epoch or a start of -1 changes nothing.
type ShareUpdate struct {
	SnapshotEpoch int32        `json:"snapshotEpoch"`
	LeaderEpoch   int32        `json:"leaderEpoch"`
	Start         int64        `json:"startOffset"`
	Complete      *int32       `json:"deliveryComplete" tag:"0"`
	Ranges        []ShareRange `json:"ranges"`
}

// Encode returns the key of a record of the given kind.
func (k ShareStateKey) Encode(kind ShareStateKind) ([]byte, error) { return encodeKey(int16(kind), k) }

// Encode returns the record's value.
func (s ShareSnapshot) Encode() ([]byte, error) { return encodeValue(s) }

// Encode returns the record's value.
func (u ShareUpdate) Encode() ([]byte, error) { return encodeValue(u) }

// DecodeShareStateKey reads a key of __share_group_state.
func DecodeShareStateKey(data []byte) (ShareStateKey, ShareStateKind, error) {
	kind, err := readVersion("share state key", data, int16(ShareUpdateKind))
	if err != nil {
		return ShareStateKey{}, 0, err
	}
	key, err := decodeKey[ShareStateKey](data)
	if err != nil {
		return ShareStateKey{}, 0, fmt.Errorf("key of type %d: %w", kind, err)
	}
	return key, ShareStateKind(kind), nil
}

// DecodeShareSnapshot reads the value under a key of [ShareSnapshotKind].
func DecodeShareSnapshot(data []byte) (ShareSnapshot, error) { return decodeValue[ShareSnapshot](data) }

// DecodeShareUpdate reads the value under a key of [ShareUpdateKind].
func DecodeShareUpdate(data []byte) (ShareUpdate, error) { return decodeValue[ShareUpdate](data) }
