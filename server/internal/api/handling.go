package api

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/network"
)

// A request takes far more memory once decoded than on the wire. So a large one
// first reserves the most that its size allows, and after decoding keeps only
// what its entries need (its partitions, topics, groups and so on) and its answer.
const (
	// expansion is the most memory that decoding takes for each byte.
	expansion = 64
	// entryBytes is about what an entry takes until it is answered.
	entryBytes = 640
	// leastEntryBytes is the least that a partition takes in a Produce or Fetch request: its index.
	leastEntryBytes = 4
	// Requests within these need no reservation. The limit on connections bounds them instead.
	freeBodyBytes, freeEntries = 4 << 10, 256
	// uncountedBodyBytes cannot name more than the free entries.
	uncountedBodyBytes = freeEntries
	// fullHandlingBytes is the least millrace.max.request.handling.bytes at which the size caps hold in full.
	fullHandlingBytes = 2 * medium * expansion
)

var errNoRoomToWait = network.Refuse("no memory for a request to wait with",
	"millrace.max.request.handling.bytes and millrace.max.waiting.request.bytes are both used up")

// sizeLimit keeps the decoding of any one request within the memory for that.
func (d *declaration) sizeLimit(maxHandlingBytes int64) int {
	if d.key == kmsg.Produce || d.key == kmsg.Fetch || d.rule == brokersOnly {
		return d.maxBytes
	}
	handling := min(maxHandlingBytes, fullHandlingBytes)
	return max(int(int64(d.maxBytes)*handling/fullHandlingBytes), min(d.maxBytes, small))
}

// decode reads a request that kmsg knows, and reserves what it costs to answer.
// The controller's are neither refused nor kept waiting.
func (s *Server) decode(c *call, body []byte) (kmsg.Request, error) {
	if c.conn == nil || c.rule == brokersOnly {
		return c.read(body)
	}
	fromBroker := c.fromBroker()
	if fromBroker {
		c.conn.ReserveAsBroker()
	}
	decoding := 0
	if len(body) > min(freeBodyBytes, s.MaxEntries) {
		decoding = len(body) * expansion
	}
	if err := c.reserve(decoding); err != nil {
		return nil, err
	}
	req, err := c.read(body)
	if err != nil {
		return nil, err
	}
	entries := 0
	if len(body) > min(uncountedBodyBytes, s.MaxEntries) {
		entries = countEntries(reflect.ValueOf(req).Elem())
	}
	if entries > s.MaxEntries {
		return nil, tooManyEntries(c.Header, s.MaxEntries)
	}
	cost := chargeable(entries*entryBytes + s.answerBytes(req))
	// Its handler may wait for long, so even a small request joins the line if there is no memory for that.
	if cost == 0 && !fromBroker && !c.conn.TryWaitWith(entries*entryBytes) {
		cost = entries * entryBytes
	}
	if c.conn.TryReserve(cost) {
		return req, nil
	}
	// Nothing counts what a request holds while it is in line, so it waits undecoded.
	if err := c.reserve(max(decoding, cost)); err != nil {
		return nil, err
	}
	req, err = c.read(body)
	c.conn.TryReserve(cost) // which is no more than it has
	return req, err
}

// fromBroker reports whether a request is another broker's, before it is decoded. Kafka's fetchers have
// such client ids too. Whoever poses as a broker gains only the other line, and needs the right to.
func (c *call) fromBroker() bool {
	claimed := strings.HasPrefix(c.ClientID, "broker-") || strings.HasPrefix(c.ClientID, "controller-") ||
		c.Key == kmsg.WriteTxnMarkers || c.Key == kmsg.AddPartitionsToTxn && c.Version >= firstAddPartitionsBatched
	return claimed && c.permitsCluster(kmsg.ACLOperationClusterAction)
}

func (c *call) read(body []byte) (kmsg.Request, error) {
	req := c.Key.Request()
	req.SetVersion(c.Version)
	err := wire.ReadBody(req, body)
	if err == nil {
		err = wire.ReplaceInvalidText(req)
	}
	if err != nil {
		return nil, malformed(c.Header, err)
	}
	return req, nil
}

// reserve charges no request quota for the wait.
func (c *call) reserve(bytes int) error {
	before := c.stopwatch.elapsed()
	err := c.conn.Reserve(bytes)
	c.stopwatch.discount(c.stopwatch.elapsed() - before)
	return err
}

// reserveLater is for a handler that knows the cost of its answer only once it has waited, and by then holds memory.
func (c *call) reserveLater(answerBytes, heldBytes int) error {
	cost := chargeable(answerBytes + heldBytes)
	if c.conn == nil || c.conn.TryReserve(cost) {
		return nil
	}
	if !c.conn.TryWaitWith(heldBytes) {
		return errNoRoomToWait
	}
	defer c.conn.EndWait()
	return c.reserve(cost)
}

// chargeable lets the requests of an ordinary small client pass the line.
func chargeable(bytes int) int {
	if bytes <= freeEntries*entryBytes {
		return 0
	}
	return bytes
}

// decodeStream reads a Produce or Fetch request with decode, which stops at maxPartitions and returns how many it found.
func (s *session) decodeStream(body []byte, decode func(maxPartitions int) (int, error)) error {
	limit := s.MaxEntries
	_, err := decode(min(freeEntries, limit))
	if errors.Is(err, wire.ErrTooManyPartitions) {
		if s.call.fromBroker() {
			s.conn.ReserveAsBroker()
		}
		if err := s.conn.Reserve(min(len(body)/leastEntryBytes, limit) * entryBytes); err != nil {
			return err
		}
		var entries int
		if entries, err = decode(limit); err == nil {
			return s.conn.Reserve(chargeable(entries * entryBytes)) // which is no more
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
	case reflect.Int8: // types of acknowledgement, a byte each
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
