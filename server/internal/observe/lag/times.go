package lag

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Kafka's protocol can tell the time at an offset only by sending the records. So a partition of a
// ListOffsets request may carry a tagged field of ours, a run of big-endian 64-bit offsets, and the
// same field of the answer then holds a timestamp for each. Apache Kafka skips the field.
const (
	timesTag = 0x4d52 // "MR", far above the tags that Kafka gives out

	// MaxLookups is the most offsets for which one request is told the time.
	MaxLookups = 2048

	unknownTime   = batch.NoTimestamp
	nothingToRead = -2

	// maxSkipped bounds the transaction markers and emptied batches that a look-up steps over.
	maxSkipped = 64
)

func setTimesField(tags *kmsg.Tags, values []int64) {
	field := make([]byte, 0, 8*len(values))
	for _, v := range values {
		field = binary.BigEndian.AppendUint64(field, uint64(v))
	}
	tags.Set(timesTag, field)
}

// timesField returns at most limit values.
func timesField(tags *kmsg.Tags, limit int) (values []int64) {
	tags.Each(func(tag uint32, field []byte) {
		for ; tag == timesTag && len(field) >= 8 && len(values) < limit; field = field[8:] {
			values = append(values, int64(binary.BigEndian.Uint64(field)))
		}
	})
	return values
}

// AnswerTimes is the leader's part. It answers the question in asked, if there
// is one, for at most limit offsets, and returns how many it has looked up.
func AnswerTimes(log *engine.Log, asked, answer *kmsg.Tags, limit int) int {
	values := timesField(asked, limit)
	for i, offset := range values {
		values[i] = timeOfNextRecords(log, offset)
	}
	if len(values) > 0 {
		setTimesField(answer, values)
	}
	return len(values)
}

// timeOfNextRecords returns the newest timestamp in the first batch of records that a consumer at offset would get.
// Compaction can leave a long run of markers before that batch, and then the last one looked at stands in for it.
func timeOfNextRecords(log *engine.Log, offset int64) int64 {
	bounds := log.Bounds()
	offset = max(offset, bounds.Start)
	if offset >= bounds.HighWatermark {
		return nothingToRead
	}
	var found engine.Range
	defer found.Release()
	header := make(batch.Batch, batch.HeaderSize)
	for range maxSkipped {
		if log.Read(offset, engine.ReadOptions{AtLeastOne: true}, &found) != nil {
			return unknownTime
		}
		if found.Len() == 0 {
			return nothingToRead
		}
		clear(header) // a message of the old formats may be shorter
		if _, err := found.ReadAt(header[:min(len(header), found.Len())], 0); err != nil {
			return unknownTime
		}
		if !header.IsControl() && header.Count() > 0 {
			break
		}
		offset = header.LastOffset() + 1
		if offset >= bounds.HighWatermark {
			return nothingToRead
		}
	}
	return max(header.MaxTimestamp(), unknownTime)
}
