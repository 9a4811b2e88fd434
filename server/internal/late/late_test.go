package late

import "testing"

func TestOrder(t *testing.T) {
	var order Order[string]
	older, younger := Conn{Serial: 1, Refusals: &Refusals{}}, Conn{Serial: 2, Refusals: &Refusals{}}
	order.Admit("another sender", Conn{Serial: 9})
	for _, conn := range []Conn{older, younger, {}, younger} {
		if !order.Admit("sender", conn) {
			t.Fatalf("connection %d was refused", conn.Serial)
		}
	}
	for refusals := 1; refusals <= 2*maxRefusals; refusals++ {
		if order.Admit("sender", older) {
			t.Fatalf("a superseded connection was heard at its request %d", refusals)
		}
		if got := older.Refusals.MustClose(); got != (refusals >= maxRefusals) {
			t.Errorf("after %d refusals, MustClose is %t", refusals, got)
		}
	}
	if younger.Refusals.MustClose() {
		t.Error("the youngest connection is to be closed")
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
