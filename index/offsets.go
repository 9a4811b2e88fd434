package index

import "github.com/millrace-broker/millrace/internal/vfs"

// OffsetEntrySize is the size of an entry in a .index file.
const OffsetEntrySize = 8

// OffsetEntry says that the batch at Position ends at or before Offset.
type OffsetEntry struct {
	Offset, Position int64
}

// DecodeOffsetEntry reads the entry at the start of data.
func DecodeOffsetEntry(data []byte, base int64) OffsetEntry {
	return OffsetEntry{Offset: base + offsetKey.of(data), Position: positionKey.of(data)}
}

var (
	offsetKey   = key{at: 0, size: 4}
	positionKey = key{at: 4, size: 4}
)

// Offsets is a sparse index from offset to byte position.
type Offsets struct{ table }

// NewOffsets returns an empty index, without touching the disk.
func NewOffsets(cache *vfs.Cache, path string, base int64) *Offsets {
	x := &Offsets{}
	x.init(cache, path, base, OffsetEntrySize)
	return x
}

// Load adopts the file and returns its last entry, or the segment's start if it
// has none. A missing file, or one whose end is implausible, gives ErrCorrupt.
func (x *Offsets) Load(logSize int64) (OffsetEntry, error) {
	last := OffsetEntry{Offset: x.base}
	data, err := x.load(make([]byte, 2*OffsetEntrySize))
	for ; err == nil && len(data) > 0; data = data[OffsetEntrySize:] {
		e := DecodeOffsetEntry(data, x.base)
		if e.Offset < last.Offset || e.Position <= last.Position || e.Position >= logSize {
			return last, x.corrupt("its last entries are out of order or outside the log")
		}
		last = e
	}
	return last, err
}

// LoadFirst is Load for the file's first n entries, which are believed. CutFile must precede the next Write.
func (x *Offsets) LoadFirst(n int) (OffsetEntry, error) {
	last, err := x.loadFirst(n)
	if err != nil || n == 0 {
		return OffsetEntry{Offset: x.base}, err
	}
	return DecodeOffsetEntry(last, x.base), nil
}

// Add appends an entry, whose offset must be the highest yet.
func (x *Offsets) Add(e OffsetEntry) {
	var entry [OffsetEntrySize]byte
	be.PutUint32(entry[:], uint32(e.Offset-x.base))
	be.PutUint32(entry[4:], uint32(e.Position))
	x.add(entry[:])
}

// Replace durably takes over the entries of a draft that was never written.
func (x *Offsets) Replace(draft *Offsets) error { return x.replace(draft.tail) }

// Floor returns the last entry at or before offset, or else the segment's start.
func (x *Offsets) Floor(offset int64) (OffsetEntry, error) {
	var entry [OffsetEntrySize]byte
	_, err := x.floor(offsetKey, offset-x.base, entry[:])
	return DecodeOffsetEntry(entry[:], x.base), err
}

// Truncate drops the entries at or after offset and returns what Floor now would.
func (x *Offsets) Truncate(offset int64) (OffsetEntry, error) {
	var entry [OffsetEntrySize]byte
	_, err := x.truncate(offsetKey, offset-1-x.base, entry[:])
	return DecodeOffsetEntry(entry[:], x.base), err
}

// Before returns the last entry at or before position, or else the segment's start.
func (x *Offsets) Before(position int64) (OffsetEntry, error) {
	var entry [OffsetEntrySize]byte
	_, err := x.floor(positionKey, position, entry[:])
	return DecodeOffsetEntry(entry[:], x.base), err
}

// After returns the first entry at or after position, if there is one.
func (x *Offsets) After(position int64) (e OffsetEntry, found bool, err error) {
	n, err := x.floor(positionKey, position-1, nil)
	if err != nil {
		return e, false, err
	}
	var entry [OffsetEntrySize]byte
	n, err = x.copyFrom(n, entry[:])
	return DecodeOffsetEntry(entry[:], x.base), n > 0, err
}

// Unmap gives back the index's memory until the next look-up.
func (x *Offsets) Unmap() { x.handle.Unmap() }
