package engine

import (
	"math"
	"testing"
	"time"
)

func TestWriteBackYieldsOnlyToAShortBurst(t *testing.T) {
	const mib, steady, held, all = 1 << 20, 10 << 20, 0, math.MaxInt64
	type phase struct {
		mibPerSecond int64
		lasts        time.Duration
		// settles is how long the phase may take to reach its quota.
		settles time.Duration
		quota   int64
	}
	for name, phases := range map[string][]phase{
		"a trickle":                 {{10, time.Minute, 100 * time.Millisecond, steady}},
		"a load that stalls":        {{350, 5 * time.Second, time.Second, steady}, {0, 200 * time.Millisecond, 0, steady}, {700, 200 * time.Millisecond, 0, steady}},
		"a burst, and its end":      {{1000, time.Second, 0, held}, {0, 5 * time.Second, 2 * time.Second, steady}},
		"a burst that goes on":      {{1000, time.Second, 0, held}, {1000, time.Minute, 50 * time.Millisecond, all}},
		"a load just above the bar": {{410, time.Minute, 3 * time.Second, all}},
		"a burst after a long load": {{1000, time.Minute, 2 * time.Second, all}, {0, 3 * time.Second, 2750 * time.Millisecond, steady}, {1000, time.Second, 200 * time.Millisecond, held}},
	} {
		gauge := burstGauge{ahead: headStartBytes}
		for i, p := range phases {
			for at := time.Duration(0); at < p.lasts; at += writeBackTick {
				got := gauge.quota(p.mibPerSecond*mib/int64(time.Second/writeBackTick), writeBackTick)
				if at >= p.settles && got != p.quota {
					t.Fatalf("%s: %v into phase %d the quota is %d, want %d", name, at, i, got, p.quota)
				}
			}
		}
	}
}
