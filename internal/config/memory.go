package config

import (
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// memoryLimit is the Go runtime's, as GOMEMLIMIT sets it. Without one it is math.MaxInt64.
var memoryLimit = sync.OnceValue(func() int64 { return debug.SetMemoryLimit(-1) })

// fitted keeps the default of a limit at or below the memory limit divided by divisor.
func (s Setting[T]) fitted(divisor int64) Setting[T] {
	s.def.memoryDivisor = divisor
	return s
}

func (d *definition) fittedDefault() string {
	standard, _ := strconv.ParseInt(d.standard, 10, 64) // a test reads every default
	return strconv.FormatInt(min(standard, shareOfMemory(d.memoryDivisor)), 10)
}

func shareOfMemory(divisor int64) int64 {
	// Below this the broker itself hardly fits, and smaller limits would only refuse ordinary requests.
	const leastMemory = 128 << 20
	return max(memoryLimit(), leastMemory) / divisor
}

// fitTLSConnections lowers the default of max.connections by what crypto/tls keeps for each: room for a record and for the handshake.
func (b *Broker) fitTLSConnections() {
	const connectionBytes = 96 << 10
	encrypted := func(l Listener) bool { return strings.HasSuffix(l.Protocol, "SSL") }
	if limit := MaxConnections; !b.isSet(limit.def) && slices.ContainsFunc(b.listeners, encrypted) {
		b.values[limit.def.index] = int(min(int64(limit.Of(b)), shareOfMemory(connectionBytes)))
	}
}
