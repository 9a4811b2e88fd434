package metadata

import (
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

func TestOnlyARebuildOfEveryBrokerWaivesTheComparison(t *testing.T) {
	snap := storedTopic(t)
	held, err := snap.decode(t.Context())
	check(t, err)
	s, err := snap.draft(t.Context())
	check(t, err)
	_, err = znode.AskForLogEnds(t.Context(), s, held.topics)
	check(t, err)
	for _, c := range []struct{ compared, awaited []int32 }{{[]int32{1, 2}, []int32{1, 2, 3}}, {[]int32{1, 2, 3}, nil}} {
		check(t, waiveComparison(t.Context(), s, c.compared))
		_, awaited, err := znode.ReadLogEnds(t.Context(), s)
		check(t, err)
		if !slices.Equal(awaited, c.awaited) {
			t.Errorf("after a rebuild of %v, brokers wait for %v", c.compared, awaited)
		}
	}
}
