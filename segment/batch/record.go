package batch

import (
	"encoding/binary"
	"errors"
	"iter"
)

// Record is one record. Its slices point into the batch, or, if that is
// compressed, into a buffer that is reused once the iteration ends.
type Record struct {
	Offset    int64
	Timestamp int64  // milliseconds, or NoTimestamp
	Key       []byte // nil is null, which differs from empty
	Value     []byte // nil marks a tombstone

	headers []byte // as encoded, count first; nil in legacy formats
}

// Header is a key and a nullable value attached to a magic 2 record.
type Header struct {
	Key, Value []byte
}

// HasHeaders is much cheaper than a loop over none.
func (r *Record) HasHeaders() bool { return len(r.headers) > 1 }

// Headers yields the record's headers in order.
func (r Record) Headers() iter.Seq[Header] {
	return func(yield func(Header) bool) {
		d := decoder{rest: r.headers}
		for range d.varint32() {
			if !yield(Header{Key: d.bytes(), Value: d.bytes()}) {
				return
			}
		}
	}
}

// Records yields the records in order, with absolute offsets and timestamps. It
// ends after yielding an error. Budget bounds the decompressed size in bytes.
// The batch's own CRC is not checked.
func (b Batch) Records(budget int) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		var r reader
		defer r.close()
		err := r.open(b, budget)
		for err == nil && r.more() {
			var record Record
			if err = r.next(&record); err == nil && !yield(record, nil) {
				return
			}
		}
		if err != nil {
			yield(Record{}, err)
		}
	}
}

// reader steps through the records of one entry.
type reader struct {
	batch Batch
	rest  []byte  // the uncompressed records not yet read
	index int32   // how many were read
	shift int64   // what makes the offsets inside a legacy wrapper absolute
	buf   *buffer // backs rest if the batch is compressed
}

func (r *reader) open(b Batch, budget int) error {
	r.batch, r.index, r.shift = b, 0, 0
	if b.isLegacy() {
		return r.openLegacy(budget)
	}
	r.rest = b[HeaderSize:]
	switch {
	case b.Count() < 0:
		return failf(ErrInvalidRecord, "the batch declares %d records", b.Count())
	case b.Codec() == None || (b.Count() == 0 && len(r.rest) == 0):
		return nil
	}
	return r.decompress(r.rest, budget)
}

func (r *reader) decompress(src []byte, budget int) error {
	if r.buf == nil {
		r.buf = newBuffer()
	}
	err := r.buf.decompress(src, r.batch.Codec(), r.batch.Magic(), max(budget, 0))
	r.rest = r.buf.bytes
	return err
}

func (r *reader) close() {
	if r.buf != nil {
		r.buf.release()
	}
}

// more reports whether next has anything to say, be it an error.
func (r *reader) more() bool { return len(r.rest) > 0 || r.index < r.batch.Count() }

func (r *reader) next(record *Record) (err error) {
	b := r.batch
	switch {
	case b.isLegacy():
		err = r.nextLegacy(record)
	case r.index == b.Count():
		err = failf(ErrInvalidRecord, "%d bytes follow the %d records that the batch declares", len(r.rest), r.index)
	case len(r.rest) == 0:
		err = failf(ErrInvalidRecord, "the batch declares %d records but holds %d", b.Count(), r.index)
	default:
		if r.rest, err = decodeRecord(r.rest, record); err != nil {
			return failf(ErrInvalidRecord, "record %d: %v", r.index, err)
		}
		record.Offset += b.BaseOffset()
		record.Timestamp += b.baseTimestamp()
	}
	if b.IsLogAppendTime() {
		record.Timestamp = b.MaxTimestamp()
	}
	r.index++
	return err
}

// decodeRecord reads the magic 2 record at the start of data, leaving its offset
// and timestamp relative to the batch's.
func decodeRecord(data []byte, r *Record) (rest []byte, err error) {
	outer := decoder{rest: data}
	body := outer.bytes()
	if len(body) == 0 {
		return nil, errors.New("its length does not fit the batch")
	}
	d := decoder{rest: body[1:]} // a record's attributes are unused
	r.Timestamp = d.varint64()
	r.Offset = int64(d.varint32())
	r.Key = d.bytes()
	r.Value = d.bytes()
	r.headers = d.rest
	count := d.varint32()
	if count < 0 {
		return nil, errors.New("its header count is negative")
	}
	for ; count > 0 && !d.failed; count-- {
		if d.bytes() == nil && !d.failed {
			return nil, errors.New("one of its headers has a null key")
		}
		d.bytes()
	}
	if d.failed || len(d.rest) > 0 {
		return nil, errors.New("its fields do not add up to its length")
	}
	return outer.rest, nil
}

// decoder reads the fields of a magic 2 record. After a failure it yields zeros.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) fail() { d.rest, d.failed = nil, true }

// uvarint reads at most maxLen bytes. Like Kafka it drops bits that overflow.
func (d *decoder) uvarint(maxLen int) (u uint64) {
	for i, c := range d.rest[:min(maxLen, len(d.rest))] {
		u |= uint64(c&0x7f) << (7 * uint(i) & 63)
		if c < 0x80 {
			d.rest = d.rest[i+1:]
			return u
		}
	}
	d.fail()
	return 0
}

func (d *decoder) varint64() int64 { return unzigzag(d.uvarint(binary.MaxVarintLen64)) }

func (d *decoder) varint32() int32 {
	return int32(unzigzag(uint64(uint32(d.uvarint(binary.MaxVarintLen32)))))
}

// bytes reads a field with a varint length; any negative length is null.
func (d *decoder) bytes() []byte {
	n := int(d.varint32())
	if n > len(d.rest) {
		d.fail()
	}
	if n < 0 || d.failed {
		return nil
	}
	field := d.rest[:n:n]
	d.rest = d.rest[n:]
	return field
}

func unzigzag(u uint64) int64 { return int64(u>>1) ^ -int64(u&1) }
