package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/millrace-broker/millrace/internal/store"
)

// A value in the file is a record. bbolt checks only its own meta pages, so
// each record carries a checksum, which covers its key too. Big-endian:
//
//	| CRC-32 of key, header and data (4) | header (fixed size) | data |
const checksumBytes = 4

// summary is the header of the one record that describes the whole file.
type summary struct {
	ZxidLimit int64
	NodeCount int64
}

type nodeHeader struct {
	Czxid, Mzxid     int64
	CtimeMs, MtimeMs int64
	Version          int32
	Sequence         int32
	Null             bool
}

type header interface{ summary | nodeHeader }

func encodeRecord[H header](key []byte, h H, data []byte) []byte {
	record := make([]byte, checksumBytes, checksumBytes+binary.Size(h)+len(data))
	record, _ = binary.Append(record, binary.BigEndian, h) // cannot fail on a fixed-size type
	record = append(record, data...)
	binary.BigEndian.PutUint32(record, checksum(key, record[checksumBytes:]))
	return record
}

// decodeRecord fills in h and returns the data, which aliases record.
func decodeRecord[H header](key, record []byte, h *H) ([]byte, error) {
	if len(record) < checksumBytes || binary.BigEndian.Uint32(record) != checksum(key, record[checksumBytes:]) {
		return nil, errors.New("wrong checksum")
	}
	size, err := binary.Decode(record[checksumBytes:], binary.BigEndian, h)
	return record[checksumBytes+size:], err
}

func checksum(key, body []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, body)
}

func encodeNode(key []byte, n *node) []byte {
	s := n.stat
	return encodeRecord(key, nodeHeader{s.Czxid, s.Mzxid, s.CtimeMs, s.MtimeMs, s.Version, n.sequence, n.data == nil}, n.data)
}

func decodeNode(key, record []byte) (*node, error) {
	var h nodeHeader
	data, err := decodeRecord(key, record, &h)
	if err != nil {
		return nil, err
	}
	n := &node{
		stat:     store.Stat{Czxid: h.Czxid, Mzxid: h.Mzxid, CtimeMs: h.CtimeMs, MtimeMs: h.MtimeMs, Version: h.Version},
		sequence: h.Sequence,
	}
	if !h.Null {
		n.data = bytes.Clone(data)
	}
	return n, nil
}
