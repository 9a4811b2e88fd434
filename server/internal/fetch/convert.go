package fetch

import (
	"errors"
	"io"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
)

const (
	firstFetchWithTimestamps = 2
	// convertedBytes is where conversion stops for one response, though never
	// before its first batch. The consumer gets the rest with its next fetch.
	convertedBytes = 4 << 20
)

// ConversionBytes is the most memory that it takes to convert the cursors' records and reply with them.
func ConversionBytes(cursors []*Cursor) int {
	stored, largest := 0, 0
	for _, cursor := range cursors {
		stored += cursor.Range.Len()
		largest = max(largest, firstBatchBytes(&cursor.Range))
	}
	// The records are held as they are read, as they are converted, and again in the reply.
	return 3 * min(stored, convertedBytes+largest)
}

func firstBatchBytes(records *engine.Range) int {
	if records.Len() <= convertedBytes {
		return records.Len()
	}
	var header [batch.MinSize]byte
	_, _ = records.ReadAt(header[:], 0) // the conversion meets the error too
	size, _ := batch.Size(header[:])
	return size
}

// DownConvert returns each cursor's records in the format that an old Fetch version knows, or sets the cursor's error.
func (r *Reader) DownConvert(cursors []*Cursor, req *wire.FetchRequest) [][]byte {
	c := converter{room: convertedBytes, budget: r.service.Settings.MaxDecompressedBytes}
	if req.Version >= firstFetchWithTimestamps {
		c.magic = 1
	}
	converted := make([][]byte, len(cursors))
	// The oldest clients never reorder their partitions, so each response starts one further on.
	r.rotation++
	for n := range cursors {
		i := (n + r.rotation) % len(cursors)
		switch cursor := cursors[i]; {
		case cursor.Err != nil:
		case !cursor.Settings.DownConvert && req.ReplicaID < 0:
			cursor.Err = kerr.UnsupportedVersion
		default:
			converted[i], cursor.Err = c.convert(&cursor.Range, cursor.Offset)
		}
	}
	return converted
}

// converter reads one batch at a time, so it holds no more than that and its output.
type converter struct {
	magic        int8
	room, budget int
	entry        []byte
}

func (c *converter) convert(records *engine.Range, fromOffset int64) (out []byte, err error) {
	for position := 0; c.room > len(out); position += len(c.entry) {
		if err = c.readEntry(records, position, len(out) == 0); err == nil {
			out, err = batch.DownConvert(out, c.entry, c.magic, fromOffset, c.budget)
		}
		if err != nil {
			break
		}
	}
	c.room -= len(out)
	// What could be converted is sent; the consumer meets the error when it gets there.
	if len(out) > 0 || errors.Is(err, batch.ErrPartial) {
		return out, nil
	}
	return nil, err
}

func (c *converter) readEntry(records *engine.Range, position int, first bool) error {
	read := func(size int) error {
		if position+size > records.Len() {
			return batch.ErrPartial
		}
		c.entry = append(c.entry[:0], make([]byte, size)...)
		_, err := io.ReadFull(io.NewSectionReader(records, int64(position), int64(size)), c.entry)
		return err
	}
	if err := read(batch.MinSize); err != nil {
		return err
	}
	size, err := batch.Size(c.entry)
	if err != nil {
		return err
	}
	if size > convertedBytes && !first {
		return batch.ErrPartial // it comes first in the next response, where ConversionBytes counts it
	}
	return read(size)
}
