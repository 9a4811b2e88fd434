package api

import (
	"errors"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/network"
)

// A request takes far more memory once decoded than on the wire. So a large one
// first reserves the most that its size allows, and after decoding keeps only
// what its entries need: its partitions, topics, groups and so on.
const (
	// expansion is the most memory that decoding takes for each byte.
	expansion = 64
	// entryBytes is about what an entry takes until it is answered.
	entryBytes = 640
	// Requests within these need no reservation. The limit on connections bounds them instead.
	freeBodyBytes, freeEntries = 4 << 10, 256
	// fullHandlingBytes is the least millrace.max.request.handling.bytes at which the size caps hold in full.
	fullHandlingBytes = 2 * medium * expansion
)

// sizeLimit keeps the decoding of any one request within the memory for that.
func (d *declaration) sizeLimit(maxHandlingBytes int64) int {
	if d.stream != nil || d.rule == brokersOnly {
		return d.maxBytes
	}
	handling := min(maxHandlingBytes, fullHandlingBytes)
	return max(int(int64(d.maxBytes)*handling/fullHandlingBytes), min(d.maxBytes, small))
}

// decode reads a request that kmsg knows. The controller's are neither refused nor kept waiting.
func (s *Server) decode(c *call, req kmsg.Request, body []byte) error {
	limit := s.MaxEntries
	counted := c.conn != nil && c.rule != brokersOnly && len(body) > min(freeBodyBytes, limit)
	if counted {
		if err := c.conn.Reserve(max(len(body)*expansion, min(len(body), limit)*entryBytes)); err != nil {
			return err
		}
	}
	if err := wire.ReadBody(req, body); err != nil {
		return malformed(c.Header, err)
	}
	if !counted {
		return nil
	}
	entries := countEntries(reflect.ValueOf(req).Elem())
	if entries > limit {
		return tooManyEntries(c.Header, limit)
	}
	return c.reserveFor(entries)
}

// decodeStream reads a Produce or Fetch request with decode, which stops at maxPartitions and returns how many it found.
func (s *session) decodeStream(body []byte, decode func(maxPartitions int) (int, error)) error {
	limit := s.MaxEntries
	_, err := decode(min(freeEntries, limit))
	if errors.Is(err, wire.ErrTooManyPartitions) {
		if err := s.conn.Reserve(min(len(body), limit) * entryBytes); err != nil {
			return err
		}
		var entries int
		if entries, err = decode(limit); err == nil {
			return s.call.reserveFor(entries)
		}
	}
	switch {
	case errors.Is(err, wire.ErrTooManyPartitions):
		return tooManyEntries(s.call.Header, limit)
	case err != nil:
		return malformed(s.call.Header, err)
	default:
		return nil
	}
}

// reserveFor never waits, because an entry takes at least a byte of the request.
func (c *call) reserveFor(entries int) error {
	if entries <= freeEntries {
		entries = 0
	}
	return c.conn.Reserve(entries * entryBytes)
}

func tooManyEntries(header wire.Header, limit int) error {
	return network.Refuse("too many partitions or other entries in one request",
		"%s names more than millrace.max.request.partitions, which is %d", header.Key.Name(), limit)
}

// countEntries counts the elements of a message's lists. One that has lists of its own counts as their elements.
func countEntries(v reflect.Value) (entries int) {
	if v.Kind() == reflect.Struct {
		for _, field := range v.Fields() {
			entries += countEntries(field)
		}
	}
	if v.Kind() != reflect.Slice {
		return entries
	}
	switch v.Type().Elem().Kind() {
	case reflect.Uint8: // bytes, which stay in the request's buffer
		return 0
	case reflect.Struct:
		for i := range v.Len() {
			entries += max(1, countEntries(v.Index(i)))
		}
		return entries
	default:
		return v.Len()
	}
}

// withoutRepeats keeps the first mention of each item, in place. A request that
// named something large many times would otherwise get a response without bound.
func withoutRepeats[T comparable](items []T) []T {
	return withoutRepeatsBy(items, func(item T) T { return item })
}

func withoutRepeatsBy[T any, K comparable](items []T, key func(T) K) []T {
	seen := map[K]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		repeated := seen[key(item)]
		seen[key(item)] = true
		return repeated
	})
}
