package index

import "github.com/millrace-broker/millrace/internal/vfs"

// TimeEntrySize is the size of an entry in a .timeindex file.
const TimeEntrySize = 12

// noTimestamp is the timestamp of data that has none.
const noTimestamp = -1

// TimeEntry says that the largest timestamp up to Offset is TimestampMs, and
// that the batch holding Offset is the first to reach it.
type TimeEntry struct {
	TimestampMs, Offset int64
}

// DecodeTimeEntry reads the entry at the start of data.
func DecodeTimeEntry(data []byte, base int64) TimeEntry {
	return TimeEntry{TimestampMs: timeKey.of(data), Offset: base + timeOffsetKey.of(data)}
}

var (
	timeKey       = key{at: 0, size: 8}
	timeOffsetKey = key{at: 8, size: 4}
)

// Times is a sparse index from timestamp to offset.
type Times struct {
	table
	latestMs int64
}

// NewTimes returns an empty index, without touching the disk.
func NewTimes(cache *vfs.Cache, path string, base int64) *Times {
	x := &Times{}
	x.init(cache, path, base, TimeEntrySize)
	return x
}

// Load adopts the file and returns its last entry, or timestamp -1 if it has
// none. A missing file, or one whose end is implausible, gives ErrCorrupt.
func (x *Times) Load(endOffset int64) (TimeEntry, error) {
	last := x.decode(nil, 0)
	data, err := x.load(make([]byte, 2*TimeEntrySize))
	for ; err == nil && len(data) > 0; data = data[TimeEntrySize:] {
		e := DecodeTimeEntry(data, x.base)
		if e.TimestampMs <= last.TimestampMs || e.Offset < last.Offset || e.Offset >= endOffset {
			return last, x.corrupt("its last entries are out of order or outside the log")
		}
		last = e
	}
	x.latestMs = last.TimestampMs
	return last, err
}

// LoadFirst adopts the file's first n entries, which are believed. CutFile must precede the next Write.
func (x *Times) LoadFirst(n int) error {
	last, err := x.loadFirst(n)
	if err == nil {
		x.latestMs = x.decode(last, n).TimestampMs
	}
	return err
}

// Add appends an entry if its timestamp is the largest yet.
func (x *Times) Add(e TimeEntry) {
	if e.TimestampMs <= noTimestamp || x.Len() > 0 && e.TimestampMs <= x.latestMs {
		return
	}
	var entry [TimeEntrySize]byte
	be.PutUint64(entry[:], uint64(e.TimestampMs))
	be.PutUint32(entry[8:], uint32(e.Offset-x.base))
	x.add(entry[:])
	x.latestMs = e.TimestampMs
}

// Replace durably takes over the entries of a draft that was never written.
func (x *Times) Replace(draft *Times) error {
	x.latestMs = draft.latestMs
	return x.replace(draft.tail)
}

// Floor returns the last entry at or before timestampMs, or else timestamp -1 at the segment's start.
func (x *Times) Floor(timestampMs int64) (TimeEntry, error) {
	var entry [TimeEntrySize]byte
	n, err := x.floor(timeKey, timestampMs, entry[:])
	return x.decode(entry[:], n), err
}

// Truncate drops the entries at or after offset and returns the last one left, as Floor would.
func (x *Times) Truncate(offset int64) (TimeEntry, error) {
	var entry [TimeEntrySize]byte
	n, err := x.truncate(timeOffsetKey, offset-1-x.base, entry[:])
	last := x.decode(entry[:], n)
	x.latestMs = last.TimestampMs
	return last, err
}

func (x *Times) decode(entry []byte, found int) TimeEntry {
	if found == 0 {
		return TimeEntry{TimestampMs: noTimestamp, Offset: x.base}
	}
	return DecodeTimeEntry(entry, x.base)
}
