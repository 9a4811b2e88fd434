package wire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func FuzzCatchUp(f *testing.F) {
	f.Add(int64(7), int64(1<<40), int64(86_400_000), true, []byte{1})
	f.Add(int64(-1), int64(0), int64(0), false, []byte(nil))
	f.Fuzz(func(t *testing.T, hold, purgedTo, ageMs int64, starts bool, garbage []byte) {
		sent := CatchUp{HoldID: hold, PurgedTo: purgedTo, Target: purgedTo + 1, AgeMs: ageMs, StartsSegment: starts, Incomplete: !starts}
		response := FetchResponse{Partitions: []FetchResult{{CatchUp: &sent}}}
		decoded := kmsg.FetchResponse{Version: firstFlexibleFetch}
		if err := decoded.ReadFrom(response.AppendTo(nil, decoded.Version, nil)); err != nil {
			t.Fatal(err)
		}
		tags := &decoded.Topics[0].Partitions[0].UnknownTags
		sound := hold > 0 && purgedTo >= 0 && ageMs >= 0
		if got, found := CatchUpIn(tags); found != sound || sound && got != sent {
			t.Errorf("sent %+v, got %+v, %v", sent, got, found)
		}
		tags.Set(catchUpTag, garbage)
		if got, found := CatchUpIn(tags); found && len(garbage) < catchUpSize {
			t.Errorf("%x is read as %+v", garbage, got)
		}
	})
}
