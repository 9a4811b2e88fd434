package coordrecord

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"strconv"

	"github.com/twmb/franz-go/pkg/kbin"
)

// The records that kmsg lacks are declared as structs, whose fields stand in the order of Kafka's schema.
// A field is an int8, int16, int32 or int64, a string, a *string that may be null, a 16-byte id, a []byte, a
// list or a struct. One marked `tag:"N"` is a tagged field, left out if it is zero; it may point to a struct or a number.

// encodeKey returns a key: its type, then fields in the layout that has no tags. It takes strings, ids and int32s.
func encodeKey[Fields any](keyType int16, fields Fields) ([]byte, error) {
	return encodeStruct(keyType, reflect.ValueOf(fields), false)
}

// encodeValue returns a value at version 0, which is flexible.
func encodeValue[Fields any](fields Fields) ([]byte, error) {
	return encodeStruct(0, reflect.ValueOf(fields), true)
}

// decodeKey reads the fields that follow a key's type, which the caller has looked at.
func decodeKey[Fields any](data []byte) (Fields, error) {
	return decodeStruct[Fields](data, math.MaxInt16, false)
}

func decodeValue[Fields any](data []byte) (Fields, error) { return decodeStruct[Fields](data, 0, true) }

func encodeStruct(version int16, v reflect.Value, flexible bool) ([]byte, error) {
	w := fieldWriter{data: kbin.AppendInt16(make([]byte, 0, 128), version), flexible: flexible}
	w.write(v)
	if w.tooLong {
		return nil, fmt.Errorf("encode %s: %w", v.Type().Name(), ErrTooLong)
	}
	return w.data, nil
}

func decodeStruct[Fields any](data []byte, newest int16, flexible bool) (fields Fields, err error) {
	v := reflect.ValueOf(&fields).Elem()
	if _, err := readVersion(v.Type().Name(), data, newest); err != nil {
		return fields, err
	}
	r := fieldReader{Reader: kbin.Reader{Src: data[2:]}, flexible: flexible}
	r.read(v)
	if !r.Ok() {
		return *new(Fields), fmt.Errorf("%w %s: its %d bytes end inside a field", ErrMalformed, v.Type().Name(), len(data))
	}
	return fields, nil
}

func tagOf(field reflect.StructField) (tag uint32, tagged bool) {
	text, tagged := field.Tag.Lookup("tag")
	if !tagged {
		return 0, false
	}
	n, _ := strconv.ParseUint(text, 10, 32)
	return uint32(n), true
}

type fieldWriter struct {
	data              []byte
	flexible, tooLong bool
}

func (w *fieldWriter) write(v reflect.Value) {
	switch v.Kind() {
	case reflect.Int8:
		w.data = kbin.AppendInt8(w.data, int8(v.Int()))
	case reflect.Int16:
		w.data = kbin.AppendInt16(w.data, int16(v.Int()))
	case reflect.Int32:
		w.data = kbin.AppendInt32(w.data, int32(v.Int()))
	case reflect.Int64:
		w.data = kbin.AppendInt64(w.data, v.Int())
	case reflect.String:
		w.writeText(v.String())
	case reflect.Array:
		for i := range v.Len() {
			w.data = append(w.data, byte(v.Index(i).Uint()))
		}
	case reflect.Pointer:
		w.writePointer(v)
	case reflect.Slice:
		w.writeList(v)
	default:
		w.writeStruct(v)
	}
}

func (w *fieldWriter) writeText(text string) {
	w.tooLong = w.tooLong || len(text) > math.MaxInt16
	if w.flexible {
		w.data = kbin.AppendCompactString(w.data, text)
	} else {
		w.data = kbin.AppendString(w.data, text)
	}
}

func (w *fieldWriter) writePointer(v reflect.Value) {
	if v.IsNil() {
		w.data = kbin.AppendCompactNullableString(w.data, nil)
		return
	}
	if v.Elem().Kind() == reflect.Struct {
		w.data = append(w.data, 1) // it is present
	}
	w.write(v.Elem())
}

func (w *fieldWriter) writeList(v reflect.Value) {
	w.data = kbin.AppendCompactArrayLen(w.data, v.Len())
	if v.Type().Elem().Kind() == reflect.Uint8 {
		w.data = append(w.data, v.Bytes()...)
		return
	}
	for i := range v.Len() {
		w.write(v.Index(i))
	}
}

func (w *fieldWriter) writeStruct(v reflect.Value) {
	var tags []byte
	var count uint32
	for field, value := range v.Fields() {
		switch tag, tagged := tagOf(field); {
		case !tagged:
			w.write(value)
		case !value.IsZero():
			inner := fieldWriter{flexible: true}
			inner.write(value)
			tags = append(kbin.AppendUvarint(kbin.AppendUvarint(tags, tag), uint32(len(inner.data))), inner.data...)
			w.tooLong = w.tooLong || inner.tooLong
			count++
		}
	}
	if w.flexible {
		w.data = append(kbin.AppendUvarint(w.data, count), tags...)
	}
}

// fieldReader returns zeros after the first short read, so its caller checks once.
type fieldReader struct {
	kbin.Reader
	flexible bool
}

func (r *fieldReader) read(v reflect.Value) {
	switch v.Kind() {
	case reflect.Int8:
		v.SetInt(int64(r.Int8()))
	case reflect.Int16:
		v.SetInt(int64(r.Int16()))
	case reflect.Int32:
		v.SetInt(int64(r.Int32()))
	case reflect.Int64:
		v.SetInt(r.Int64())
	case reflect.String:
		if r.flexible {
			v.SetString(r.CompactString())
		} else {
			v.SetString(r.String())
		}
	case reflect.Array:
		copy(v.Bytes(), r.Span(v.Len()))
	case reflect.Pointer:
		r.readPointer(v)
	case reflect.Slice:
		r.readList(v)
	default:
		r.readStruct(v)
	}
}

func (r *fieldReader) readPointer(v reflect.Value) {
	if v.Type().Elem().Kind() == reflect.String {
		v.Set(reflect.ValueOf(r.CompactNullableString()))
	} else if present := v.Type().Elem().Kind() != reflect.Struct || r.Int8() > 0; present {
		v.Set(reflect.New(v.Type().Elem()))
		r.read(v.Elem())
	}
}

// readList lets the list grow as its elements are found, whatever count it claims.
func (r *fieldReader) readList(v reflect.Value) {
	if v.Type().Elem().Kind() == reflect.Uint8 {
		v.SetBytes(bytes.Clone(r.CompactBytes()))
		return
	}
	for i, count := 0, int(r.CompactArrayLen()); i < count && r.Ok(); i++ {
		v.Grow(1)
		v.SetLen(i + 1)
		r.read(v.Index(i))
	}
}

func (r *fieldReader) readStruct(v reflect.Value) {
	for field, value := range v.Fields() {
		if _, tagged := tagOf(field); !tagged {
			r.read(value)
		}
	}
	if !r.flexible {
		return
	}
	for count := r.Uvarint(); count > 0 && r.Ok(); count-- {
		found := r.Uvarint()
		inner := fieldReader{Reader: kbin.Reader{Src: r.Span(int(r.Uvarint()))}, flexible: true}
		for field, value := range v.Fields() {
			if tag, tagged := tagOf(field); tagged && tag == found {
				value.SetZero()
				inner.read(value)
			}
		}
		if !inner.Ok() {
			r.Span(-1)
		}
	}
}
