package batch

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

const (
	// PrefixSize covers the offset and the length, which does not count them.
	PrefixSize = 12
	// HeaderSize is a magic 2 header, and enough for the header accessors of any magic.
	HeaderSize = 61
	// MinSize is the smallest valid entry: a magic 0 message without key or value.
	MinSize = 26
	// MagicPosition is where every entry has its magic byte.
	MagicPosition = 16

	// NoTimestamp stands for a timestamp that was never set, as in magic 0.
	NoTimestamp = -1
	// NoProducerID is the producer id of data that is not idempotent.
	NoProducerID = -1
)

// Positions of the header fields; the package comment draws them.
const (
	lengthAt        = 8
	leaderEpochAt   = 12
	crcAt           = 17
	attributesAt    = 21
	lastDeltaAt     = 23
	baseTimestampAt = 27
	maxTimestampAt  = 35
	producerIDAt    = 43
	producerEpochAt = 51
	baseSequenceAt  = 53
	countAt         = 57

	legacyCRCAt        = 12
	legacyAttributesAt = 17
	legacyTimestampAt  = 18
)

// Attribute bits. All of them lie in the low byte of a magic 2 batch's two.
const (
	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	deleteHorizonFlag = 0x40
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	minSizeByMagic = [...]int{MinSize, MinSize + 8, HeaderSize}
)

// Batch is a view of one entry of any magic. Methods that read only the header
// also work on the entry's first [HeaderSize] bytes.
type Batch []byte

// Size returns the whole size of the entry that starts with prefix. It fails
// with [ErrPartial] if prefix does not reach the magic byte, and with
// [ErrCorrupt] if no entry can start that way.
func Size(prefix []byte) (int, error) {
	if len(prefix) <= MagicPosition {
		return 0, ErrPartial
	}
	length, magic := int32(be.Uint32(prefix[lengthAt:])), prefix[MagicPosition]
	if int(magic) >= len(minSizeByMagic) {
		return 0, failf(ErrCorrupt, "unknown magic %d", magic)
	}
	if length > math.MaxInt32-PrefixSize || int(length)+PrefixSize < minSizeByMagic[magic] {
		return 0, failf(ErrCorrupt, "impossible length %d for magic %d", length, magic)
	}
	return int(length) + PrefixSize, nil
}

// Next splits the first entry off data, without checking its CRC. On an error,
// which is [ErrPartial] if data ends inside the entry, rest is all of data.
func Next(data []byte) (b Batch, rest []byte, err error) {
	size, err := Size(data)
	if err != nil {
		return nil, data, err
	}
	if size > len(data) {
		return nil, data, ErrPartial
	}
	return Batch(data[:size:size]), data[size:], nil
}

// Magic returns the format version: 0, 1 or 2.
func (b Batch) Magic() int8 { return int8(b[MagicPosition]) }

// Size returns the whole size that the header declares.
func (b Batch) Size() int { return int(b.int32(lengthAt)) + PrefixSize }

// BaseOffset returns the first offset. The header of a legacy wrapper does not
// tell its first offset, so there it equals [Batch.LastOffset]; the true one is
// that of the first of its [Batch.Records].
func (b Batch) BaseOffset() int64 { return b.int64(0) }

// LastOffset returns the last offset, which compaction keeps even when it
// removes that record from a magic 2 batch.
func (b Batch) LastOffset() int64 {
	if b.isLegacy() {
		return b.int64(0)
	}
	return b.int64(0) + int64(b.int32(lastDeltaAt))
}

// LeaderEpoch returns the epoch of the leader that appended the batch, or -1.
func (b Batch) LeaderEpoch() int32 { return b.int32OrNone(leaderEpochAt) }

// MaxTimestamp returns the largest timestamp in milliseconds, or [NoTimestamp].
func (b Batch) MaxTimestamp() int64 { return b.timestamp(maxTimestampAt) }

// baseTimestamp returns what the records' timestamps are relative to: the first
// record's, unless the batch has a [Batch.DeleteHorizon].
func (b Batch) baseTimestamp() int64 { return b.timestamp(baseTimestampAt) }

// ProducerID returns the idempotent producer's id, or [NoProducerID].
func (b Batch) ProducerID() int64 {
	if b.isLegacy() {
		return NoProducerID
	}
	return b.int64(producerIDAt)
}

// ProducerEpoch returns the idempotent producer's epoch, or -1.
func (b Batch) ProducerEpoch() int16 {
	if b.isLegacy() {
		return -1
	}
	return int16(be.Uint16(b[producerEpochAt:]))
}

// BaseSequence returns the sequence number of the first offset, or -1.
func (b Batch) BaseSequence() int32 { return b.int32OrNone(baseSequenceAt) }

// LastSequence returns the sequence number of the last offset, or -1. Sequence
// numbers wrap from the largest int32 to 0.
func (b Batch) LastSequence() int32 {
	base := b.BaseSequence()
	if base < 0 {
		return base
	}
	return (base + b.int32(lastDeltaAt)) & math.MaxInt32
}

// Count returns the number of records that the header declares. A legacy entry
// counts as one, wrapper or not.
func (b Batch) Count() int32 {
	if b.isLegacy() {
		return 1
	}
	return b.int32(countAt)
}

// Codec returns how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecMask) }

