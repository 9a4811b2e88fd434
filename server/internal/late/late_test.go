package late

import (
	"testing"
	"time"
)

// step is a request on a connection, some milliseconds after the start.
type step struct {
	serial   uint64
	atMs     int64
	admitted bool
}

func TestOrder(t *testing.T) {
	insisting := []step{{2, 0, true}, {1, 0, false}, {1, 100, false}, {1, 200, false}, {1, 300, true}}
	for name, c := range map[string]struct {
		noPools bool
		steps   []step
	}{
		"a younger connection takes over": {steps: []step{{1, 0, true}, {2, 0, true}, {1, 0, false}, {2, 0, true}}},
		"in process":                      {steps: []step{{2, 0, true}, {0, 0, true}, {1, 0, false}}},
		"a burst proves nothing": {
			steps: []step{{2, 0, true}, {1, 0, false}, {1, 1, false}, {1, 2, false}, {1, 3, false}, {1, 4, false}},
		},
		"nor do stragglers": {steps: []step{{2, 0, true}, {1, 0, false}, {1, 9000, false}}},
		"nor several connections": {
			steps: []step{{5, 0, true}, {1, 0, false}, {2, 100, false}, {3, 200, false}, {4, 300, false}},
		},
		"nor insisting while the current one asks": {steps: append(insisting[:4:4], step{2, 250, true}, step{1, 300, false})},
		"a pool proves itself once":                {steps: append(insisting[:5:5], step{2, 300, true}, step{1, 300, true})},
		"unless there are none": {
			noPools: true, steps: append(insisting[:5:5], step{2, 300, true}, step{1, 300, false}),
		},
	} {
		order := Order[string]{NoPools: c.noPools}
		order.Admit("another sender", Conn{Serial: 9}, time.Time{})
		for i, s := range c.steps {
			if got := order.Admit("sender", Conn{Serial: s.serial}, time.UnixMilli(s.atMs)); got != s.admitted {
				t.Errorf("%s: step %d, %+v: admitted is %t", name, i, s, got)
			}
		}
	}
}

func TestRecentKeepsWhatIsInUseWithinItsBound(t *testing.T) {
	const steady, flood = -1, 5 * remembered
	var r Recent[int, bool]
	for key := range flood {
		if key%(remembered/2) == 0 {
			r.Put(steady, true)
		}
		r.Put(key, true)
		if !r.Get(steady) || !r.Get(max(key-remembered/2, 0)) {
			t.Fatalf("a recent key was forgotten after %d others", key)
		}
	}
	if held := len(r.young) + len(r.old); held > 2*remembered || r.Get(0) {
		t.Errorf("%d keys are held, and the first: %t", held, r.Get(0))
	}
}
