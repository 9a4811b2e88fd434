package layout

import (
	"maps"
	"testing"
)

func FuzzStartsCopy(f *testing.F) {
	f.Add(encodeStartsCopy([]byte("0\n1\norders 0 1500\n"), 1e18), uint(15))
	f.Add([]byte("0\n1\norders 0 1500\n"), uint(0))
	f.Fuzz(func(t *testing.T, data []byte, position uint) {
		c, sound := decodeStartsCopy(data)
		if !sound {
			return
		}
		encoded := encodeStartsCopy(c.starts.Encode(), c.modifiedNs)
		if again, sound := decodeStartsCopy(encoded); !sound || !maps.Equal(again.starts, c.starts) || again.modifiedNs != c.modifiedNs {
			t.Fatalf("%v was read back as %v", c, again)
		}
		encoded[position%uint(len(encoded))] ^= 1
		if _, sound := decodeStartsCopy(encoded); sound {
			t.Fatalf("%q passes for sound", encoded)
		}
	})
}
