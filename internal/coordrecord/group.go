package coordrecord

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
)

const (
	offsetKeyVersion = 1
	groupKeyVersion  = 2
	// Kafka 4 has one such record for each streams group, among others for its members.
	streamsGroupKeyVersion = 17

	offsetValueVersion         = 3
	expiringOffsetValueVersion = 1 // the only one with an expiry time
	taggedOffsetValueVersion   = 4 // the first with a topic id
	groupValueVersion          = 3
	newestValueVersion         = 4 // of both kinds
)

// Key is a key of __consumer_offsets: an [OffsetKey], a [GroupKey] or a [ModernKey].
type Key interface {
	Encode() ([]byte, error)
	isKey()
}

// OffsetKey names a group's committed [Offset] in one partition.
type OffsetKey struct {
	Group string `json:"group"`
	kafka.Partition
}

// GroupKey names a [Group].
type GroupKey struct {
	Group string `json:"group"`
}

func (OffsetKey) isKey() {}
func (GroupKey) isKey()  {}

// Encode returns the record's key.
func (k OffsetKey) Encode() ([]byte, error) {
	return encode("offset key", &kmsg.OffsetCommitKey{Version: offsetKeyVersion, Group: k.Group, Topic: k.Topic, Partition: k.Index})
}

// Encode returns the record's key.
func (k GroupKey) Encode() ([]byte, error) {
	return encode("group key", &kmsg.GroupMetadataKey{Version: groupKeyVersion, Group: k.Group})
}

// DecodeKey reads a key of __consumer_offsets.
func DecodeKey(data []byte) (Key, error) {
	version, err := readVersion("key", data, int16(RegexType))
	if err != nil {
		return nil, err
	}
	if version > groupKeyVersion {
		return decodeModernKey(KeyType(version), data)
	}
	if version == groupKeyVersion {
		var k kmsg.GroupMetadataKey
		if err := decode("group key", data, groupKeyVersion, &k); err != nil {
			return nil, err
		}
		return GroupKey{Group: k.Group}, nil
	}
	var k kmsg.OffsetCommitKey
	if err := decode("offset key", data, offsetKeyVersion, &k); err != nil {
		return nil, err
	}
	return OffsetKey{Group: k.Group, Partition: kafka.Partition{Topic: k.Topic, Index: k.Partition}}, nil
}

// StreamsGroup returns the group that a key names, if it is the key of one of Kafka 4's streams groups.
func StreamsGroup(key []byte) (group string, ok bool) {
	var k kmsg.GroupMetadataKey // which has the same layout
	if k.ReadFrom(key) != nil || k.Version != streamsGroupKeyVersion {
		return "", false
	}
	return k.Group, true
}

// Offset is a committed offset.
type Offset struct {
	Offset       int64  `json:"offset"`
	LeaderEpoch  int32  `json:"leaderEpoch"` // -1 if unknown
	Metadata     string `json:"metadata"`
	CommitTimeMs int64  `json:"commitTimeMs"`
	// ExpireTimeMs is 0 unless an old client asked for a retention time of its
	// own. The format that can hold it has no room for LeaderEpoch or TopicID.
	ExpireTimeMs int64 `json:"expireTimeMs,omitempty"`
	// TopicID is zero if it is unknown. A value that has one can be read by Kafka 3.5 and later.
	TopicID kafka.TopicID `json:"topicId,omitzero"`
	// WrittenMs is the time of the record, and no part of the value. Unlike CommitTimeMs, no client can choose it.
	WrittenMs int64 `json:"-"`
}

// Expires reports whether the offset has a retention time of its own.
func (o Offset) Expires() bool { return o.ExpireTimeMs != 0 && o.ExpireTimeMs != -1 }

