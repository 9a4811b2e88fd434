package config

import (
	"math"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/pbnjay/memory"
)

// share is the part of the memory budget that the default of a limit may take.
type share struct {
	percent int64
	// unitBytes is the most memory that goes with each byte, connection or whatever else the limit counts.
	unitBytes float64
	// borrowed means that the memory is another limit's, and counts only there.
	borrowed bool
}

// shares divide the budget, by the keys of the limits. What they leave is for the broker itself and the garbage collector.
var shares = map[string]share{
	"millrace.max.partitions": {percent: 22, unitBytes: 8 << 10},
	// A goroutine, and the buffers for a small request and its reply.
	"max.connections":          {percent: 16, unitBytes: 40 << 10},
	"queued.max.request.bytes": {percent: 5, unitBytes: 1},
	// One request may overdraw the queue, and is copied as its buffer grows.
	"socket.request.max.bytes": {percent: 6, unitBytes: 1.5},
	// Other brokers have a fifth on top.
	"millrace.max.request.handling.bytes": {percent: 12, unitBytes: 1.2},
	"millrace.max.request.partitions":     {percent: 5, unitBytes: 640, borrowed: true},
	"millrace.max.waiting.request.bytes":  {percent: 2, unitBytes: 1},
	"millrace.max.unread.reply.bytes":     {percent: 3, unitBytes: 1},
	// The buffer is copied as it grows.
	"millrace.max.decompressed.bytes": {percent: 8, unitBytes: 1.6},
	// Followers may use as many again.
	"millrace.max.fetch.session.partitions": {percent: 2, unitBytes: 2 * 400},
	// A quarter more may be let in, and a broker remembers three times as many for the leaders that it follows.
	"millrace.max.producers":              {percent: 5, unitBytes: 4.25 * 200},
	"millrace.max.transactional.id.bytes": {percent: 2, unitBytes: 1},
	"millrace.max.group.member.bytes":     {percent: 3, unitBytes: 1},
	"millrace.max.group.state.bytes":      {percent: 3, unitBytes: 1},
	"millrace.max.share.state.bytes":      {percent: 1, unitBytes: 1},
	"millrace.max.share.delivery.bytes":   {percent: 1, unitBytes: 1},
	"millrace.max.stored.metadata.bytes":  {percent: 3, unitBytes: 1},
	"millrace.max.delegation.tokens":      {percent: 1, unitBytes: 10 << 10},
	"log.cleaner.dedupe.buffer.size":      {percent: 2, unitBytes: 1},
}

// memoryBudget is the Go runtime's limit, as GOMEMLIMIT sets it. Without one it is
// half of the machine's memory, as the garbage collector then lets the heap double.
var memoryBudget = sync.OnceValue(func() int64 {
	limit := debug.SetMemoryLimit(-1)
	if total := memory.TotalMemory(); limit == math.MaxInt64 && total > 0 {
		return int64(total / 2)
	}
	return limit
})

func (d *definition) fittedDefault() string {
	standard, _ := strconv.ParseInt(d.standard, 10, 64) // a test reads every default
	return strconv.FormatInt(min(standard, shares[d.key].units()), 10)
}

// units returns how much of what its limit counts fits in the share.
func (s share) units() int64 {
	// Below this the broker itself hardly fits, and smaller limits would only refuse ordinary requests.
	const leastBudget = 128 << 20
	return int64(math.Round(float64(max(memoryBudget(), leastBudget)/100*s.percent) / s.unitBytes))
}

// fitTLSConnections lowers the default of max.connections by what crypto/tls keeps for each: room for a record and for the handshake.
func (b *Broker) fitTLSConnections() {
	encrypted := func(l Listener) bool { return strings.HasSuffix(l.Protocol, "SSL") }
	if limit := MaxConnections; !b.isSet(limit.def) && slices.ContainsFunc(b.listeners, encrypted) {
		withTLS := shares[limit.Key()]
		withTLS.unitBytes += 56 << 10
		b.values[limit.def.index] = int(min(int64(limit.Of(b)), withTLS.units()))
	}
}
