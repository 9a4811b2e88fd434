package fetch

import (
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"
)

const (
	maxOpenFiles   = 16
	manyPartitions = 40
)

// newCrowdedFixture has a record in more partitions than it may keep files open.
func newCrowdedFixture(t *testing.T) (f *fixture, indexes []int32) {
	t.Helper()
	f = newFixture(t, "millrace.log.max.open.files=16")
	for index := range int32(manyPartitions) {
		if index >= 2 {
			f.partitions = append(f.partitions, f.Lead(kafka.Partition{Topic: "t", Index: index}, 0))
		}
		f.Append(f.partitions[index], "x")
		indexes = append(indexes, index)
	}
	return f, indexes
}

// hold fetches like a peer that does not read its reply, and returns the partitions that have records.
func (f *fixture) hold(indexes []int32) (served []int32) {
	f.t.Helper()
	r, req := f.newReader(), request(0, noSessionEpoch, indexes...)
	_, cursors, err := r.Fetch(f.t.Context(), req, Terms{})
	want(f.t, "error", err, nil)
	f.t.Cleanup(r.Finish)
	for _, c := range cursors {
		if c.Range.Len() > 0 {
			served = append(served, c.Index)
		}
	}
	return served
}

func TestUnreadRepliesHoldNoMoreFilesThanTheLimit(t *testing.T) {
	f, indexes := newCrowdedFixture(t)
	held := 0
	for consumer := range manyPartitions {
		served := f.hold(indexes[held:])
		held += len(served)
		if held > maxOpenFiles {
			t.Fatalf("%d consumers hold %d files, want at most %d", consumer+1, held, maxOpenFiles)
		}
		if consumer < maxOpenFiles/2 && len(served) == 0 {
			t.Fatalf("%d consumers leave nothing for the next", consumer)
		}
	}
}

func TestEveryPartitionOfAWideFetchGetsItsTurn(t *testing.T) {
	for name, firstEpoch := range map[string]int32{"with a session": newSessionEpoch, "without": noSessionEpoch} {
		t.Run(name, func(t *testing.T) {
			f, indexes := newCrowdedFixture(t)
			r, req := f.newReader(), request(0, firstEpoch, indexes...)
			served := map[int32]bool{}
			// The offsets never move, so every partition always has records.
			for epoch := int32(1); len(served) < manyPartitions; epoch++ {
				req.MinBytes, req.MaxWaitMs = 1<<20, 2000
				id, answered := f.fetch(r, req)
				want(t, "wait", r.Waited(), 0)
				before := len(served)
				for index, hasRecords := range answered {
					if hasRecords {
						served[index] = true
					}
				}
				if added := len(served) - before; added == 0 || added > maxOpenFiles {
					t.Fatalf("fetch %d serves %d more partitions, want 1 to %d", epoch, added, maxOpenFiles)
				}
				if id != 0 {
					req = request(id, epoch)
				}
			}
		})
	}
}
