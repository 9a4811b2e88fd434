package offsets

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

func TestAges(t *testing.T) {
	for text, age := range map[string]time.Duration{"15m": 15 * time.Minute, "-2H": 2 * time.Hour, "1h30m": 90 * time.Minute, "7d": 7 * 24 * time.Hour} {
		var p Place
		before := time.Now().Add(-age).UnixMilli()
		err := p.Set(text)
		if after := time.Now().Add(-age).UnixMilli(); err != nil || p.kind != atTime || p.number < before || p.number > after {
			t.Errorf("%s is read as %+v, %v", text, p, err)
		}
	}
}

func TestLeaderlessPartitionsAreNotAskedAbout(t *testing.T) {
	var query Query
	for index := range int32(5) {
		query.Partitions = append(query.Partitions, kadm.PartitionDetail{Topic: "a", Partition: index, Leader: -1})
	}
	const want = "partition a-0 has no leader\npartition a-1 has no leader\npartition a-2 has no leader\nand 2 more"
	if ranges, err := query.Ranges(t.Context(), nil); len(ranges) > 0 || err == nil || err.Error() != want {
		t.Errorf("got %v, %v", ranges, err)
	}
}

func FuzzPlace(f *testing.F) {
	for _, text := range []string{"", "-", "END", "12", "-9223372036854775808", "+5", "0001-01-01", "2025-03-01t12:00:00z", "65535d", "--1s"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// To a broker, a negative time means one of the ends.
		if p := new(Place); p.Set(text) == nil && p.number < 0 {
			t.Errorf("%q is read as %+v", text, p)
		}
	})
}
