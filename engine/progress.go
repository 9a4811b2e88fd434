package engine

import "sync/atomic"

// LoadProgress says how far Load has come.
type LoadProgress struct {
	// Logs were found in the directories. LogsLoaded of them are loaded, or set aside as damaged.
	Logs, LogsLoaded int
	// SegmentsRecovered were read batch by batch, which is what takes the time after a crash.
	SegmentsRecovered int
}

type loadCounters struct{ logs, logsLoaded, segmentsRecovered atomic.Int64 }

// LoadProgress may be called at any time, while Load runs too.
func (e *Engine) LoadProgress() LoadProgress {
	c := &e.loading
	return LoadProgress{LogsLoaded: int(c.logsLoaded.Load()), Logs: int(c.logs.Load()), SegmentsRecovered: int(c.segmentsRecovered.Load())}
}
