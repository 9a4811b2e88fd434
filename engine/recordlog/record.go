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

func (c *copier) copy(r *batch.Record) Record {
	record := Record{
		Offset: r.Offset, Key: c.keys.copy(r.Key, keyBlockBytes), Value: c.values.copy(r.Value, valueBlockBytes),
	}
	if r.Timestamp != batch.NoTimestamp {
		record.Time = time.UnixMilli(r.Timestamp)
	}
	for h := range r.Headers() {
		h.Key, h.Value = c.values.copy(h.Key, valueBlockBytes), c.values.copy(h.Value, valueBlockBytes)
		record.Headers = append(record.Headers, h)
	}
	return record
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
