package wire

import (
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// ErrMalformed reports bytes that do not decode as the message they claim to be.
var ErrMalformed = errors.New("malformed message")

// decoder reads fields whose encoding differs in flexible versions. After the
// first short read every call returns zero, so callers check once, in finish.
type decoder struct {
	kbin.Reader
	flexible bool
}

func newDecoder(src []byte, flexible bool) decoder {
	return decoder{Reader: kbin.Reader{Src: src}, flexible: flexible}
}

// length reads a string's length; -1 is null.
func (d *decoder) length() int {
	if !d.flexible {
		return int(d.Int16())
	}
	n := int(d.Uvarint()) - 1
	if n > math.MaxInt16 { // the limit holds in this form too
		d.Span(-1)
	}
	return n
}

func (d *decoder) text() string {
	return kbin.UnsafeString(d.Span(d.length()))
}

func (d *decoder) nullableText() (text string, present bool) {
	n := d.length()
	if n < 0 {
		return "", false
	}
	return kbin.UnsafeString(d.Span(n)), true
}

// clientID reads one as Kafka does; see [kafka.Text].
func (d *decoder) clientID() string {
	raw, _ := d.nullableText()
	id, fits := kafka.Text(raw)
	if !fits {
		d.Span(-1)
	}
	return id
}

func (d *decoder) nullableBytes() []byte {
	if d.flexible {
		return d.CompactNullableBytes()
	}
	return d.NullableBytes()
}

func (d *decoder) arrayLen() int {
	if d.flexible {
		return max(0, int(d.CompactArrayLen()))
	}
	return max(0, int(d.ArrayLen()))
}

// tag skips a tagged section and returns the field with the wanted tag, if any.
func (d *decoder) tag(wanted uint32) (field []byte) {
	if !d.flexible {
		return nil
	}
	for n := d.Uvarint(); n > 0 && d.Ok(); n-- {
		tag := d.Uvarint()
		if value := d.Span(int(d.Uvarint())); tag == wanted {
			field = value
		}
	}
	return field
}

func (d *decoder) skipTags() { d.tag(0) }

func (d *decoder) finish() error {
	if !d.Ok() {
		return fmt.Errorf("%w: a field is too long, or cut short", ErrMalformed)
	}
	return nil
}

// encoding says whether a message uses the flexible forms of its fields.
type encoding struct{ flexible bool }

func (e encoding) text(dst []byte, s string) []byte {
	if e.flexible {
		return kbin.AppendCompactString(dst, s)
	}
	return kbin.AppendString(dst, s)
}

func (e encoding) nullableText(dst []byte, s *string) []byte {
	if e.flexible {
		return kbin.AppendCompactNullableString(dst, s)
	}
	return kbin.AppendNullableString(dst, s)
}

// count appends the length of an array or of a byte field; -1 is null.
func (e encoding) count(dst []byte, n int) []byte {
	if e.flexible {
		return kbin.AppendUvarint(dst, uint32(n+1))
	}
	return kbin.AppendInt32(dst, int32(n))
}

func (e encoding) noTags(dst []byte) []byte {
	if e.flexible {
		return append(dst, 0)
	}
	return dst
}

// runs yields the bounds of each run of neighbours that belong together, which
// is how a flat list of partitions regains its topics.
func runs(n int, together func(i, j int) bool, yield func(from, to int)) {
	for from := 0; from < n; {
		to := from + 1
		for to < n && together(from, to) {
			to++
		}
		yield(from, to)
		from = to
	}
}

func countRuns(n int, together func(i, j int) bool) (count int) {
	runs(n, together, func(int, int) { count++ })
	return count
}
