package voter

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/millrace-broker/millrace/internal/quorum"
)

func TestOfClonesThatComeAtOnceOneIsHeard(t *testing.T) {
	for range 2000 {
		var present guests
		var heard atomic.Int32
		var clones sync.WaitGroup
		for life := range 4 {
			clones.Go(func() {
				if present.hear(&guest{}, quorum.Hello{Node: 3, Life: strconv.Itoa(life), Running: true}) {
					heard.Add(1)
				}
			})
		}
		if clones.Wait(); heard.Load() != 1 {
			t.Fatalf("%d were heard", heard.Load())
		}
	}
}

func TestOfClonesThatHaveNotSaidThatTheyRunOneIsAPeer(t *testing.T) {
	var present guests
	original, first, second := &guest{}, quorum.Hello{Node: 3, Life: "first"}, quorum.Hello{Node: 3, Life: "second"}
	if !present.hear(original, first) || !present.hear(&guest{}, second) || !present.admitPeer(first) || !present.admitPeer(first) {
		t.Fatal("the first was refused")
	}
	if present.admitPeer(second) {
		t.Error("both are peers")
	}
	if present.leave(original); !present.admitPeer(second) {
		t.Error("the second is refused after the first has gone")
	}
}
