package share

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
)

func TestMergingAgreesWithAModelOfSingleOffsets(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		start, model := random.Int64N(20), map[int64]Range{}
		var lists [2][]Range
		for range random.IntN(12) {
			r := Range{First: random.Int64N(50), State: coordrecord.DeliveryState(2 * random.IntN(3)), Deliveries: int16(random.IntN(3))}
			r.Last = r.First + random.Int64N(12)
			list := &lists[random.IntN(2)]
			*list = append(*list, r)
			for offset := r.First; offset <= r.Last; offset++ {
				model[offset] = further(model[offset], r)
				model[offset] = Range{First: offset, Last: offset, State: model[offset].State, Deliveries: model[offset].Deliveries}
			}
		}
		var want []Range
		for offset := start; offset < 70; offset++ {
			if r, found := model[offset]; found {
				want = AppendRange(want, r)
			}
		}
		if got := merge(ordered(lists[0]), ordered(lists[1]), start); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: %v from %d gave %v, want %v", seed, lists, start, got, want)
		}
	}
}

func TestWhatEachRequestDoesToAState(t *testing.T) {
	accepted := []Range{{First: 12, Last: 14, State: coordrecord.Acknowledged, Deliveries: 1}}
	released := []Range{{First: 12, Last: 14, Deliveries: 2}}
	write := func(stateEpoch, leaderEpoch int32, start int64, ranges []Range) Request {
		return Request{Action: Write, StateEpoch: stateEpoch, LeaderEpoch: leaderEpoch, Start: start, Ranges: ranges}
	}
	cut := func(leaderEpoch, lastEpoch int32, end int64) Request {
		return Request{Action: Read, StateEpoch: 2, LeaderEpoch: leaderEpoch, Cut: &Cut{LeaderEpoch: lastEpoch, End: end}}
	}
	at := func(start int64, leaderEpoch, stateEpoch, complete int32) Summary {
		return Summary{StartOffset: start, LeaderEpoch: leaderEpoch, StateEpoch: stateEpoch, DeliveryComplete: complete}
	}
	var s *state
	for _, step := range []struct {
		what    string
		req     Request
		want    Summary
		refusal error
	}{
		{what: "a read of nothing", req: Request{Action: Read}, refusal: kerr.InvalidRequest},
		{what: "the first initialization", req: Request{Action: Initialize, StateEpoch: 2, Start: -1}, want: at(-1, -1, 2, -1)},
		{what: "a read", req: Request{Action: Read, LeaderEpoch: 5}, want: at(-1, 5, 2, -1)},
		{what: "a write", req: write(2, 5, 10, accepted), want: at(10, 5, 2, 3)},
		{what: "a late write", req: write(2, 5, 7, released), want: at(10, 5, 2, 3)},
		{what: "a senseless range", req: write(2, 5, 10, []Range{{First: 2, Last: 1}}), refusal: kerr.InvalidRequest},
		{what: "a repeated initialization", req: Request{Action: Initialize, StateEpoch: 2, Start: -1}, want: at(10, 5, 2, 3)},
		{what: "a repeated initialization with a start", req: Request{Action: Initialize, StateEpoch: 2}, want: at(10, 5, 2, 3)},
		{what: "a new leader whose log ends sooner", req: cut(6, 5, 13), want: at(10, 6, 2, 1)},
		{what: "its write", req: write(2, 6, 10, accepted), want: at(10, 6, 2, 3)},
		{what: "a repeat of its read", req: cut(6, 5, 13), refusal: kerr.FencedStateEpoch},
		{what: "a log that ends before the start", req: cut(7, 6, 8), want: at(8, 7, 2, 0)},
		{what: "an earlier leader's read", req: Request{Action: Read, LeaderEpoch: 4}, refusal: kerr.FencedLeaderEpoch},
		{what: "an earlier leader's write", req: write(2, 4, 20, nil), refusal: kerr.FencedLeaderEpoch},
		{what: "a late reset", req: Request{Action: Initialize, StateEpoch: 1}, refusal: kerr.FencedStateEpoch},
		{what: "a reset", req: Request{Action: Initialize, StateEpoch: 3, Start: 1}, want: at(1, -1, 3, 0)},
		{what: "a write from before it", req: write(2, 7, 20, nil), refusal: kerr.FencedStateEpoch},
		{what: "members after a deletion that timed out", req: Request{Action: Initialize, StateEpoch: 5, Start: -1}, want: at(1, -1, 5, 0)},
		{what: "that deletion", req: Request{Action: Delete, StateEpoch: 4}, refusal: kerr.FencedStateEpoch},
		{what: "a deletion", req: Request{Action: Delete, StateEpoch: 6}, want: at(-1, -1, 0, -1)},
		{what: "a new group of that name", req: Request{Action: Initialize, StateEpoch: 2, Start: -1}, want: at(-1, -1, 2, -1)},
		{what: "the old group's write", req: write(2, 5, 20, nil), refusal: kerr.FencedStateEpoch},
	} {
		c, err := s.decide(step.req, 0)
		if !errors.Is(err, step.refusal) || err == nil && c.next.summary() != step.want {
			t.Fatalf("%s gave %+v and %v, want %+v and %v", step.what, c.next.summary(), err, step.want, step.refusal)
		}
		if err == nil {
			s = c.next
		}
	}
}

