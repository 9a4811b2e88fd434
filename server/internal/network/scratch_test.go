package network

import (
	"runtime"
	"testing"
)

func TestAValueLastsOnlyWhileItIsInUse(t *testing.T) {
	var slot Scratch[[]byte]
	inUse := slot.Get()
	*inUse = make([]byte, 100)
	if runtime.GC(); slot.Get() != inUse {
		t.Error("a value in use was lost")
	}
	if runtime.GC(); *slot.Get() != nil {
		t.Error("an unused value was kept")
	}
}
