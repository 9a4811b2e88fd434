package history

import (
	"fmt"
	"maps"
	"slices"
)

func (c *checker) checkReplicas() {
	for p, log := range c.Logs {
		if err := log.Divergence(); err != nil {
			c.report(Diverged, "%s: %v", p, err)
		}
	}
}

// Divergence says where two replicas differ in more than how far each has got with retention or compaction.
func (l Log) Divergence() error {
	brokers := slices.Sorted(maps.Keys(l.Replicas))
	for i, a := range brokers {
		for _, b := range brokers[i+1:] {
			if err := l.compare(l.Replicas[a], l.Replicas[b]); err != nil {
				return fmt.Errorf("brokers %d and %d %w", a, b, err)
			}
		}
	}
	return nil
}

// compare walks back from the ends, which neither retention nor compaction touch.
func (l Log) compare(a, b []Batch) error {
	if endOf(a) != endOf(b) {
		return fmt.Errorf("end at %d and %d", endOf(a), endOf(b))
	}
	for len(a) > 0 && len(b) > 0 {
		x, y := a[len(a)-1], b[len(b)-1]
		if x != y && (!l.Compacted || x.LastOffset == y.LastOffset && x.LeaderEpoch != y.LeaderEpoch) {
			return fmt.Errorf("have the batches %+v and %+v", x, y)
		}
		if x.LastOffset >= y.LastOffset {
			a = a[:len(a)-1]
		}
		if y.LastOffset >= x.LastOffset {
			b = b[:len(b)-1]
		}
	}
	if len(a) != len(b) && !l.Trimmed && !l.Compacted {
		return fmt.Errorf("differ in having the offsets below %d", max(endOf(a), endOf(b)))
	}
	return nil
}

func endOf(batches []Batch) int64 {
	if len(batches) == 0 {
		return 0
	}
	return batches[len(batches)-1].LastOffset + 1
}
