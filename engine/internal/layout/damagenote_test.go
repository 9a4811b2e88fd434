package layout

import (
	"slices"
	"testing"
)

func FuzzDecodeDamageNote(f *testing.F) {
	f.Add([]byte("0\n2\n6 500 8 9 160 240 bad+checksum\n6 500 10 12 320 500 a%0Ab\n"))
	f.Add([]byte("0\n2\n6 500 10 12 320 500 x\n6 500 8 9 160 240 y\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		note := decodeDamageNote(data)
		if again := decodeDamageNote(note.encode()); !slices.Equal(again, note) {
			t.Errorf("got %v back for %v", again, note)
		}
		var end int64
		for _, h := range note.HolesOf(6, 500) {
			if h.Position < end || h.End <= h.Position || h.End > 500 {
				t.Errorf("%v is out of order or outside its segment", h)
			}
			end = h.End
		}
	})
}
