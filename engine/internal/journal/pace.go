package journal

import (
	"slices"
	"time"
)

const (
	// maxWrites is how many may be under way, so that an entry need not wait out a whole write before its own.
	maxWrites = 4
	// slowWrite is the time from which that saves more than the further writes cost.
	slowWrite = 500 * time.Microsecond
)

// pace decides whether writes overlap. They do on a disk that takes long to answer, as one across a network does.
type pace struct {
	recent   [8]time.Duration // What the last writes took. The least counts, so a stall changes nothing.
	writes   uint
	begun    time.Time // When the last overlapping write began.
	stumbled bool      // A write has failed, so all that follow it will.
}

func (p *pace) observe(took time.Duration) {
	p.recent[p.writes%uint(len(p.recent))] = took
	p.writes++
}

func (p *pace) latency() time.Duration { return slices.Min(p.recent[:]) }

func (p *pace) overlaps() bool {
	return !p.stumbled && p.latency() >= slowWrite
}

func (p *pace) untilNext() time.Duration { return p.latency()/maxWrites - time.Since(p.begun) }
