package reconcile

import (
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

func TestAnImportedStateIsCorrectedByTheLogs(t *testing.T) {
	log := func(broker, epoch int32, offset int64) znode.LogEnd {
		return znode.LogEnd{Broker: broker, LeaderEpoch: epoch, DataEpoch: epoch, Offset: offset}
	}
	withGap := log(1, 5, 10)
	withGap.Incomplete = true
	for name, c := range map[string]struct {
		ends  []znode.LogEnd
		isr   []int32
		epoch int32
	}{
		"the export is current":          {[]znode.LogEnd{log(1, 5, 10), log(2, 5, 10), log(3, 4, 3)}, []int32{1, 2}, 5},
		"a member has fallen behind":     {[]znode.LogEnd{log(1, 5, 10), log(2, 5, 20)}, []int32{2}, 6},
		"a later epoch beats length":     {[]znode.LogEnd{log(1, 5, 30), log(2, 5, 10), log(3, 8, 20)}, []int32{3}, 9},
		"a member has no log":            {[]znode.LogEnd{log(2, 5, 10)}, []int32{2}, 6},
		"a member has lost records":      {[]znode.LogEnd{withGap, log(2, 5, 10)}, []int32{2}, 6},
		"only an outsider has a log":     {[]znode.LogEnd{log(3, 4, 3)}, []int32{1, 2}, 5},
		"only the epoch has fallen back": {[]znode.LogEnd{log(1, 7, 10), log(2, 7, 10)}, []int32{1}, 8},
	} {
		state, _ := corrected(znode.State{Leader: 1, ISR: []int32{1, 2}, LeaderEpoch: 5}, c.ends)
		if state.Leader != c.isr[0] || !slices.Equal(state.ISR, c.isr) || state.LeaderEpoch != c.epoch {
			t.Errorf("%s: got %+v", name, state)
		}
		if again, changed := corrected(state, c.ends); changed {
			t.Errorf("%s: a second broker made it %+v", name, again)
		}
	}
}
