package coordrecord

import (
	"testing"
	"unicode/utf8"
)

func FuzzAnIDAndItsNameHaveOnePartition(f *testing.F) {
	f.Add("caf\xe2\x82")
	f.Add("\xed\xa0\x80a")
	f.Fuzz(func(t *testing.T, id string) {
		if name, fits := Name(id); fits && !utf8.ValidString(name) || PartitionFor(name, 50) != PartitionFor(id, 50) {
			t.Errorf("%q is named %q", id, name)
		}
	})
}