func TestRequestsAndResultsSurviveTheWire(t *testing.T) {
	key := Key{Group: "g", Partition: kafka.PartitionID{Topic: kafka.TopicID{1}, Index: 3}}
	ranges := []Range{{First: 4, Last: 5, State: coordrecord.Archived, Deliveries: 2}}
	for _, c := range []struct {
		Request
		Result
	}{
		{Request{Action: Initialize, StateEpoch: 2, Start: 7}, Result{}},
		{Request{Action: Read, LeaderEpoch: 6}, Result{Summary{StartOffset: 3, StateEpoch: 2}, ranges}},
		{Request{Action: Write, StateEpoch: 2, LeaderEpoch: 6, Start: 3, Ranges: ranges}, failure(kerr.FencedStateEpoch)},
		{Request{Action: Read, StateEpoch: 2, LeaderEpoch: 6, Cut: &Cut{LeaderEpoch: Unset, End: 9}}, failure(kerr.FencedStateEpoch)},
		{Request{Action: Delete, StateEpoch: 4}, Result{}},
		{Request{Action: Summarize}, Result{Summary: Summary{StartOffset: 3, LeaderEpoch: 6, StateEpoch: 2, DeliveryComplete: 1}}},
	} {
		c.Key = key
		requests, name := []Request{c.Request}, kmsg.Key(c.Action).Name()
		message := encodeRequests(requests)
		if got := decodeRequests(message); !reflect.DeepEqual(got, requests) {
			t.Errorf("%s request: got %+v", name, got)
		}
		if got := decodeResults(encodeResults(message, requests, []Result{c.Result}))[key.Partition]; !reflect.DeepEqual(got, c.Result) {
			t.Errorf("%s result: got %+v", name, got)
		}
	}
}

func FuzzConditions(f *testing.F) {
	f.Add(make([]byte, 16))
	f.Fuzz(func(t *testing.T, field []byte) {
		var tags kmsg.Tags
		tags.Set(conditionsTag, field)
		req := withConditions(Request{Action: Read}, &tags)
		if again := withConditions(Request{Action: Read}, new(conditionsOf(req))); !reflect.DeepEqual(again, req) {
			t.Errorf("%+v came back as %+v", req, again)
		}
		if c, err := (&state{Start: 5}).decide(req, 0); err == nil && (c.next.Start < 0 || c.next.Start > 5) {
			t.Errorf("%+v moved the start to %d", req, c.next.Start)
		}
	})
}
