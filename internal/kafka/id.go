package kafka

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
)

// TopicID tells a topic from an earlier one of the same name. It is zero where the id is not known.
type TopicID [16]byte

// NewTopicID returns a random id. Like Kafka's, it is a version 4 UUID, which rules
// out the reserved values 0 and 1, and its text never starts with a hyphen.
func NewTopicID() TopicID {
	for {
		var id TopicID
		_, _ = rand.Read(id[:]) // Documented never to fail.
		id[6] = id[6]&0x0f | 0x40
		id[8] = id[8]&0x3f | 0x80
		if id.String()[0] != '-' {
			return id
		}
	}
}

// NewID returns a random id for a cluster or a token, which has the form of a topic's.
func NewID() string { return NewTopicID().String() }

// ParseTopicID is the inverse of [TopicID.String].
func ParseTopicID(text string) (TopicID, error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) != len(TopicID{}) {
		return TopicID{}, fmt.Errorf("%.40q is not an id of 22 URL-safe base64 characters", text)
	}
	return TopicID(raw), nil
}

// String returns the id as 22 characters of URL-safe base64.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// MarshalText never fails.
func (id TopicID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// Known reports whether the id is set.
func (id TopicID) Known() bool { return id != TopicID{} }

// Conflicts reports whether both ids are known and differ, so that they belong to different topics.
func (id TopicID) Conflicts(other TopicID) bool { return id != other && id.Known() && other.Known() }
