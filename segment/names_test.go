package segment

import (
	"path/filepath"
	"testing"
)

func FuzzParseName(f *testing.F) {
	f.Add("00000000000000000042.log.swap")
	f.Add("99999999999999999999.log")
	f.Fuzz(func(t *testing.T, name string) {
		if offset, suffix, ok := ParseName(name); ok && (offset < 0 || Path("", offset, suffix) != string(filepath.Separator)+name) {
			t.Fatalf("%q is read as %d and %q", name, offset, suffix)
		}
	})
}
