package engine

import (
	"errors"
	"fmt"
	"slices"
)

// model is what one log should hold.
type model struct {
	topicID TopicID
	batches []modelBatch // Since the last reset, whether or not retention has taken them.
	start   int64
	end     int64
	// promised is the offset below which everything must survive a power cut.
	promised int64
	// compactedTo is the offset below which superseded records may be missing.
	compactedTo int64
	// relied is the high watermark that compaction last went by.
	relied int64
	// doomed marks a log that was caught while being destroyed.
	doomed bool
}

type modelBatch struct {
	first, last   int64
	records       []record
	producer      int64 // Or -1.
	lastSequence  int32
	transactional bool
	isMarker      bool
	commit        bool
}

func (m model) upTo(end int64) model {
	n := len(m.batches)
	for n > 0 && m.batches[n-1].last >= end {
		n--
		end = min(end, m.batches[n].first)
	}
	m.batches, m.end = slices.Clip(m.batches[:n]), end
	m.start, m.promised = min(m.start, end), min(m.promised, end)
	return m
}

func (m model) nextSequence(producer int64) int32 {
	for _, b := range slices.Backward(m.batches) {
		if b.producer == producer && !b.isMarker {
			return b.lastSequence + 1
		}
	}
	return 0
}

// view returns every record from start on, those that a read_committed consumer gets, and the last stable offset.
func (m model) view() (all, committed []record, lastStable int64) {
	lastStable = m.end
	aborted := map[int64]bool{} // By producer, for the transaction that is being walked backwards.
	var decided []record
	for _, b := range slices.Backward(m.batches) {
		wasAborted, ended := aborted[b.producer]
		if b.isMarker {
			aborted[b.producer] = !b.commit
		} else if b.transactional && !ended {
			lastStable = max(b.first, m.start)
		}
		for _, r := range slices.Backward(b.records) {
			if r.offset >= m.start {
				if all = append(all, r); !wasAborted {
					decided = append(decided, r)
				}
			}
		}
	}
	slices.Reverse(all)
	slices.Reverse(decided)
	return all, slices.DeleteFunc(decided, func(r record) bool { return r.offset >= lastStable }), lastStable
}

// compare checks a log that may have lost what was not promised.
func (m model) compare(l *Log, maxBytes int) error {
	bounds := l.Bounds()
	switch {
	case bounds.Start > bounds.LastStable || bounds.LastStable > bounds.HighWatermark || bounds.HighWatermark != bounds.End:
		return fmt.Errorf("bounds are out of order: %+v", bounds)
	case bounds.End < m.promised || bounds.End > m.end || bounds.Start > m.start:
		return fmt.Errorf("bounds are %+v, want a start up to %d and an end in [%d, %d]", bounds, m.start, m.promised, m.end)
	case bounds.Start == bounds.End:
		return nil
	case l.TopicID() != m.topicID:
		return fmt.Errorf("records are kept under topic id %x, want %x", l.TopicID(), m.topicID)
	}
	m = m.upTo(bounds.End)
	m.start = bounds.Start
	all, committed, lastStable := m.view()
	gotAll, err := consume(l, ReadToEnd, maxBytes)
	if err != nil {
		return err
	}
	if m.doomed && m.end < m.relied {
		return m.compareRecords(gotAll, all, nil) // What superseded the compacted records may be gone too.
	}
	if bounds.LastStable != lastStable {
		return fmt.Errorf("last stable offset is %d, want %d", bounds.LastStable, lastStable)
	}
	gotCommitted, err := consume(l, ReadCommitted, maxBytes)
	if err != nil {
		return err
	}
	return errors.Join(m.compareRecords(gotAll, all, committed), m.compareRecords(gotCommitted, committed, committed),
		m.compareLatest(gotCommitted, committed), compareLookUps(l, gotAll), m.compareProducers(l))
}

// compareRecords allows only for what compaction may remove.
func (m model) compareRecords(got, want, committed []record) error {
	for _, r := range want {
		if len(got) > 0 && got[0] == r {
			got = got[1:]
			continue
		}
		superseded := slices.ContainsFunc(committed, func(later record) bool { return later.key == r.key && later.offset > r.offset })
		if r.offset >= m.compactedTo || !superseded && !r.tombstone && slices.Contains(committed, r) {
			return fmt.Errorf("record %v is missing (compacted below %d)", r, m.compactedTo)
		}
	}
	if len(got) > 0 {
		return fmt.Errorf("record %v should not be there", got[0])
	}
	return nil
}

// compareLatest catches a value that outlives its tombstone.
func (model) compareLatest(got, want []record) error {
	latest := func(records []record) map[string]string {
		values := map[string]string{}
		for _, r := range records {
			if delete(values, r.key); !r.tombstone {
				values[r.key] = r.value
			}
		}
		return values
	}
	if g, w := fmt.Sprint(latest(got)), fmt.Sprint(latest(want)); g != w {
		return fmt.Errorf("latest values are %s, want %s", g, w)
	}
	return nil
}

func compareLookUps(l *Log, records []record) error {
	for i, r := range records {
		if epoch := l.Replica().EpochAt(r.offset); epoch != r.epoch {
			return fmt.Errorf("leader epoch at %d is %d, want %d", r.offset, epoch, r.epoch)
		}
		if i%7 != len(records)%7 {
			continue
		}
		want := records[slices.IndexFunc(records, func(other record) bool { return other.timestampMs >= r.timestampMs })]
		// A marker has a timestamp too, and may come first.
		got, ok, err := l.OffsetForTime(r.timestampMs)
		isRecord := slices.ContainsFunc(records, func(other record) bool { return other.offset == got.Offset })
		if err != nil {
			return err
		}
		if !ok || got.Offset > want.offset || got.TimestampMs < r.timestampMs || isRecord && got.Offset != want.offset {
			return fmt.Errorf("time %d leads to %+v, %v; want offset %d", r.timestampMs, got, ok, want.offset)
		}
	}
	return nil
}

func (m model) compareProducers(l *Log) error {
	got := map[int64]int32{}
	for _, p := range l.Replica().Producers() {
		got[p.ID] = p.LastSequence + 1
	}
	for id := range int64(modelProducers) {
		if want := m.nextSequence(id); got[id] != want {
			return fmt.Errorf("producer %d is due sequence %d, want %d", id, got[id], want)
		}
	}
	return nil
}
