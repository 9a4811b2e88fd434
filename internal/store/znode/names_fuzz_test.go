package znode

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzParseID(f *testing.F) {
	f.Add(FormatID([16]byte{1, 255}))
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := ParseID(text); err == nil {
			if again, err := ParseID(FormatID(id)); err != nil || again != id {
				t.Fatalf("%x came back as %x, %v", id, again, err)
			}
		}
	})
}

func FuzzEscapedNames(f *testing.F) {
	f.Add("CN=a b/c*+%2")
	f.Fuzz(func(t *testing.T, name string) {
		UnescapeName(name) // anyone may name a node
		if escaped := EscapeName(name); strings.Contains(escaped, "/") || utf8.ValidString(name) && UnescapeName(escaped) != name {
			t.Fatalf("%q became %q, and then %q", name, escaped, UnescapeName(escaped))
		}
	})
}
