package batch

import (
	"encoding/binary"
	"math/bits"
)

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
