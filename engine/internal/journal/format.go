package journal

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// A file is a run of frames, each of which begins at a multiple of vfs.BlockSize. Numbers are big-endian.
//
//	frame:  magic "MRJL" | crc32c u32 | version u16 | length u32 | generation u64 | entries
//	entry:  token i64 | segment base i64 | position i64 | partition i32 | length u32 | topic length u8 | topic | batches
//
// The checksum covers all that follows it, and a frame's length includes its header.
const (
	// Version is that of the format.
	Version = 1

	magic           = "MRJL"
	crcAt           = 4
	versionAt       = 8
	lengthAt        = 10
	generationAt    = 14
	frameHeaderSize = 22
	entryHeaderSize = 33

	// maxFrameSize bounds what waits in memory for one write, and what a reader allocates.
	maxFrameSize = 4 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Entry says that a segment holds some batches at a position. It is true for as long as the log has its token.
type Entry struct {
	Partition kafka.Partition
	Token     Token
	Base      int64
	Position  int64
	Batches   []byte
}

// appendHeader appends all of an entry but its batches, which take length bytes.
func (e *Entry) appendHeader(dst []byte, length int) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(e.Token))
	dst = binary.BigEndian.AppendUint64(dst, uint64(e.Base))
	dst = binary.BigEndian.AppendUint64(dst, uint64(e.Position))
	dst = binary.BigEndian.AppendUint32(dst, uint32(e.Partition.Index))
	dst = binary.BigEndian.AppendUint32(dst, uint32(length))
	dst = append(dst, byte(len(e.Partition.Topic)))
	return append(dst, e.Partition.Topic...)
}

var errMalformed = errors.New("an entry is malformed")

// nextEntry returns the entry at the start of data, which it points into, and what follows it.
func nextEntry(data []byte) (e Entry, rest []byte, err error) {
	if len(data) < entryHeaderSize {
		return e, nil, errMalformed
	}
	e.Token = Token(binary.BigEndian.Uint64(data))
	e.Base = int64(binary.BigEndian.Uint64(data[8:]))
	e.Position = int64(binary.BigEndian.Uint64(data[16:]))
	e.Partition.Index = int32(binary.BigEndian.Uint32(data[24:]))
	length, topicLength := int64(binary.BigEndian.Uint32(data[28:])), int64(data[32])
	rest = data[entryHeaderSize:]
	if topicLength+length > int64(len(rest)) {
		return e, nil, errMalformed
	}
	e.Partition.Topic = string(rest[:topicLength])
	e.Batches = rest[topicLength : topicLength+length]
	if !e.Partition.Valid() || e.Token <= 0 || e.Base < 0 || e.Position < 0 {
		return e, nil, errMalformed
	}
	return e, rest[topicLength+length:], nil
}

// sealFrame fills in the header of a frame whose entries are in place.
func sealFrame(frame []byte, generation uint64) {
	copy(frame, magic)
	binary.BigEndian.PutUint16(frame[versionAt:], Version)
	binary.BigEndian.PutUint32(frame[lengthAt:], uint32(len(frame)))
	binary.BigEndian.PutUint64(frame[generationAt:], generation)
	binary.BigEndian.PutUint32(frame[crcAt:], crc32.Checksum(frame[versionAt:], castagnoli))
}

// frameLength returns the length that the start of a frame claims, if it can be one.
func frameLength(data []byte) (length int, ok bool) {
	if len(data) < frameHeaderSize || string(data[:crcAt]) != magic {
		return 0, false
	}
	claimed := binary.BigEndian.Uint32(data[lengthAt:])
	return int(claimed), frameHeaderSize <= claimed && claimed <= maxFrameSize
}

func isIntact(frame []byte) bool {
	return binary.BigEndian.Uint32(frame[crcAt:]) == crc32.Checksum(frame[versionAt:], castagnoli)
}

func wholeBlocks(n int) int { return (n + vfs.BlockSize - 1) &^ (vfs.BlockSize - 1) }
