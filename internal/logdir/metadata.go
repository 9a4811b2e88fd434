package logdir

import (
	"fmt"
	"strings"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// EncodeMetadata returns the bytes of partition.metadata.
func EncodeMetadata(topicID kafka.TopicID) []byte {
	return []byte("version: 0\ntopic_id: " + topicID.String())
}

// DecodeMetadata returns the topic id in partition.metadata.
func DecodeMetadata(data []byte) (topicID kafka.TopicID, err error) {
	fields := strings.Fields(withoutBOM(data))
	if len(fields) != 4 || fields[0] != "version:" || fields[1] != "0" || fields[2] != "topic_id:" {
		return topicID, fmt.Errorf("%w: want the lines \"version: 0\" and \"topic_id: ...\"", ErrMalformed)
	}
	id, err := kafka.ParseTopicID(fields[3])
	if err != nil || id == topicID {
		return topicID, fmt.Errorf("%w: %.40q is not a topic id", ErrMalformed, fields[3])
	}
	return id, nil
}
