package logdir

import (
	"encoding/base64"
	"fmt"
	"strings"
)

// FormatTopicID returns the 22 characters by which Kafka shows a topic id.
func FormatTopicID(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// EncodeMetadata returns the bytes of partition.metadata.
func EncodeMetadata(topicID [16]byte) []byte {
	return []byte("version: 0\ntopic_id: " + FormatTopicID(topicID))
}

// DecodeMetadata returns the topic id in partition.metadata.
func DecodeMetadata(data []byte) (topicID [16]byte, err error) {
	fields := strings.Fields(withoutBOM(data))
	if len(fields) != 4 || fields[0] != "version:" || fields[1] != "0" || fields[2] != "topic_id:" {
		return topicID, fmt.Errorf("%w: want the lines \"version: 0\" and \"topic_id: ...\"", ErrMalformed)
	}
	id, err := base64.RawURLEncoding.DecodeString(fields[3])
	if err != nil || len(id) != len(topicID) || [16]byte(id) == topicID {
		return topicID, fmt.Errorf("%w: %.40q is not a topic id", ErrMalformed, fields[3])
	}
	return [16]byte(id), nil
}