// IsWrapper reports whether the entry is a compressed legacy message, whose header tells only its last offset.
func (b Batch) IsWrapper() bool { return b.isLegacy() && b.Codec() != None }

// IsLogAppendTime reports whether the broker set the time, which then holds for every record.
func (b Batch) IsLogAppendTime() bool { return b.attributes()&logAppendTimeFlag != 0 }

// IsTransactional reports whether the batch is part of a transaction, or its marker.
func (b Batch) IsTransactional() bool { return b.attributes()&transactionalFlag != 0 }

// IsControl reports whether the batch holds a marker instead of a client's records.
func (b Batch) IsControl() bool { return b.attributes()&controlFlag != 0 }

// DeleteHorizon returns the time from which compaction may remove the batch's
// tombstones or marker, if an earlier cleaning has set one.
func (b Batch) DeleteHorizon() (ms int64, ok bool) {
	if b.attributes()&deleteHorizonFlag == 0 {
		return NoTimestamp, false
	}
	return b.int64(baseTimestampAt), true
}

// SetBaseOffset overwrites the offset field. The CRC stays valid.
func (b Batch) SetBaseOffset(offset int64) { be.PutUint64(b, uint64(offset)) }

// SetLeaderEpoch overwrites the leader epoch, if the format has one. The CRC stays valid.
func (b Batch) SetLeaderEpoch(epoch int32) {
	if !b.isLegacy() {
		be.PutUint32(b[leaderEpochAt:], uint32(epoch))
	}
}

// SetFraming overwrites the length and the magic, to mend a header. In magic 2
// the CRC covers neither.
func (b Batch) SetFraming(size int, magic int8) {
	be.PutUint32(b[lengthAt:], uint32(size-PrefixSize))
	b[MagicPosition] = byte(magic)
}

// Plausible is a quick test for finding entries among other bytes: whether the
// header is one that a broker could have written. b must have [HeaderSize] bytes,
// even if the entry is shorter.
func (b Batch) Plausible() bool {
	magic, size := int(b[MagicPosition]), b.Size()
	if magic >= len(minSizeByMagic) || size < minSizeByMagic[magic] || size > math.MaxInt32 {
		return false
	}
	if !b.isLegacy() {
		return b[attributesAt] == 0 && b.Codec().known() && b.Count() >= 0 && b.int32(lastDeltaAt) >= max(b.Count()-1, 0)
	}
	keySizeAt, fields := minSizeByMagic[magic]-8, size-minSizeByMagic[magic]
	keySize := max(int(b.int32(keySizeAt)), 0)
	if valueSizeAt := keySizeAt + 4 + keySize; valueSizeAt <= HeaderSize-4 {
		return keySize+max(int(b.int32(valueSizeAt)), 0) == fields
	}
	return keySize <= fields
}

// CRC returns the checksum that the header declares.
func (b Batch) CRC() uint32 {
	if b.isLegacy() {
		return be.Uint32(b[legacyCRCAt:])
	}
	return be.Uint32(b[crcAt:])
}

// CheckCRC fails with [ErrCorrupt] unless the whole entry matches its checksum.
func (b Batch) CheckCRC() error {
	if stored, computed := b.CRC(), b.checksum(); stored != computed {
		return failf(ErrCorrupt, "stored CRC is %08x but the bytes give %08x", stored, computed)
	}
	return nil
}

// ExtendCRC continues the checksum of an entry that is read in pieces. b is its
// header, and piece lies at the given position within the entry. Starting from
// 0 and taking the pieces in order, an intact entry ends at [Batch.CRC].
func (b Batch) ExtendCRC(crc uint32, piece []byte, position int) uint32 {
	table, from := castagnoli, attributesAt
	if b.isLegacy() {
		table, from = crc32.IEEETable, MagicPosition
	}
	return crc32.Update(crc, table, piece[min(max(from-position, 0), len(piece)):])
}

func (b Batch) checksum() uint32 { return b.ExtendCRC(0, b, 0) }

// seal sets the length and the CRC from the bytes of b.
func (b Batch) seal() {
	be.PutUint32(b[lengthAt:], uint32(len(b)-PrefixSize))
	if b.isLegacy() {
		be.PutUint32(b[legacyCRCAt:], b.checksum())
	} else {
		be.PutUint32(b[crcAt:], b.checksum())
	}
}

func (b Batch) isLegacy() bool { return b[MagicPosition] < 2 }

// attributes returns the bits that have a meaning in b's format.
func (b Batch) attributes() byte {
	switch b.Magic() {
	case 0:
		return b[legacyAttributesAt] & codecMask
	case 1:
		return b[legacyAttributesAt] & (codecMask | logAppendTimeFlag)
	}
	return b[attributesAt+1]
}

func (b Batch) timestamp(at int) int64 {
	switch b.Magic() {
	case 0:
		return NoTimestamp
	case 1:
		return b.int64(legacyTimestampAt)
	}
	return b.int64(at)
}

func (b Batch) int32OrNone(at int) int32 {
	if b.isLegacy() {
		return -1
	}
	return b.int32(at)
}

func (b Batch) int32(at int) int32 { return int32(be.Uint32(b[at:])) }
func (b Batch) int64(at int) int64 { return int64(be.Uint64(b[at:])) }
