package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// A file is a run of frames, each of which begins at a multiple of vfs.BlockSize. Numbers are big-endian.
//
//	frame:  magic "MRJL" | version u16 | length u32 | generation u64 | confirmed u32 | size u32 |
//	        entries' crc32c | header's crc32c | entries
//	entry:  token i64 | segment base i64 | position i64 | partition i32 | length u32 | topic length u8 | topic | batches
//
// A frame's length includes its header. Every version begins a file with the magic and its number.
const (
	// Version is that of the format.
	Version = 1

	magic           = "MRJL"
	versionAt       = 4
	lengthAt        = 6
	generationAt    = 10
	confirmedAt     = 18
	sizeAt          = 22
	entriesCRCAt    = 26
	headerCRCAt     = 30
	frameHeaderSize = 34
	entryHeaderSize = 33

	// maxFrameSize bounds what waits in memory for one write, and what a reader allocates.
	maxFrameSize = 4 << 20
)

// ErrVersion means that a later release wrote the journal.
var ErrVersion = errors.New("the journal has a later format")

var (
	signature  = binary.BigEndian.AppendUint16([]byte(magic), Version)
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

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

// nextEntry returns the entry at the start of data, which it points into, and what follows it.
func nextEntry(data []byte) (e Entry, rest []byte, ok bool) {
	if len(data) < entryHeaderSize {
		return e, nil, false
	}
	e.Token = Token(binary.BigEndian.Uint64(data))
	e.Base = int64(binary.BigEndian.Uint64(data[8:]))
	e.Position = int64(binary.BigEndian.Uint64(data[16:]))
	e.Partition.Index = int32(binary.BigEndian.Uint32(data[24:]))
	length, topicLength := int64(binary.BigEndian.Uint32(data[28:])), int64(data[32])
	rest = data[entryHeaderSize:]
	if topicLength+length > int64(len(rest)) {
		return e, nil, false
	}
	e.Partition.Topic = string(rest[:topicLength])
	e.Batches = rest[topicLength : topicLength+length]
	if !e.Partition.Valid() || e.Token <= 0 || e.Base < 0 || e.Position < 0 || length == 0 {
		return e, nil, false
	}
	return e, rest[topicLength+length:], true
}

// extent is what was known to be on disk of a file when a frame's write began. It is stored in blocks.
type extent struct {
	confirmed int64 // The end of the frames before which none was missing.
	size      int64
}

// sealFrame fills in the header of a frame whose entries are in place.
func sealFrame(frame []byte, generation uint64, known extent) {
	copy(frame, signature)
	binary.BigEndian.PutUint32(frame[lengthAt:], uint32(len(frame)))
	binary.BigEndian.PutUint64(frame[generationAt:], generation)
	binary.BigEndian.PutUint32(frame[confirmedAt:], uint32(known.confirmed/vfs.BlockSize))
	binary.BigEndian.PutUint32(frame[sizeAt:], uint32(known.size/vfs.BlockSize))
	binary.BigEndian.PutUint32(frame[entriesCRCAt:], crc32.Checksum(frame[frameHeaderSize:], castagnoli))
	binary.BigEndian.PutUint32(frame[headerCRCAt:], headerCRC(frame))
}

// headerCRC is what a header's checksum should be if its magic and version are this release's.
func headerCRC(data []byte) uint32 {
	return crc32.Update(crc32.Checksum(signature, castagnoli), castagnoli, data[lengthAt:headerCRCAt])
}

// header is the start of a frame. Its own checksum lets a reader step over damaged entries without searching them.
type header struct {
	length     int
	generation uint64
	entriesCRC uint32
	extent
}

func parseHeader(data []byte) (h header, ok bool) {
	if !bytes.HasPrefix(data, signature) || !headerCRCHolds(data) {
		return h, false
	}
	h.length = int(min(binary.BigEndian.Uint32(data[lengthAt:]), maxFrameSize+1))
	h.generation = binary.BigEndian.Uint64(data[generationAt:])
	h.confirmed = int64(binary.BigEndian.Uint32(data[confirmedAt:])) * vfs.BlockSize
	h.size = int64(binary.BigEndian.Uint32(data[sizeAt:])) * vfs.BlockSize
	h.entriesCRC = binary.BigEndian.Uint32(data[entriesCRCAt:])
	return h, frameHeaderSize <= h.length && h.length <= maxFrameSize
}

func headerCRCHolds(data []byte) bool {
	return len(data) >= frameHeaderSize && binary.BigEndian.Uint32(data[headerCRCAt:]) == headerCRC(data)
}

// entriesOf returns those of a frame, if all of it is there and intact.
func (h header) entriesOf(frame []byte) (entries []byte, ok bool) {
	if len(frame) < h.length {
		return nil, false
	}
	entries = frame[frameHeaderSize:h.length]
	return entries, crc32.Checksum(entries, castagnoli) == h.entriesCRC
}

// checkVersion is given the start of a file. Damage to the number does not pass for a later version.
func checkVersion(data []byte) error {
	if len(data) < lengthAt || !bytes.HasPrefix(data, []byte(magic)) || headerCRCHolds(data) {
		return nil
	}
	if version := binary.BigEndian.Uint16(data[versionAt:]); version > Version {
		return fmt.Errorf("%w, version %d: start the release that wrote it, and stop that cleanly", ErrVersion, version)
	}
	return nil
}

func wholeBlocks(n int) int { return (n + vfs.BlockSize - 1) &^ (vfs.BlockSize - 1) }
