package machine

import (
	"testing"

	"github.com/millrace-broker/millrace/internal/wire"
)

func TestALogWhoseRecordsWereAllDeletedBeatsOneThatEndsBelowIt(t *testing.T) {
	emptied := report{broker: 1, end: 14, claims: true, detailed: true, LogReport: wire.LogReport{Committed: 14}}
	for end, want := range map[int64]int32{11: 1, 14: 2, 20: 2} {
		other := report{broker: 2, end: end, claims: true, detailed: true}
		other.Epochs = []wire.EpochStart{{Epoch: 3}}
		if got := longest([]report{other, emptied}).broker; got != want {
			t.Errorf("beside a log that ends at %d, broker %d leads, want %d", end, got, want)
		}
	}
}