// Encode returns the record's value.
func (o Offset) Encode() ([]byte, error) {
	v := kmsg.OffsetCommitValue{
		Version: offsetValueVersion, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch,
		Metadata: o.Metadata, CommitTimestamp: o.CommitTimeMs, ExpireTimestamp: o.ExpireTimeMs,
	}
	switch {
	case o.Expires():
		v.Version = expiringOffsetValueVersion
	case o.TopicID != kafka.TopicID{}:
		v.Version, v.TopicID = taggedOffsetValueVersion, o.TopicID
	}
	return encode("offset", &v)
}

// DecodeOffset reads the value that goes with an [OffsetKey].
func DecodeOffset(data []byte) (Offset, error) {
	v := kmsg.NewOffsetCommitValue()
	if err := decode("offset", data, newestValueVersion, &v); err != nil {
		return Offset{}, err
	}
	replaceInvalid(&v.Metadata)
	o := Offset{
		Offset: v.Offset, LeaderEpoch: v.LeaderEpoch, Metadata: v.Metadata, CommitTimeMs: v.CommitTimestamp, TopicID: v.TopicID,
	}
	if v.ExpireTimestamp != -1 {
		o.ExpireTimeMs = v.ExpireTimestamp
	}
	return o, nil
}

// Group is a group as of its last completed rebalance: stable if it has
// members, empty if not.
type Group struct {
	ProtocolType string   `json:"protocolType"`
	Generation   int32    `json:"generation"`
	Protocol     *string  `json:"protocol"`    // nil in an empty group
	Leader       *string  `json:"leader"`      // likewise
	StateTimeMs  int64    `json:"stateTimeMs"` // when it entered its state; -1 if unknown
	Members      []Member `json:"members"`
}

// Member is one member of a [Group].
type Member struct {
	ID                 string  `json:"id"`
	InstanceID         *string `json:"instanceId"` // nil unless the member is static
	ClientID           string  `json:"clientId"`
	ClientHost         string  `json:"clientHost"`
	RebalanceTimeoutMs int32   `json:"rebalanceTimeoutMs"`
	SessionTimeoutMs   int32   `json:"sessionTimeoutMs"`
	Subscription       []byte  `json:"subscription"` // its metadata for the group's protocol
	Assignment         []byte  `json:"assignment"`
}

// Encode returns the record's value.
func (g Group) Encode() ([]byte, error) {
	v := kmsg.GroupMetadataValue{
		Version: groupValueVersion, ProtocolType: g.ProtocolType, Generation: g.Generation,
		Protocol: g.Protocol, Leader: g.Leader, CurrentStateTimestamp: g.StateTimeMs,
	}
	for _, m := range g.Members {
		v.Members = append(v.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.ID, InstanceID: m.InstanceID, ClientID: m.ClientID, ClientHost: m.ClientHost,
			RebalanceTimeoutMillis: m.RebalanceTimeoutMs, SessionTimeoutMillis: m.SessionTimeoutMs,
			Subscription: m.Subscription, Assignment: m.Assignment,
		})
	}
	return encode("group", &v)
}

// DecodeGroup reads the value that goes with a [GroupKey].
func DecodeGroup(data []byte) (Group, error) {
	v := kmsg.NewGroupMetadataValue()
	if err := decode("group", data, newestValueVersion, &v); err != nil {
		return Group{}, err
	}
	replaceInvalid(&v.ProtocolType, v.Protocol, v.Leader)
	g := Group{
		ProtocolType: v.ProtocolType, Generation: v.Generation,
		Protocol: v.Protocol, Leader: v.Leader, StateTimeMs: v.CurrentStateTimestamp,
	}
	for _, m := range v.Members {
		replaceInvalid(&m.MemberID, m.InstanceID, &m.ClientID)
		if v.Version == 0 { // one timeout served for both
			m.RebalanceTimeoutMillis = m.SessionTimeoutMillis
		}
		g.Members = append(g.Members, Member{
			ID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, ClientHost: m.ClientHost,
			RebalanceTimeoutMs: m.RebalanceTimeoutMillis, SessionTimeoutMs: m.SessionTimeoutMillis,
			Subscription: bytes.Clone(m.Subscription), Assignment: bytes.Clone(m.Assignment),
		})
	}
	return g, nil
}
