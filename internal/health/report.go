package health

import (
	"iter"
	"slices"
)

// MaxFaults is how many faults a report describes. It counts the rest.
const MaxFaults = 100

// Report is what is wrong on one broker.
type Report struct {
	// Counts has the number of faults of each kind that occurs.
	Counts map[Kind]int `json:"counts"`
	// Faults are the worst of them.
	Faults []Fault `json:"faults"`
	// Scrub answers a [Question] that has one.
	Scrub *ScrubProgress `json:"scrub,omitempty"`
	// Quorum is nil unless the broker is on one.
	Quorum *Quorum `json:"quorum,omitempty"`
}

// Collect never holds much more than it reports, however many faults there are.
func Collect(faults iter.Seq[Fault]) Report {
	r := Report{Counts: map[Kind]int{}, Faults: []Fault{}}
	for f := range faults {
		r.Counts[f.Kind]++
		r.Faults = append(r.Faults, f)
		if len(r.Faults) == 2*MaxFaults {
			r.keepWorst()
		}
	}
	r.keepWorst()
	return r
}

func (r *Report) keepWorst() {
	slices.SortFunc(r.Faults, compare)
	r.Faults = r.Faults[:min(len(r.Faults), MaxFaults)]
}

// Unlisted returns how many faults are only counted.
func (r Report) Unlisted() int {
	total := 0
	for _, n := range r.Counts {
		total += n
	}
	return max(total-len(r.Faults), 0)
}
