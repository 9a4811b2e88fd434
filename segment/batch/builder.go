package batch

import (
	"encoding/binary"
)

// Builder makes magic 2 batches. The zero value makes an uncompressed batch at
// offset 0 without a producer id, which is what a plain producer sends.
type Builder struct {
	BaseOffset    int64
	LeaderEpoch   int32
	Codec         Codec
	Producer      *Producer // nil unless idempotent
	Transactional bool

	records recordWriter
	headers []byte // scratch
}

// Producer is the part of a batch that makes it idempotent.
type Producer struct {
	ID           int64
	Epoch        int16
	BaseSequence int32 // -1 in a marker
}

// Add copies in a record, at the offset after the previous one.
func (b *Builder) Add(timestampMs int64, key, value []byte, headers ...Header) {
	b.headers = binary.AppendVarint(b.headers[:0], int64(len(headers)))
	for _, h := range headers {
		b.headers = append(binary.AppendVarint(b.headers, int64(len(h.Key))), h.Key...)
		b.headers = appendBytes(b.headers, h.Value)
	}
	b.records.add(int64(b.records.count), &Record{Timestamp: timestampMs, Key: key, Value: value, headers: b.headers})
}

// Count returns the number of records added since the last Build.
func (b *Builder) Count() int { return int(b.records.count) }

// Size returns the size that the batch has so far, before compression.
func (b *Builder) Size() int { return HeaderSize + len(b.records.bytes) }

// Build returns the records added so far as a new batch, and forgets them. The
// exported fields stay as they are.
func (b *Builder) Build() Batch { return b.build(0) }

func (b *Builder) build(flags byte) Batch {
	h := header{
		baseOffset: b.BaseOffset, leaderEpoch: b.LeaderEpoch, attributes: byte(b.Codec) | flags,
		lastDelta: max(b.records.count-1, 0), producer: noProducer,
	}
	if b.Producer != nil {
		h.producer = *b.Producer
	}
	if b.Transactional {
		h.attributes |= transactionalFlag
	}
	built := b.records.appendBatch(make([]byte, 0, b.Size()), h, 0)
	b.records = recordWriter{bytes: b.records.bytes[:0]}
	return built
}

// NewEmpty returns a batch that takes up count offsets but holds no records, like
// those that compaction leaves. Consumers and followers step over it.
func NewEmpty(baseOffset int64, count, leaderEpoch int32) Batch {
	w := recordWriter{maxTimestamp: NoTimestamp}
	return w.appendBatch(nil, header{baseOffset: baseOffset, leaderEpoch: leaderEpoch, lastDelta: count - 1, producer: noProducer}, 0)
}
