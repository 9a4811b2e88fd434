//go:build integration && linux

package faults

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
)

// outlastTombstones keeps a replica down until the others have compacted away a tombstone and two abort markers
// that it never saw. Each has a partition to itself, so that one anomaly cannot hide another.
func outlastTombstones(s *script, victim *node) {
	s.createLedBy(victim, harness.Settings{
		"cleanup.policy": "compact", "delete.retention.ms": "100", "segment.ms": "100", "min.cleanable.dirty.ratio": "0",
	})
	deleted, aborted, fenced := s.partition(0), s.partition(1), s.partition(2)
	plain, aborter, zombie := s.newWriter("plain"), s.newTransactor("aborter"), s.newTransactor("zombie")
	for _, p := range s.ownPartitions() {
		plain.put(p, "kept")
	}
	plain.put(deleted, "deleted")
	aborter.begin(aborted)
	zombie.begin(fenced)

	if s.random.IntN(2) == 0 {
		victim.Stop()
	} else {
		victim.Kill()
	}
	plain.write(history.Write{Partition: deleted, Key: "deleted", Tombstone: true})
	aborter.end(kgo.TryAbort)
	aborter.begin(aborted) // a replica that misses the abort takes this transaction's marker for both
	aborter.end(kgo.TryCommit)
	_, _, err := s.newTransactor("zombie").client.ProducerID(s.t.Context()) // aborts, and no later marker follows
	harness.Check(s.t, err)

	// The first record of each partition stays, and the committed one with its marker.
	remaining := map[history.Partition]int{deleted: 1, aborted: 3, fenced: 1}
	ends := map[history.Partition]int64{}
	for p := range remaining {
		ends[p] = plain.put(p, "filler")
	}
	harness.Eventually(s.t, "the tombstone and the markers to be removed", func() error {
		for p := range remaining {
			plain.put(p, "filler") // only a dirty log is compacted again
		}
		return checkRecordCounts(s.others(victim), ends, remaining)
	})
	s.returnAsLeader(victim)
}

// checkRecordCounts is nil if, below the ends, no broker stores more records and markers than are to remain.
func checkRecordCounts(nodes []*node, ends map[history.Partition]int64, remaining map[history.Partition]int) error {
	for _, n := range nodes {
		for p, end := range ends {
			batches, err := n.batches(p)
			if err != nil {
				return err
			}
			count := 0
			for _, b := range batches {
				if b.LastOffset() < end {
					count += int(b.Count())
				}
			}
			if count > remaining[p] {
				return fmt.Errorf("broker %d has %d records below offset %d of %s", n.id, count, end, p)
			}
		}
	}
	return nil
}
