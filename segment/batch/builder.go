package batch

import (
	"encoding/binary"
	"math/bits"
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

var noProducer = Producer{ID: NoProducerID, Epoch: -1, BaseSequence: -1}

// header holds the fields of a magic 2 header that do not follow from the records.
type header struct {
	baseOffset  int64
	leaderEpoch int32
	attributes  byte
	lastDelta   int32
	producer    Producer
}

// header returns what a batch keeps when its records are written anew.
func (b Batch) header() header {
	return header{
		baseOffset: b.BaseOffset(), leaderEpoch: b.LeaderEpoch(),
		attributes: b.attributes() &^ deleteHorizonFlag, lastDelta: int32(b.LastOffset() - b.BaseOffset()),
		producer: Producer{ID: b.ProducerID(), Epoch: b.ProducerEpoch(), BaseSequence: b.BaseSequence()},
	}
}

// recordWriter encodes the records of one magic 2 batch.
type recordWriter struct {
	bytes         []byte
	count         int32
	baseTimestamp int64
	maxTimestamp  int64
	hasHorizon    bool // baseTimestamp is a delete horizon, set before the first add
}

var noHeaders = []byte{0}

func (w *recordWriter) add(offsetDelta int64, r *Record) {
	if w.count == 0 {
		w.maxTimestamp = NoTimestamp
		if !w.hasHorizon {
			w.baseTimestamp = r.Timestamp
		}
	}
	w.count++
	w.maxTimestamp = max(w.maxTimestamp, r.Timestamp)
	timeDelta, headers := r.Timestamp-w.baseTimestamp, r.headers
	if headers == nil {
		headers = noHeaders
	}
	size := 1 + varintLen(timeDelta) + varintLen(offsetDelta) + bytesLen(r.Key) + bytesLen(r.Value) + len(headers)
	dst := append(binary.AppendVarint(w.bytes, int64(size)), 0)
	dst = binary.AppendVarint(binary.AppendVarint(dst, timeDelta), offsetDelta)
	w.bytes = append(appendBytes(appendBytes(dst, r.Key), r.Value), headers...)
}

// appendBatch appends a whole batch. One without records is a bare header.
func (w *recordWriter) appendBatch(dst []byte, h header, level int) []byte {
	baseTimestamp := w.baseTimestamp
	switch {
	case w.count == 0:
		baseTimestamp = NoTimestamp
		h.attributes &^= codecMask
	case w.hasHorizon:
		h.attributes |= deleteHorizonFlag
	}
	start := len(dst)
	dst = be.AppendUint64(dst, uint64(h.baseOffset))
	dst = be.AppendUint32(dst, 0) // length, which seal sets
	dst = be.AppendUint32(dst, uint32(h.leaderEpoch))
	dst = be.AppendUint32(append(dst, 2), 0) // magic, and the CRC, which seal sets
	dst = be.AppendUint16(dst, uint16(h.attributes))
	dst = be.AppendUint32(dst, uint32(h.lastDelta))
	dst = be.AppendUint64(dst, uint64(baseTimestamp))
	dst = be.AppendUint64(dst, uint64(w.maxTimestamp))
	dst = be.AppendUint64(dst, uint64(h.producer.ID))
	dst = be.AppendUint16(dst, uint16(h.producer.Epoch))
	dst = be.AppendUint32(dst, uint32(h.producer.BaseSequence))
	dst = be.AppendUint32(dst, uint32(w.count))
	dst = appendCompressed(dst, w.bytes, Codec(h.attributes&codecMask), level, 2)
	Batch(dst[start:]).seal()
	return dst
}

func appendBytes(dst, field []byte) []byte {
	return append(binary.AppendVarint(dst, nullableLen(field)), field...)
}

func bytesLen(field []byte) int { return varintLen(nullableLen(field)) + len(field) }

func nullableLen(field []byte) int64 {
	if field == nil {
		return -1
	}
	return int64(len(field))
}

func varintLen(v int64) int { return (bits.Len64(uint64(v<<1^v>>63)|1) + 6) / 7 }
