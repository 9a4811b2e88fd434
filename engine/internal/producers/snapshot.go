package producers

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/millrace-broker/millrace/internal/logdir"
)

// SnapshotEntry is one batch of one producer in a .snapshot file. A producer may
// have several, oldest first; Kafka writes only the last, and reads the last.
type SnapshotEntry struct {
	ProducerID       int64
	Epoch            int16
	LastSequence     int32
	LastOffset       int64 // -1 if the producer has no batch in this epoch.
	OffsetDelta      int32
	TimestampMs      int64
	CoordinatorEpoch int32
	TxnFirstOffset   int64 // -1 unless a transaction is open.
}

const (
	snapshotVersion    = 1
	snapshotHeaderSize = 10
	snapshotEntrySize  = 46
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// EncodeSnapshot returns the bytes of a .snapshot file.
func EncodeSnapshot(entries []SnapshotEntry) []byte {
	data := make([]byte, snapshotHeaderSize, snapshotHeaderSize+len(entries)*snapshotEntrySize)
	be.PutUint16(data, snapshotVersion)
	be.PutUint32(data[6:], uint32(len(entries)))
	for _, e := range entries {
		data = be.AppendUint64(data, uint64(e.ProducerID))
		data = be.AppendUint16(data, uint16(e.Epoch))
		data = be.AppendUint32(data, uint32(e.LastSequence))
		data = be.AppendUint64(data, uint64(e.LastOffset))
		data = be.AppendUint32(data, uint32(e.OffsetDelta))
		data = be.AppendUint64(data, uint64(e.TimestampMs))
		data = be.AppendUint32(data, uint32(e.CoordinatorEpoch))
		data = be.AppendUint64(data, uint64(e.TxnFirstOffset))
	}
	be.PutUint32(data[2:], crc32.Checksum(data[6:], castagnoli))
	return data
}

// checkSnapshotHeader is given the start of a snapshot of that size.
func checkSnapshotHeader(data []byte, size int64) error {
	switch {
	case size < snapshotHeaderSize:
		return fmt.Errorf("%w: a snapshot cannot be %d bytes long", logdir.ErrMalformed, size)
	case be.Uint16(data) != snapshotVersion:
		return fmt.Errorf("%w: unknown snapshot version %d", logdir.ErrMalformed, be.Uint16(data))
	case int64(be.Uint32(data[6:]))*snapshotEntrySize != size-snapshotHeaderSize:
		return fmt.Errorf("%w: the snapshot's size does not match its count", logdir.ErrMalformed)
	}
	return nil
}

// DecodeSnapshot reads a .snapshot file. Its errors match logdir.ErrMalformed.
func DecodeSnapshot(data []byte) ([]SnapshotEntry, error) {
	if err := checkSnapshotHeader(data, int64(len(data))); err != nil {
		return nil, err
	}
	if be.Uint32(data[2:]) != crc32.Checksum(data[6:], castagnoli) {
		return nil, fmt.Errorf("%w: the snapshot's checksum does not match", logdir.ErrMalformed)
	}
	entries := make([]SnapshotEntry, be.Uint32(data[6:]))
	for i := range entries {
		e := data[snapshotHeaderSize+i*snapshotEntrySize:]
		entries[i] = SnapshotEntry{
			ProducerID:       int64(be.Uint64(e)),
			Epoch:            int16(be.Uint16(e[8:])),
			LastSequence:     int32(be.Uint32(e[10:])),
			LastOffset:       int64(be.Uint64(e[14:])),
			OffsetDelta:      int32(be.Uint32(e[22:])),
			TimestampMs:      int64(be.Uint64(e[26:])),
			CoordinatorEpoch: int32(be.Uint32(e[34:])),
			TxnFirstOffset:   int64(be.Uint64(e[38:])),
		}
	}
	return entries, nil
}
