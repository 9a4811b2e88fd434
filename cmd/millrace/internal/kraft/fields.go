package kraft

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"
)

var errMalformed = errors.New("it is malformed")

// fields reads the body of a record in Kafka's flexible encoding. After a fault it returns zeros.
type fields struct {
	kbin.Reader
	version uint32
	badTag  bool
}

// count returns the length of an array, which is at most the bytes left, or -1 for null.
func (f *fields) count() int {
	n := int64(f.Uvarint()) - 1
	if n > int64(len(f.Src)) {
		f.Span(-1) // which fails the reader
		return 0
	}
	return int(n)
}

// brokers reads a list into *ids, unless it is null.
func (f *fields) brokers(ids *[]int32) {
	n := f.count()
	if n < 0 {
		return
	}
	*ids = make([]int32, n)
	for i := range *ids {
		(*ids)[i] = f.Int32()
	}
}

// tags calls visit, which may be nil, with each of the tagged fields that end a struct.
func (f *fields) tags(visit func(tag uint32, value *fields)) {
	for n := f.Uvarint(); n > 0 && f.Ok(); n-- {
		tag := f.Uvarint()
		value := fields{Reader: kbin.Reader{Src: f.Span(int(f.Uvarint()))}}
		if visit != nil {
			visit(tag, &value)
		}
		f.badTag = f.badTag || !value.Ok()
	}
}

// whole reports whether the fields that were read are all that there is.
func (f *fields) whole() bool { return f.Ok() && !f.badTag && len(f.Src) == 0 }
