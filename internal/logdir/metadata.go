package logdir

import (
	"fmt"
	"strings"

	"github.com/millrace-broker/millrace/internal/naming"
)

// EncodeMetadata returns the bytes of partition.metadata.
func EncodeMetadata(topicID [16]byte) []byte {
	return []byte("version: 0\ntopic_id: " + naming.FormatID(topicID))
}

// DecodeMetadata returns the topic id in partition.metadata.
func DecodeMetadata(data []byte) (topicID [16]byte, err error) {
	fields := strings.Fields(withoutBOM(data))
	if len(fields) != 4 || fields[0] != "version:" || fields[1] != "0" || fields[2] != "topic_id:" {
		return topicID, fmt.Errorf("%w: want the lines \"version: 0\" and \"topic_id: ...\"", ErrMalformed)
	}
	id, err := naming.ParseID(fields[3])
	if err != nil || id == topicID {
		return topicID, fmt.Errorf("%w: %.40q is not a topic id", ErrMalformed, fields[3])
	}
	return id, nil
}
