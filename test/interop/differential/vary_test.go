//go:build integration

package differential

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// values lists what to try in fields, by their names. An empty list leaves a field alone.
type values map[string][]any

// neverAnswered are the variations to which Kafka sends no reply, and keeps the connection open.
var neverAnswered = regexp.MustCompile(`^(JoinGroup Protocols twice|OffsetFetch Groups (empty|null)|` +
	`AddPartitionsToTxn Transactions (empty|null)|WriteTxnMarkers .* twice|AlterConfigs Resources twice)$`)

const (
	unknownName       = "unknown"
	unknownProducerID = 1 << 40
)

var unknownID = [16]byte{0: 0x55, 15: 0x55}

// usualValues are for the fields that need other values than those of their type.
var usualValues = values{
	"Version":                {},
	"UnknownTags":            {},
	"Records":                {},
	"TimeoutMillis":          {}, // whether a short one runs out is a race
	"MaxWaitMillis":          {-1, 0},
	"RebalanceTimeoutMillis": {math.MaxInt32},
	"Topic":                  {"", unknownName, "not legal", strings.Repeat("x", 250)},
	"ProducerID":             {-1, unknownProducerID},
	"BrokerEpoch":            {-1, 1, math.MaxInt64},
}

// variation is one change to a request.
type variation struct {
	label string
	path  []int // of fields and elements
	value func(old reflect.Value) reflect.Value
}

// try sends a request with the current variation, and has its reply compared.
type try func(kmsg.Request) kmsg.Response

// vary runs body with an ordinary request, and then once more for every way to
// change one field of it: to a boundary value or a mistake, or a list to null,
// to empty, or to name its first item twice. body calls try once.
func (c *conn) vary(special values, body func(try)) {
	var variations []variation
	outer := c.variation
	body(func(req kmsg.Request) kmsg.Response {
		variations = variationsOf(c.versioned(req), special)
		return c.ask("ordinary", req)
	})
	for _, v := range variations {
		c.variation = strings.TrimPrefix(outer+", "+v.label, ", ")
		body(func(req kmsg.Request) kmsg.Response {
			defer v.apply(req)()
			return c.ask("", req)
		})
	}
	c.variation = outer
}

// varyAlone is vary for a request that needs nothing before or after it.
func (c *conn) varyAlone(special values, req kmsg.Request) {
	c.vary(special, func(try try) { try(req) })
}

func (v variation) apply(req kmsg.Request) (undo func()) {
	target := reflect.ValueOf(req).Elem()
	for _, i := range v.path {
		if target.Kind() == reflect.Struct {
			target = target.Field(i)
		} else {
			target = target.Index(i)
		}
	}
	old := reflect.ValueOf(target.Interface())
	target.Set(v.value(old))
	return func() { target.Set(old) }
}

// variationsOf leaves out those that this version of the request cannot express.
func variationsOf(req kmsg.Request, special values) []variation {
	seen := [][]byte{req.AppendTo(nil)}
	return slices.DeleteFunc(variationsIn(reflect.ValueOf(req).Elem(), "", nil, special), func(v variation) bool {
		defer v.apply(req)()
		encoded := req.AppendTo(nil)
		known := slices.ContainsFunc(seen, func(other []byte) bool { return bytes.Equal(other, encoded) })
		seen = append(seen, encoded)
		return known || neverAnswered.MatchString(kmsg.NameForKey(req.Key())+" "+v.label)
	})
}

func variationsIn(v reflect.Value, label string, path []int, special values) (found []variation) {
	name := label[strings.LastIndex(label, ".")+1:]
	candidates, listed := special[name]
	if !listed {
		candidates, listed = usualValues[name]
	}
	add := func(what string, value func(reflect.Value) reflect.Value) {
		found = append(found, variation{label[1:] + what, path, value})
	}
	switch {
	case listed && len(candidates) == 0:
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			found = append(found, variationsIn(v.Field(i), label+"."+v.Type().Field(i).Name, append(slices.Clip(path), i), special)...)
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		add(" empty", func(old reflect.Value) reflect.Value { return reflect.MakeSlice(old.Type(), 0, 0) })
		add(" null", func(old reflect.Value) reflect.Value { return reflect.Zero(old.Type()) })
		if v.Len() > 0 {
			add(" twice", func(old reflect.Value) reflect.Value { return reflect.AppendSlice(old.Slice3(0, 1, 1), old) })
			found = append(found, variationsIn(v.Index(0), label, append(slices.Clip(path), 0), special)...)
		}
	default:
		if !listed {
			candidates = valuesOfType(v.Type())
		}
		for _, candidate := range candidates {
			add(fmt.Sprintf("=%.24s", fmt.Sprint(candidate)), func(old reflect.Value) reflect.Value { return convert(candidate, old.Type()) })
		}
	}
	return found
}

func valuesOfType(t reflect.Type) []any {
	switch t.Kind() {
	case reflect.Bool:
		return []any{false, true}
	case reflect.String:
		return []any{"", unknownName}
	case reflect.Pointer:
		return []any{"", unknownName, nil}
	case reflect.Array:
		return []any{[16]byte{}, unknownID}
	case reflect.Slice:
		return []any{"", "\x00\xff"}
	case reflect.Float64:
		return []any{-1, 0, 0.5, math.MaxFloat64, math.Inf(1)}
	default:
		return []any{-1, 0, 1, int64(math.MaxInt64) >> (64 - t.Bits())}
	}
}

func convert(value any, to reflect.Type) reflect.Value {
	switch {
	case value == nil:
		return reflect.Zero(to)
	case to.Kind() == reflect.Pointer:
		pointer := reflect.New(to.Elem())
		pointer.Elem().Set(convert(value, to.Elem()))
		return pointer
	default:
		return reflect.ValueOf(value).Convert(to)
	}
}
