package producers

import (
	"cmp"
	"maps"
	"slices"
)

// anyID is State.forgottenBelow when there is no telling who has been forgotten.
// It leaves room for Kafka to subtract its note from the time.
const anyID = 1 << 62

// SkipTo notes that the log goes on at offset. Any producer may have written the
// batches before it that were not taken in, which retention or compaction has removed.
func (s *State) SkipTo(offset int64) {
	if offset > s.end {
		s.end, s.forgottenBelow = offset, anyID
	}
}

func (s *State) mayHaveForgotten(id int64) bool { return min(id, anyID-1) < s.forgottenBelow }

// Expire forgets the producers without an open transaction, and the verifications,
// that have been idle since the given time.
func (s *State) Expire(sinceMs int64) {
	before := len(s.producers)
	for id, p := range s.producers {
		if p.txnFirstOffset == none && p.seenMs <= sinceMs {
			s.census.remove(p.client)
			s.forget(id)
		}
	}
	if len(s.producers) < before/2 {
		s.fit()
	}
	maps.DeleteFunc(s.pending, func(_ int64, v verification) bool { return v.startedMs <= sinceMs })
}

// ForgetCopied forgets up to n of the producers that belong to no client, those whose last
// batches lie furthest back, and returns how many. One with an open transaction is never forgotten.
func (s *State) ForgetCopied(n int) int {
	type candidate struct{ id, lastOffset int64 }
	var idle []candidate
	for id, p := range s.producers {
		if p.txnFirstOffset == none && p.client == (Client{}) {
			idle = append(idle, candidate{id, p.last().LastOffset})
		}
	}
	slices.SortFunc(idle, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.lastOffset, b.lastOffset), cmp.Compare(a.id, b.id))
	})
	idle = idle[:min(n, len(idle))]
	for _, c := range idle {
		s.evicted.add(c.id, s.producers[c.id])
		s.forget(c.id)
	}
	s.fit()
	return len(idle)
}

// Disown takes every producer off its client's count, before the state is dropped or replaced.
func (s *State) Disown() {
	for _, p := range s.producers {
		s.census.remove(p.client)
		p.client = Client{}
	}
}

func (s *State) forget(id int64) {
	if s.producers[id].epoch != none {
		s.forgottenBelow = max(s.forgottenBelow, min(id, anyID-1)+1)
	}
	delete(s.producers, id)
}

// fit gives back the room of forgotten producers, which a map would keep.
func (s *State) fit() { s.producers = maps.Collect(maps.All(s.producers)) }
