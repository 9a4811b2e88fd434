package group

import (
	"cmp"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
)

// maxCommitBytes stops the encoding of a commit that no batch would hold. Each
// record repeats the group id, so the size of the request is no bound.
const maxCommitBytes = 32 << 20

// topicIDHeader holds the topic's id where an offset's value cannot. Kafka passes over a record's headers.
const topicIDHeader = "millrace.topic.id"

func (c *Coordinator) encodeOffsets(group string, offsets []Offset) ([]statelog.Record, error) {
	records, size := make([]statelog.Record, len(offsets)), 0
	for i, o := range offsets {
		record := &records[i]
		if o.TopicID.Known() && (!c.opts.TaggedOffsets || o.Expires()) {
			record.Headers = []batch.Header{{Key: []byte(topicIDHeader), Value: []byte(o.TopicID.String())}}
			o.TopicID = kafka.TopicID{}
		}
		var keyErr, valueErr error
		record.Key, keyErr = offsetKey(group, o.Partition)
		record.Value, valueErr = o.Encode()
		if err := cmp.Or(keyErr, valueErr); err != nil {
			return nil, err
		}
		size += record.Size()
		if size > maxCommitBytes {
			return nil, statelog.ErrTooLarge
		}
	}
	return records, nil
}

func offsetKey(group string, p kafka.Partition) ([]byte, error) {
	return coordrecord.OffsetKey{Group: group, Partition: p}.Encode()
}

func decodeOffset(record *batch.Record) (coordrecord.Offset, error) {
	offset, err := coordrecord.DecodeOffset(record.Value)
	offset.WrittenMs = record.Timestamp
	for header := range record.Headers() {
		if string(header.Key) == topicIDHeader {
			offset.TopicID, _ = kafka.ParseTopicID(string(header.Value)) // without an id the offset is still good
		}
	}
	return offset, err
}
