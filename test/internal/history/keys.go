package history

// key is what compaction keeps one record of.
type key struct {
	partition Partition
	name      string
}

func keyOf(w Write) key { return key{w.Partition, w.Key} }

// newestRecords returns each key's last record in the final logs.
func (c *checker) newestRecords() map[key]Record {
	newest := map[key]Record{}
	for p, log := range c.Logs {
		for _, r := range log.Records {
			newest[key{p, c.writes[r.Value].Key}] = r
		}
	}
	return newest
}

// newestTombstones returns the offset at which each key was last deleted, whether or not the tombstone is still there.
func (c *checker) newestTombstones() map[key]int64 {
	deleted := map[key]int64{}
	for _, w := range c.Writes {
		if w.Tombstone && c.promised(w) {
			deleted[keyOf(w)] = max(deleted[keyOf(w)], w.Offset)
		}
	}
	return deleted
}

// checkDeletions requires that a tombstone goes only after the values that it deleted.
func (c *checker) checkDeletions() {
	deleted := c.newestTombstones()
	for k, r := range c.newestRecords() {
		if at := deleted[k]; r.Offset < at && !c.writes[r.Value].Tombstone && !c.Logs[k.partition].withholds(at) {
			c.report(Resurrected, "%s has %q at %d, though its key was deleted at %d", k.partition, r.Value, r.Offset, at)
		}
	}
}
