package share

import (
	"testing"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/segment/batch"
)

func TestReplayingWhatEitherBrokerHasWritten(t *testing.T) {
	s, key := &shard{entries: map[Key]*entry{}}, Key{Group: "g"}
	finished := func(state coordrecord.DeliveryState, first, last int64) Range {
		return Range{First: first, Last: last, State: state, Deliveries: 1}
	}
	update := func(start int64, ranges ...Range) change {
		return change{update: &coordrecord.ShareUpdate{Start: start, Ranges: ranges}}
	}
	none := failure(nil).Summary
	for offset, step := range []struct {
		what string
		change
		want Summary
	}{
		{"an update whose snapshot was trimmed", update(3), none},
		{"Kafka's initialization", change{next: &state{StateEpoch: 2, Start: 5}}, Summary{StartOffset: 5, LeaderEpoch: Unset, StateEpoch: 2}},
		{
			"ranges out of order, one on its way to a dead-letter topic",
			update(Unset, finished(coordrecord.Archiving, 9, 9), finished(coordrecord.Acknowledged, 6, 7)),
			Summary{StartOffset: 5, StateEpoch: 2, DeliveryComplete: 3},
		},
		{"a start inside a range", update(7), Summary{StartOffset: 7, StateEpoch: 2, DeliveryComplete: 2}},
		{"our snapshot in epoch 0", change{next: (&state{StateEpoch: 2, Start: 8}).snapshotted()}, Summary{StartOffset: 8, StateEpoch: 2}},
		{"a tombstone", change{}, none},
	} {
		record, err := step.record(key)
		if err == nil {
			err = s.replay(batch.Record{Offset: int64(offset), Key: record.Key, Value: record.Value})
		}
		got := none
		if e := s.entries[key]; e != nil {
			got = e.state.summary()
		}
		if err != nil || got != step.want {
			t.Errorf("after %s: %+v and %v, want %+v", step.what, got, err, step.want)
		}
	}
}
