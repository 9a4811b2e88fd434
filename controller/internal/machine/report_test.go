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

func TestWhichLogsContinueOneWhoseRecordsWereAllDeleted(t *testing.T) {
	type epochs = []wire.EpochStart
	for name, c := range map[string]struct {
		emptied, other epochs
		committed      int64
		want           bool
	}{
		"the same epoch":              {epochs{{Epoch: 6, Offset: 15}}, epochs{{Epoch: 6, Offset: 12}}, 12, true},
		"an epoch that begins there":  {epochs{{Epoch: 6, Offset: 15}}, epochs{{Epoch: 5}, {Epoch: 6, Offset: 15}}, 12, true},
		"a later one from there":      {epochs{{Epoch: 6, Offset: 15}}, epochs{{Epoch: 6}, {Epoch: 7, Offset: 15}}, 12, true},
		"a deposed leader":            {epochs{{Epoch: 6, Offset: 15}}, epochs{{Epoch: 5, Offset: 11}}, 12, false},
		"a later leader that lacked":  {epochs{{Epoch: 6, Offset: 15}}, epochs{{Epoch: 5}, {Epoch: 7, Offset: 13}}, 12, false},
		"no epoch, and not committed": {nil, epochs{{Epoch: 5, Offset: 11}}, 12, false},
		"no epoch, but committed":     {nil, epochs{{Epoch: 5, Offset: 11}}, 15, true},
	} {
		emptied := report{broker: 1, end: 15, claims: true, detailed: true}
		emptied.LogReport = wire.LogReport{Committed: 15, Epochs: c.emptied}
		other := report{broker: 2, end: 19, detailed: true}
		other.LogReport = wire.LogReport{Committed: c.committed, Epochs: c.other}
		if got := longest([]report{other, emptied}).broker == other.broker; got != c.want {
			t.Errorf("%s: the longer log leads: %t, want %t", name, got, c.want)
		}
	}
}
