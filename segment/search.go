package segment

import (
	"encoding/binary"
	"errors"

	"github.com/millrace-broker/millrace/segment/batch"
)

// Binary records can look like headers of huge batches. Once checking those has cost wasteFactor
// readings of the file, a candidate above cheapCheck bytes must also be followed by a header.
const (
	wasteFactor = 8
	minWaste    = 1 << 20
	cheapCheck  = 4 << 10
)

// Header is a copy of a batch's first bytes, padded with zeros at the end of a file.
type Header [batch.HeaderSize]byte

// HeaderAt returns the bytes at position, whatever they are.
func (sc *Scanner) HeaderAt(position int64) (h Header, err error) {
	if position < sc.size {
		var data []byte
		data, err = sc.BytesAt(position, batch.HeaderSize)
		copy(h[:], data)
	}
	return h, err
}

// IntactAt reports whether a whole batch with a good checksum starts at position.
func (sc *Scanner) IntactAt(position int64) (bool, error) {
	if position >= sc.size {
		return false, nil
	}
	_, err := sc.BatchAt(position)
	if _, damaged := errors.AsType[*DamageError](err); damaged {
		return false, nil
	}
	return err == nil, err
}

// Search looks past damage, byte by byte, for an intact batch that starts in [from, to) and whose
// header fits accepts. It returns the position of the first, or else to.
func (sc *Scanner) Search(from, to int64, fits func(header batch.Batch) bool) (int64, error) {
	for from < to && from+batch.MinSize <= sc.size {
		// Asking for little keeps the scanner from reading anew after each candidate.
		data, err := sc.BytesAt(from, min(to-from, 4<<10)+batch.MagicPosition)
		if err != nil {
			return 0, err
		}
		for len(data) > batch.MagicPosition && !mayBeHeader(data) {
			data = data[1:]
			from++
		}
		if len(data) == batch.MagicPosition {
			continue
		}
		if found, err := sc.matchesAt(from, fits); found || err != nil {
			return from, err
		}
		from++
	}
	return to, nil
}

func mayBeHeader(b batch.Batch) bool { return uint8(b.Magic()) <= 2 && b.Size() >= batch.MinSize }

func (sc *Scanner) matchesAt(position int64, fits func(batch.Batch) bool) (bool, error) {
	h, err := sc.HeaderAt(position)
	b := batch.Batch(h[:])
	if err != nil || position+int64(b.Size()) > sc.size || !b.Plausible() || !fits(b) {
		return false, err
	}
	if worth, err := sc.worthChecking(position, b); !worth {
		return false, err
	}
	intact, err := sc.IntactAt(position)
	if !intact {
		sc.wasted += int64(b.Size())
	}
	return intact, err
}

// worthChecking spares the CRC of most false headers. It reads the file directly, as BytesAt would fill the whole buffer.
func (sc *Scanner) worthChecking(position int64, b batch.Batch) (bool, error) {
	var peeked Header
	end := position + int64(b.Size())
	switch {
	case b.Magic() < 2: // Its key and value must add up to its length.
		keyAt := batch.MinSize - 4 + 8*int64(b.Magic())
		valueAt := position + keyAt + fieldSize(b[keyAt-4:]) + 4
		_, err := sc.file.ReadAt(peeked[:4], valueAt-4)
		return err == nil && valueAt+fieldSize(peeked[:]) == end, err
	case b.Size() <= cheapCheck || sc.wasted <= wasteFactor*sc.size+minWaste || end == sc.size:
		return true, nil
	}
	_, err := sc.file.ReadAt(peeked[:min(batch.HeaderSize, sc.size-end)], end)
	after := batch.Batch(peeked[:])
	return err == nil && after.Magic() == 2 && after.Plausible() && after.BaseOffset() > b.LastOffset(), err
}

func fieldSize(prefix []byte) int64 { return int64(max(int32(binary.BigEndian.Uint32(prefix)), 0)) }
