package index

import (
	"fmt"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// AbortEntrySize is the size of an entry in a .txnindex file.
const AbortEntrySize = 34

// AbortEntry describes one aborted transaction.
type AbortEntry struct {
	ProducerID  int64
	FirstOffset int64
	LastOffset  int64 // The offset of the marker.
	LastStable  int64 // The log's last stable offset once the marker was written.
}

// DecodeAbortEntry reads the entry at the start of data.
func DecodeAbortEntry(data []byte) (AbortEntry, error) {
	e := AbortEntry{
		ProducerID:  int64(be.Uint64(data[2:])),
		FirstOffset: int64(be.Uint64(data[10:])),
		LastOffset:  abortKey.of(data),
		LastStable:  int64(be.Uint64(data[26:])),
	}
	if version := be.Uint16(data); version != 0 {
		return e, fmt.Errorf("%w: aborted transaction of unknown version %d", ErrCorrupt, version)
	}
	if e.FirstOffset < 0 || e.FirstOffset >= e.LastOffset || e.LastStable < 0 || e.LastStable-1 > e.LastOffset {
		return e, fmt.Errorf("%w: aborted transaction with impossible offsets", ErrCorrupt)
	}
	return e, nil
}

var abortKey = key{at: 18, size: 8}

// Aborts lists the aborted transactions whose markers lie in one segment. It
// has no file until it has an entry.
type Aborts struct{ table }

// NewAborts returns an empty index, without touching the disk.
func NewAborts(cache *vfs.Cache, path string, base int64) *Aborts {
	x := &Aborts{}
	x.init(cache, path, base, AbortEntrySize)
	return x
}

// Load adopts the file and checks every entry, since a wrong one would show
// consumers aborted records. A missing or implausible file gives ErrCorrupt.
func (x *Aborts) Load(endOffset int64) error {
	if _, err := x.load(make([]byte, 2*AbortEntrySize)); err != nil {
		return err
	}
	return x.check(endOffset)
}

// LoadFirst is Load for the file's first n entries. CutFile must precede the next Write.
func (x *Aborts) LoadFirst(n int, endOffset int64) error {
	if _, err := x.loadFirst(n); err != nil {
		return err
	}
	return x.check(endOffset)
}

// CutFile drops what the file holds beyond the index's entries, and the file itself if there are none.
func (x *Aborts) CutFile() error {
	if x.Len() == 0 {
		return x.Clear()
	}
	return x.table.CutFile()
}

func (x *Aborts) check(endOffset int64) error {
	next, ordered := x.base, true
	err := x.scanFrom(0, func(e AbortEntry) bool {
		ordered = next <= e.LastOffset && e.LastOffset < endOffset
		next = e.LastOffset + 1
		return ordered
	})
	if err == nil && !ordered {
		return x.corrupt("its entries are out of order or outside the log")
	}
	return err
}

// Add appends an entry, whose marker must be the latest yet.
func (x *Aborts) Add(e AbortEntry) {
	x.add(EncodeAborts(e))
}

// EncodeAborts returns the bytes of a .txnindex file.
func EncodeAborts(entries ...AbortEntry) []byte {
	data := make([]byte, 0, len(entries)*AbortEntrySize)
	for _, e := range entries {
		data = be.AppendUint16(data, 0) // The version.
		for _, field := range [...]int64{e.ProducerID, e.FirstOffset, e.LastOffset, e.LastStable} {
			data = be.AppendUint64(data, uint64(field))
		}
	}
	return data
}

// Replace durably gives the index other entries.
func (x *Aborts) Replace(entries []AbortEntry) error {
	if len(entries) == 0 {
		return x.Clear()
	}
	return x.replace(EncodeAborts(entries...))
}

// Scan visits the entries whose marker is at or after offset, until visit returns false.
func (x *Aborts) Scan(offset int64, visit func(AbortEntry) bool) error {
	var before [AbortEntrySize]byte
	first, err := x.floor(abortKey, offset-1, before[:])
	if err != nil {
		return err
	}
	if first > 0 { // Zeros in place of entries would lead the search past those that are wanted.
		if _, err := DecodeAbortEntry(before[:]); err != nil {
			return fmt.Errorf("%s: %w", x.handle.Path(), err)
		}
	}
	return x.scanFrom(first, visit)
}

func (x *Aborts) scanFrom(i int, visit func(AbortEntry) bool) error {
	var buffer [16 * AbortEntrySize]byte
	for {
		n, err := x.copyFrom(i, buffer[:])
		if n == 0 {
			return err
		}
		for data := buffer[:n]; len(data) > 0; data = data[AbortEntrySize:] {
			e, err := DecodeAbortEntry(data)
			if err != nil {
				return fmt.Errorf("%s: %w", x.handle.Path(), err)
			}
			if !visit(e) {
				return nil
			}
			i++
		}
	}
}

// Truncate drops the entries whose marker is at or after offset.
func (x *Aborts) Truncate(offset int64) error {
	_, err := x.truncate(abortKey, offset-1, nil)
	return err
}
