package batch

import "math"

// The walk over a batch's records runs on every produced byte, so it has several
// speeds. decodeRecord reads any record and is the judge of what is well formed.
// skim reads records whose varints are short. Most records differ from their
// predecessor only in offset and value, and skipAlike and skipSameSize recognise
// those by comparing words. Each fast path stops at whatever it does not know
// and leaves it to a slower one.
//
// Lengths stay zigzag-encoded here: even is twice the length, 1 is null.

// summary is what validation needs to know of well-formed records.
type summary struct {
	count                      uint
	minTimeDelta, maxTimeDelta int64
	nullKey                    bool
}

// walk reports whether data is exactly count well-formed magic 2 records with
// the offset deltas 0, 1, 2 and so on.
func walk(data []byte, count int32) (s summary, ok bool) {
	s = summary{minTimeDelta: math.MaxInt64, maxTimeDelta: math.MinInt64}
	for {
		if data = s.skim(data); len(data) == 0 {
			return s, s.count == uint(count)
		}
		var r Record
		var err error
		if data, err = decodeRecord(data, &r); err != nil || r.Offset != int64(s.count) {
			return s, false
		}
		s.note(r.Timestamp, r.Key == nil)
	}
}

func (s *summary) note(timeDelta int64, nullKey bool) {
	s.count++
	s.minTimeDelta, s.maxTimeDelta = min(s.minTimeDelta, timeDelta), max(s.maxTimeDelta, timeDelta)
	if nullKey {
		s.nullKey = true
	}
}

// skim takes records off the front of data and returns the rest.
func (s *summary) skim(data []byte) []byte {
	var previousKind, previousSize uint
	for len(data) >= windowSize {
		w := (*window)(data)
		size, bodyAt := w.varint(0)
		timeDelta, offsetAt := w.varint(bodyAt + 1) // after the attributes
		offsetDelta, keySizeAt := w.varint(offsetAt)
		keySize, keyAt := w.varint(keySizeAt)
		end, valueSizeAt := bodyAt+size>>1, keyAt+keySize>>1
		if size&1 != 0 || end > uint(len(data)) || timeDelta == tooLong || offsetDelta != s.count<<1 ||
			!isLength(keySize) || valueSizeAt+windowSize > uint(len(data)) {
			break
		}
		valueSize, n := (*window)(data[valueSizeAt:]).varint(0)
		headersAt := valueSizeAt + n + valueSize>>1
		if !isLength(valueSize) || headersAt >= end {
			break
		}
		hasHeaders, headersEnd := data[headersAt] != 0, headersAt+1
		if hasHeaders {
			headersEnd = skimHeaders(data, headersAt)
		}
		if headersEnd != end {
			break
		}
		s.note(unzigzag(uint64(timeDelta)), keySize == 1)

		// Two alike in a row make it worth looking for more.
		kind := timeDelta<<24 | keySize
		if kind == previousKind && !hasHeaders && keyAt <= 8 {
			p := pattern{
				lead: le.Uint64(w[:]), mask: lowBytes(keyAt), step: 2 << (8 * offsetAt),
				bodyAt: bodyAt, valueSizeAt: valueSizeAt, left: 63 - (s.count-1)%64,
			}
			var skipped uint
			if size == previousSize {
				skipped, end = p.skipSameSize(data, end, n)
			} else {
				skipped, end = p.skipAlike(data, end)
			}
			s.count += skipped
		}
		previousKind, previousSize = kind, size
		data = data[end:]
	}
	return data
}

// pattern describes a record without headers, to find its like behind it.
type pattern struct {
	lead, mask          uint64 // its first bytes, up to the key
	step                uint64 // what the next offset delta adds to lead
	left                uint   // how often step can be added before a byte overflows
	bodyAt, valueSizeAt uint
}

// skipAlike passes over records, from data[at], that differ from the pattern
// only in offset and value. It returns their number and where they end.
func (p *pattern) skipAlike(data []byte, at uint) (count, end uint) {
	// The record's own size varies, so take it out of the comparison.
	lead, mask, step := (p.lead&p.mask)>>(8*p.bodyAt), p.mask>>(8*p.bodyAt), p.step>>(8*p.bodyAt)
	toValueSize := p.valueSizeAt - p.bodyAt
	for ; count < p.left && at+toValueSize+2*windowSize <= uint(len(data)); count++ {
		w := (*window)(data[at : at+windowSize])
		size, n := w.varint(0)
		if lead += step; le.Uint64(w[n:])&mask != lead {
			break
		}
		last, valueSizeAt := at+n+size>>1-1, at+n+toValueSize
		valueSize, n := (*window)(data[valueSizeAt : valueSizeAt+windowSize]).varint(0)
		if (size|valueSize)&1 != 0 || valueSizeAt+n+valueSize>>1 != last || last >= uint(len(data)) || data[last] != 0 {
			break
		}
		at = last + 1
	}
	return count, at
}

// skipSameSize is skipAlike for records as long as the pattern's, which starts
// data. It decodes nothing, so no load waits for the one before.
func (p *pattern) skipSameSize(data []byte, size, valueSizeLen uint) (count, end uint) {
	lead, mask, step, valueSizeAt := p.lead&p.mask, p.mask, p.step, p.valueSizeAt
	valueMask := lowBytes(valueSizeLen)
	valueSize := le.Uint64(data[valueSizeAt:]) & valueMask
	for end = size; count < p.left && end+size+8 <= uint(len(data)); count++ {
		lead += step
		if le.Uint64(data[end:end+8])&mask != lead || data[end+size-1] != 0 ||
			le.Uint64(data[end+valueSizeAt:end+valueSizeAt+8])&valueMask != valueSize {
			break
		}
		end += size
	}
	return count, end
}

func lowBytes(n uint) uint64 { return math.MaxUint64 >> (64 - 8*n) }

// skimHeaders returns where the headers at data[at] end, or 0 if it cannot tell.
func skimHeaders(data []byte, at uint) uint {
	count := data[at]
	if count&0x81 != 0 {
		return 0
	}
	at++
	// Zigzag doubled the count, which makes it the number of keys and values.
	for field := range count {
		if at+windowSize > uint(len(data)) {
			return 0
		}
		size, n := (*window)(data[at:]).varint(0)
		if isKey := field&1 == 0; !isLength(size) || (isKey && size == 1) {
			return 0
		}
		at += n + size>>1
	}
	return at
}

func isLength(zigzag uint) bool { return zigzag&1 == 0 || zigzag == 1 }

const (
	// windowSize covers the attributes and four short varints.
	windowSize = 16
	// tooLong stands for a varint of more than three bytes. It is odd, so it is no length.
	tooLong = 1<<21 | 1
)

// window spares its reader most bounds checks.
type window [windowSize]byte

// varint returns the still zigzag-encoded varint at w[at], and where it ends.
func (w *window) varint(at uint) (value, end uint) {
	if value = uint(w[at]); value < 0x80 {
		return value, at + 1
	}
	if value += uint(w[at+1])<<7 - 0x80; value < 1<<14 {
		return value, at + 2
	}
	if value += uint(w[at+2])<<14 - 1<<14; value < 1<<21 {
		return value, at + 3
	}
	return tooLong, at
}
