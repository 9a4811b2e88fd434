package epochs

import (
	"slices"
	"testing"
)

func TestChanges(t *testing.T) {
	h := History{}
	for i, c := range []struct {
		change func() bool
		want   string
	}{
		{func() bool { return h.Assign(1, 0) }, "0\n1\n1 0\n"},
		{func() bool { return !h.Assign(1, 5) && !h.Assign(None, 5) }, "0\n1\n1 0\n"},
		{func() bool { return h.Assign(2, 10) && h.Assign(3, 10) }, "0\n2\n1 0\n3 10\n"},
		{func() bool { return h.Assign(5, 20) && h.Assign(3, 20) }, "0\n2\n1 0\n3 10\n"},
		{func() bool { return h.Assign(6, 30) && h.TrimStart(12) && !h.TrimStart(12) }, "0\n2\n3 12\n6 30\n"},
		{func() bool { return !h.TrimEnd(31) && h.TrimEnd(30) }, "0\n1\n3 12\n"},
	} {
		if reported := c.change(); !reported || string(h.Encode()) != c.want {
			t.Fatalf("step %d gave %q (changes reported rightly: %v), want %q", i, h.Encode(), reported, c.want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("0\n2\n1 0\n3 10\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if h, err := Decode(data); err == nil {
			if again, err := Decode(h.Encode()); err != nil || !slices.Equal(again, h) {
				t.Fatalf("%v came back as %v, %v", h, again, err)
			}
		}
	})
}
