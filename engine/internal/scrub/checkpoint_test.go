package scrub

import (
	"testing"
	"time"
)

func FuzzDecodeProgress(f *testing.F) {
	f.Add([]byte("0\n2\nt 0 1700000000000 0 0 0\nu 3 0 1700000000000 70 100\n"))
	f.Add([]byte("0\n1\nt 0 9000000000000 9000000000000 -1 x\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		now := time.UnixMilli(1_800_000_000_000)
		for name, p := range decodeProgress(data, now) {
			if p.Scrubbed.After(now) || p.Began.After(now) {
				t.Errorf("%v would not be scrubbed until %+v has passed", name, p)
			}
		}
	})
}
