package znode

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzEscapedNames(f *testing.F) {
	f.Add("CN=a b/c*+%2")
	f.Fuzz(func(t *testing.T, name string) {
		UnescapeName(name) // anyone may name a node
		if escaped := EscapeName(name); strings.Contains(escaped, "/") || utf8.ValidString(name) && UnescapeName(escaped) != name {
			t.Fatalf("%q became %q, and then %q", name, escaped, UnescapeName(escaped))
		}
	})
}
