package config

import (
	"runtime/debug"
	"strconv"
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
	// Below this the broker itself hardly fits, and smaller limits would only refuse ordinary requests.
	const leastMemory = 128 << 20
	standard, _ := strconv.ParseInt(d.standard, 10, 64) // a test reads every default
	return strconv.FormatInt(min(standard, max(memoryLimit(), leastMemory)/d.memoryDivisor), 10)
}
