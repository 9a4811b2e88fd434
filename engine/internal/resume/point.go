// Package resume lets recovery begin inside a segment.
//
// A log that is being appended to now and then syncs its files and saves a [Point]: how far they
// reached, and the producers' state there. After a crash only what follows the point is checked.
// A point saves time and nothing else. One that is missing, torn or at odds with the files is ignored.
package resume

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// Point says that a log's batches, indexes and leader epochs are on disk up to the end of a segment's prefix.
type Point struct {
	segment.Prefix
	Producers []producers.SnapshotEntry
}

// The file is a header and a producer snapshot. Numbers are big-endian. Bytes may follow, from a longer point.
//
//	crc32c u32 | version u16 | snapshot length u32 | the fields of segment.Prefix | snapshot
//
// The checksum covers the rest of the header, and the snapshot.
type header struct {
	CRC           uint32
	Version       uint16
	SnapshotBytes uint32
	Prefix        segment.Prefix
}

const (
	version = 1
	crcSize = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (p *Point) encode() []byte {
	snapshot := producers.EncodeSnapshot(p.Producers)
	h := header{Version: version, SnapshotBytes: uint32(len(snapshot)), Prefix: p.Prefix}
	data, _ := binary.Append(nil, binary.BigEndian, &h) // It fails only for a type without a fixed size.
	data = append(data, snapshot...)
	binary.BigEndian.PutUint32(data, crc32.Checksum(data[crcSize:], castagnoli))
	return data
}

// read returns the bytes for decode, and no more of them than the headers account for.
func read(f vfs.File) ([]byte, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	var h header
	data := make([]byte, min(info.Size, int64(binary.Size(h))))
	if _, err := f.ReadAt(data, 0); err != nil {
		return nil, err
	}
	n, _ := binary.Decode(data, binary.BigEndian, &h) // If it is cut short, so is what decode gets.
	snapshot, err := producers.ReadSnapshotAt(f, int64(n), min(int64(h.SnapshotBytes), info.Size-int64(n)))
	return slices.Concat(data, snapshot), err
}

// decode returns errors that match logdir.ErrMalformed.
func decode(data []byte) (*Point, error) {
	var h header
	n, err := binary.Decode(data, binary.BigEndian, &h)
	if err != nil || int64(h.SnapshotBytes) > int64(len(data)-n) {
		return nil, fmt.Errorf("%w: the resume point is cut short at %d bytes", logdir.ErrMalformed, len(data))
	}
	data = data[:n+int(h.SnapshotBytes)]
	if h.CRC != crc32.Checksum(data[crcSize:], castagnoli) {
		return nil, fmt.Errorf("%w: the resume point's checksum does not match", logdir.ErrMalformed)
	}
	if h.Version != version {
		return nil, fmt.Errorf("%w: unknown resume point version %d", logdir.ErrMalformed, h.Version)
	}
	entries, err := producers.DecodeSnapshot(data[n:])
	if err != nil {
		return nil, err
	}
	return &Point{Prefix: h.Prefix, Producers: entries}, nil
}
