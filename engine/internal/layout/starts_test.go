package layout

import (
	"maps"
	"testing"
)

func FuzzStartsCopy(f *testing.F) {
	f.Add(withChecksum([]byte("0\n1\norders 0 1500\n")), uint(15))
	f.Add([]byte("0\n1\norders 0 1500\n"), uint(0))
	f.Fuzz(func(t *testing.T, data []byte, position uint) {
		starts, sound := decodeStartsCopy(data)
		if !sound {
			return
		}
		encoded := withChecksum(starts.Encode())
		if again, sound := decodeStartsCopy(encoded); !sound || !maps.Equal(again, starts) {
			t.Fatalf("%v was read back as %v", starts, again)
		}
		encoded[position%uint(len(encoded))] ^= 1
		if _, sound := decodeStartsCopy(encoded); sound {
			t.Fatalf("%q passes for sound", encoded)
		}
	})
}
