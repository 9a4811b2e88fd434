package recordlog

import (
	"bytes"
	"time"

	"github.com/millrace-broker/millrace/segment/batch"
)

// Record is an entry of a log. One that has been read belongs to the caller, who may keep and change it.
type Record struct {
	// Offset is the record's place in the log, which an append decides.
	Offset int64
	// Time is kept to the millisecond. An append takes the present for a zero time.
	Time time.Time
	// In a compacted log every record needs a Key, and a nil Value deletes it.
	Key, Value []byte
	Headers    []Header
}

// Header is a key and a value that go with a record.
type Header = batch.Header

// copier takes records out of the buffer in which they were read. Keys have small
// blocks of their own, so that a program which keeps only those does not keep the values.
type copier struct{ keys, values block }

const (
	keyBlockBytes   = 1 << 10
	valueBlockBytes = 16 << 10
)

// copy fills in a record where it lies, as returning one took a fifth of a replay's time.
func (c *copier) copy(to *Record, from *batch.Record) {
	to.Offset, to.Time, to.Headers = from.Offset, time.Time{}, nil
	if from.Timestamp != batch.NoTimestamp {
		to.Time = time.UnixMilli(from.Timestamp)
	}
	to.Key, to.Value = c.keys.copy(from.Key, keyBlockBytes), c.values.copy(from.Value, valueBlockBytes)
	if !from.HasHeaders() {
		return
	}
	for h := range from.Headers() {
		h.Key, h.Value = c.values.copy(h.Key, valueBlockBytes), c.values.copy(h.Value, valueBlockBytes)
		to.Headers = append(to.Headers, h)
	}
}

// block is what is left of an allocation that small copies share.
type block []byte

func (b *block) copy(data []byte, blockBytes int) []byte {
	n := len(data)
	if n == 0 || n > blockBytes/4 {
		return bytes.Clone(data)
	}
	if n > len(*b) {
		*b = make(block, blockBytes)
	}
	kept := (*b)[:n:n]
	*b = (*b)[n:]
	copy(kept, data)
	return kept
}
