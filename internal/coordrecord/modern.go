package coordrecord

import (
	"fmt"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// KeyType says what a record of a consumer group (KIP-848) or a share group (KIP-932) holds.
type KeyType int16

// Kafka 3.9 skips records of these types.
const (
	ConsumerEpochType       KeyType = 3
	ConsumerTopicsType      KeyType = 4 // written up to Kafka 4.0
	ConsumerMemberType      KeyType = 5
	ConsumerTargetEpochType KeyType = 6
	ConsumerTargetType      KeyType = 7
	ConsumerCurrentType     KeyType = 8
	ShareMemberType         KeyType = 10
	ShareEpochType          KeyType = 11
	ShareTargetEpochType    KeyType = 12
	ShareTargetType         KeyType = 13
	ShareCurrentType        KeyType = 14
	ShareTopicsType         KeyType = 15
	RegexType               KeyType = 16
)

var modernTypes = map[KeyType]struct {
	name   string
	named  bool // its key has a Name
	decode func([]byte) (ModernValue, error)
}{
	ConsumerEpochType:       {"consumer-epoch", false, decodeModern[ConsumerEpoch]},
	ConsumerTopicsType:      {"consumer-topics", false, decodeModern[ConsumerTopics]},
	ConsumerMemberType:      {"consumer-member", true, decodeModern[ConsumerMember]},
	ConsumerTargetEpochType: {"consumer-target-epoch", false, decodeModern[TargetEpoch]},
	ConsumerTargetType:      {"consumer-target", true, decodeModern[Target]},
	ConsumerCurrentType:     {"consumer-assignment", true, decodeModern[ConsumerCurrent]},
	ShareMemberType:         {"share-member", true, decodeModern[ShareMember]},
	ShareEpochType:          {"share-epoch", false, decodeModern[ShareEpoch]},
	ShareTargetEpochType:    {"share-target-epoch", false, decodeModern[TargetEpoch]},
	ShareTargetType:         {"share-target", true, decodeModern[Target]},
	ShareCurrentType:        {"share-assignment", true, decodeModern[ShareCurrent]},
	ShareTopicsType:         {"share-topics", false, decodeModern[ShareTopics]},
	RegexType:               {"consumer-regex", true, decodeModern[RegexMatches]},
}

func (t KeyType) String() string { return modernTypes[t].name }

// ModernKey names a record of a consumer group or a share group, which Kafka calls modern groups.
type ModernKey struct {
	Type  KeyType `json:"-"`
	Group string  `json:"group"`
	// Name is a member's id or a regular expression, in the types that have one.
	Name string `json:"name,omitempty"`
}

type (
	groupOnlyKey struct{ Group string }
	namedKey     struct{ Group, Name string }
)

func (ModernKey) isKey() {}

// Encode returns the record's key.
func (k ModernKey) Encode() ([]byte, error) {
	if modernTypes[k.Type].named {
		return encodeKey(int16(k.Type), namedKey{k.Group, k.Name})
	}
	return encodeKey(int16(k.Type), groupOnlyKey{k.Group})
}

func decodeModernKey(t KeyType, data []byte) (Key, error) {
	switch layout, known := modernTypes[t]; {
	case !known:
		return nil, fmt.Errorf("key of %w %d", ErrUnknownVersion, t)
	case layout.named:
		k, err := decodeKey[namedKey](data)
		return ModernKey{t, k.Group, k.Name}, err
	default:
		k, err := decodeKey[groupOnlyKey](data)
		return ModernKey{Type: t, Group: k.Group}, err
	}
}

// DecodeValue reads the value that goes with a key that [DecodeKey] has returned.
func (k ModernKey) DecodeValue(data []byte) (ModernValue, error) {
	return modernTypes[k.Type].decode(data)
}

// ModernValue is the value that goes with a [ModernKey].
type ModernValue interface{ Encode() ([]byte, error) }

func decodeModern[V ModernValue](data []byte) (ModernValue, error) { return decodeValue[V](data) }

// ConsumerEpoch is a consumer group's epoch, with a hash of the topics that it subscribed to then.
type ConsumerEpoch struct {
	Epoch int32 `json:"epoch"`
	Hash  int64 `json:"hash" tag:"0"`
}

// ShareEpoch is the same for a share group.
type ShareEpoch struct {
	Epoch int32 `json:"epoch"`
	Hash  int64 `json:"hash"`
}

// ConsumerTopics is what the hash has replaced.
type ConsumerTopics struct {
	Topics []struct {
		ID         kafka.TopicID `json:"id"`
		Name       string        `json:"name"`
		Partitions int32         `json:"partitions"`
		Racks      []struct {
			Partition int32    `json:"partition"`
			Racks     []string `json:"racks"`
		} `json:"racks"`
	} `json:"topics"`
}

// ConsumerMember is what a member of a consumer group has said of itself.
type ConsumerMember struct {
	InstanceID         *string  `json:"instanceId"`
	RackID             *string  `json:"rackId"`
	ClientID           string   `json:"clientId"`
	ClientHost         string   `json:"clientHost"`
	Topics             []string `json:"topics"`
	Regex              *string  `json:"regex"`
	RebalanceTimeoutMs int32    `json:"rebalanceTimeoutMs"`
	Assignor           *string  `json:"assignor"`
	// Classic is nil unless the member uses the classic protocol.
	Classic *ClassicMember `json:"classic" tag:"0"`
}

// ClassicMember is what a JoinGroup request adds to a [ConsumerMember].
type ClassicMember struct {
	SessionTimeoutMs int32             `json:"sessionTimeoutMs"`
	Protocols        []ClassicProtocol `json:"protocols"`
}

// ClassicProtocol is one way of dividing the work that a member offers, with its metadata for it.
type ClassicProtocol struct {
	Name     string `json:"name"`
	Metadata []byte `json:"metadata"`
}

// ShareMember is what a member of a share group has said of itself.
type ShareMember struct {
	RackID     *string  `json:"rackId"`
	ClientID   string   `json:"clientId"`
	ClientHost string   `json:"clientHost"`
	Topics     []string `json:"topics"`
}

// TargetEpoch is the group epoch for which the members' targets were computed.
type TargetEpoch struct {
	Epoch  int32 `json:"epoch"`
	TimeMs int64 `json:"timeMs" tag:"0"`
}

// Target is the partitions that a member is to have.
type Target struct {
	Topics []TopicPartitions `json:"topics"`
}

// TopicPartitions is some partitions of one topic.
type TopicPartitions struct {
	ID         kafka.TopicID `json:"id"`
	Partitions []int32       `json:"partitions"`
	// Epochs says, in a [ConsumerCurrent], when each was assigned. Kafka before 4.3 leaves it out.
	Epochs []int32 `json:"epochs,omitempty" tag:"0"`
}

// ConsumerCurrent is where a member of a consumer group stands.
type ConsumerCurrent struct {
	Epoch         int32             `json:"epoch"`
	PreviousEpoch int32             `json:"previousEpoch"`
	State         int8              `json:"state"`
	Assigned      []TopicPartitions `json:"assigned"`
	Revoking      []TopicPartitions `json:"revoking"`
}

// ShareCurrent is where a member of a share group stands.
type ShareCurrent struct {
	Epoch         int32             `json:"epoch"`
	PreviousEpoch int32             `json:"previousEpoch"`
	State         int8              `json:"state"`
	Assigned      []TopicPartitions `json:"assigned"`
}

// ShareTopics is the partitions for which the share coordinators have, or may have, a state of the group's.
type ShareTopics struct {
	Initializing []NamedPartitions `json:"initializing"`
	Initialized  []NamedPartitions `json:"initialized"`
	Deleting     []struct {
		ID   kafka.TopicID `json:"id"`
		Name string        `json:"name"`
	} `json:"deleting"`
}

// NamedPartitions is some partitions of one topic, with its name.
type NamedPartitions struct {
	ID         kafka.TopicID `json:"id"`
	Name       string        `json:"name"`
	Partitions []int32       `json:"partitions"`
}

// RegexMatches is the topics that a regular expression matched.
type RegexMatches struct {
	Topics []string `json:"topics"`
	// Version is the offset of Kafka's metadata log, and 0 in Millrace's records.
	Version int64 `json:"version"`
	TimeMs  int64 `json:"timeMs"`
}

// Encode returns the record's value.
func (v ConsumerEpoch) Encode() ([]byte, error) { return encodeValue(v) }

// Encode returns the record's value.
func (v ShareEpoch) Encode() ([]byte, error) { return encodeValue(v) }

// Encode returns the record's value.
func (v ConsumerTopics) Encode() ([]byte, error) { return encodeValue(v) }

// Encode returns the record's value.
func (v ConsumerMember) Encode() ([]byte, error) { return encodeValue(v) }

// Encode returns the record's value.
func (v ShareMember) Encode() ([]byte, error) { return encodeValue(v) }

// Encode returns the record's value.
func (v TargetEpoch) Encode() ([]byte, error) { return encodeValue(v) }

// Encode returns the record's value.
func (v Target) Encode() ([]byte, error) { return encodeValue(v) }

// Encode returns the record's value.
func (v ConsumerCurrent) Encode() ([]byte, error) { return encodeValue(v) }

// Encode returns the record's value.
func (v ShareCurrent) Encode() ([]byte, error) { return encodeValue(v) }

// Encode returns the record's value.
func (v ShareTopics) Encode() ([]byte, error) { return encodeValue(v) }

// Encode returns the record's value.
func (v RegexMatches) Encode() ([]byte, error) { return encodeValue(v) }
