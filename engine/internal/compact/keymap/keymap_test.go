package keymap

import (
	"fmt"
	"testing"
)

func TestAFullMapRefusesOnlyNewKeys(t *testing.T) {
	const base = 1 << 40
	m := New(base, 1<<50, 1000*slotSize, 0.9)
	key := func(i int64) []byte { return fmt.Append(nil, i) }
	var n int64
	for m.Put(key(n), base+n) {
		n++
	}
	if n != 900 || m.Latest(key(n)) != -1 {
		t.Fatalf("it took %d keys, want 900", n)
	}
	for i := range n {
		if m.Latest(key(i)) != base+i || !m.Put(key(i), base+n+i) || m.Latest(key(i)) != base+n+i {
			t.Fatalf("key %d is at %d", i, m.Latest(key(i)))
		}
	}
	if m.Put(key(0), base+1<<32) {
		t.Error("it took an offset that it cannot hold")
	}
}
