package machine

import "github.com/twmb/franz-go/pkg/kerr"

// shortages holds the replicas of one broker that are offline only for want of space or descriptors. They have lost
// nothing, so even the last member of an ISR is taken back. That waits until the broker has asked to be probed,
// which the value says: one that can follow but not lead would otherwise be elected in a tight loop.
type shortages map[*partition]bool

func (s shortages) probe() {
	for p := range s {
		s[p] = true
	}
}

// answered takes in a replica's answer to a role, and reports whether its shortage is over.
// Failed says that it was offline before.
func (s *shortages) answered(p *partition, code int16, shortage, failed bool) (over bool) {
	probed, listed := (*s)[p]
	// A role that it has taken already is refused as stale.
	works := code == 0 || code == kerr.StaleControllerEpoch.Code
	switch {
	case shortage && (listed || !failed):
		if *s == nil {
			*s = shortages{}
		}
		(*s)[p] = false
	case !works || probed:
		delete(*s, p)
	}
	return works && probed
}
