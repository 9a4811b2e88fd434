package history

import (
	"cmp"
	"fmt"
	"slices"
)

// Check returns the anomalies of a history. Nothing excuses one.
func Check(h *History) []Anomaly {
	c := &checker{History: h, writes: map[Value]Write{}, final: map[Value]bool{}, seen: map[Value]bool{}}
	c.checkSightings()
	c.checkOrder()
	c.checkCommits()
	c.checkOwners()
	c.checkReturns()
	if h.Stall != nil {
		c.report(NoRecovery, "%v", h.Stall)
	} else {
		c.checkSurvival()
		c.checkDeletions()
		c.checkStability()
		c.checkConsumers()
		c.checkDeliveries()
		c.checkReplicas()
	}
	c.checkTransactions()
	slices.SortFunc(c.found, func(a, b Anomaly) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(c.found)
}

type checker struct {
	*History
	writes map[Value]Write
	final  map[Value]bool // in a log at the end
	seen   map[Value]bool // by a consumer, at any time
	found  []Anomaly
}

func (c *checker) report(kind Kind, format string, args ...any) {
	c.found = append(c.found, Anomaly{Kind: kind, Detail: fmt.Sprintf(format, args...)})
}

// checkSightings requires acknowledgements, reads and final logs to agree on which value is where.
func (c *checker) checkSightings() {
	values, offsets := map[Place]Value{}, map[Value]int64{}
	sight := func(p Partition, r Record) {
		if w, sent := c.writes[r.Value]; !sent || w.Partition != p {
			c.report(Phantom, "%s has %q at %d", p, r.Value, r.Offset)
			return
		}
		if other, taken := values[Place{p, r.Offset}]; taken && other != r.Value {
			c.report(Conflict, "%s has had %q and %q at %d", p, other, r.Value, r.Offset)
		}
		if other, placed := offsets[r.Value]; placed && other != r.Offset {
			first, second := min(other, r.Offset), max(other, r.Offset)
			c.report(Duplicated, "%s has had %q at %d and %d", p, r.Value, first, second)
		}
		values[Place{p, r.Offset}], offsets[r.Value] = r.Value, r.Offset
	}
	for _, w := range c.Writes {
		if c.writes[w.Value] = w; w.Acknowledged {
			sight(w.Partition, Record{w.Offset, w.Value})
		}
	}
	for _, r := range c.Reads {
		c.seen[r.Value] = true
		sight(r.Partition, r.Record)
	}
	for p, log := range c.Logs {
		for _, r := range log.Records {
			c.seen[r.Value], c.final[r.Value] = true, true
			sight(p, r)
		}
	}
}

// checkOrder requires each writer's acknowledged records to lie in the order sent.
func (c *checker) checkOrder() {
	type stream struct {
		writer    string
		partition Partition
	}
	last := map[stream]Write{}
	sent := func(a, b Write) int { return cmp.Compare(a.Value.Number, b.Value.Number) }
	for _, w := range slices.SortedFunc(slices.Values(c.Writes), sent) {
		if !w.Acknowledged {
			continue
		}
		s := stream{w.Value.Writer, w.Partition}
		if earlier, ok := last[s]; ok && earlier.Offset > w.Offset {
			c.report(Reordered, "%s took %q at %d, and then %q at %d", w.Partition, earlier.Value, earlier.Offset, w.Value, w.Offset)
		}
		last[s] = w
	}
}

// promised reports whether the writer was told that the record is there to stay.
func (c *checker) promised(w Write) bool {
	return w.Acknowledged && (w.Transaction == TransactionID{} || c.Transactions[w.Transaction] == Committed)
}

// checkSurvival requires whatever was acknowledged or read to be there at the end, unless the topic's settings removed it.
func (c *checker) checkSurvival() {
	newest, deleted := c.newestRecords(), c.newestTombstones()
	require := func(w Write, offset int64) {
		log, k := c.Logs[w.Partition], keyOf(w)
		trimmed := log.Trimmed && offset < log.Start
		compacted := log.Compacted && (w.Tombstone || max(newest[k].Offset, deleted[k]) > offset)
		if !c.final[w.Value] && !trimmed && !compacted && !log.withholds(offset) {
			c.report(Lost, "%s had %q at %d", w.Partition, w.Value, offset)
		}
	}
	for _, w := range c.Writes {
		if c.promised(w) {
			require(w, w.Offset)
		}
	}
	for _, r := range c.Reads {
		if w, sent := c.writes[r.Value]; sent {
			require(w, r.Offset)
		}
	}
}

// checkConsumers requires that no consumer went back, or passed over a record that is still there.
func (c *checker) checkConsumers() {
	for _, r := range c.Reads {
		if r.Offset <= r.Previous {
			c.report(Reordered, "a consumer of %s got %d after %d", r.Partition, r.Offset, r.Previous)
			continue
		}
		records := c.Logs[r.Partition].Records
		next, _ := slices.BinarySearchFunc(records, r.Previous+1, func(r Record, offset int64) int { return cmp.Compare(r.Offset, offset) })
		if next < len(records) && records[next].Offset < r.Offset {
			c.report(Skipped, "a consumer of %s went from %d to %d, past %d", r.Partition, r.Previous, r.Offset, records[next].Offset)
		}
	}
}

func (c *checker) checkTransactions() {
	shown := map[TransactionID]Value{}
	for _, w := range c.Writes {
		if w.Transaction == (TransactionID{}) || !c.seen[w.Value] {
			continue
		}
		shown[w.Transaction] = w.Value
		if c.Transactions[w.Transaction] == Aborted {
			c.report(AbortedRead, "%q in %s", w.Value, w.Partition)
		}
	}
	for _, w := range c.Writes {
		if other, visible := shown[w.Transaction]; visible && c.Stall == nil && !c.final[w.Value] {
			c.report(PartialRead, "%q was read, but not %q in %s", other, w.Value, w.Partition)
		}
	}
}

// checkStability requires that no transaction stays open in a partition once its writer has ended it.
func (c *checker) checkStability() {
	for p, log := range c.Logs {
		if log.Stable < log.End {
			c.report(Stuck, "%s is stable up to %d, and ends at %d", p, log.Stable, log.End)
		}
	}
}

// withholds reports whether an open transaction hid offset from the last reader, who thus cannot say what is there.
func (l Log) withholds(offset int64) bool { return l.Stable <= offset && offset < l.End }
