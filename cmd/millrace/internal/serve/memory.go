package serve

import (
	"log/slog"
	"math"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// heapShare of a container's memory leaves the rest to the page cache and the sockets.
const heapShare = 0.75

// limitMemory takes Go's memory limit from the container, unless GOMEMLIMIT gives it. The defaults of the broker's limits follow it.
func limitMemory(log *slog.Logger) {
	limit, err := memlimit.Set(memlimit.WithRatio(heapShare))
	if err != nil {
		log.Debug("no memory limit found", "cause", err)
	}
	if limit < math.MaxInt64 {
		log.Info("fitting the default limits to the memory", "bytes", limit)
	}
}

// reportMemoryOnSignal answers each SIGUSR1 by freeing what memory it can and logging what is left, until stop is called.
func reportMemoryOnSignal(log *slog.Logger) (stop func()) {
	asked, done := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(asked, syscall.SIGUSR1)
	go func() {
		defer close(done)
		for range asked {
			runtime.GC() // pools let go only at the second collection
			debug.FreeOSMemory()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			log.Info("memory in use", "heap_bytes", stats.HeapAlloc, "goroutines", runtime.NumGoroutine())
		}
	}()
	return func() {
		signal.Stop(asked)
		close(asked)
		<-done
	}
}
