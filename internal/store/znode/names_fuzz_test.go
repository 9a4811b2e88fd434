package znode

import (
	"path"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/millrace-broker/millrace/internal/store"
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

func FuzzGroupEntities(f *testing.F) {
	for _, id := range []string{".", "..", "a/clients/b", "<default>", "%2E", "\x00\xff😀", `{"version":2,"entity_path":"groups/../users/a"}`} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		if entity, err := DecodeGroupChange([]byte(id)); err == nil && path.Dir(entity.Path()) != GroupKind.path() {
			t.Fatalf("the notification %q is about %s", id, entity.Path())
		}
		entity := GroupEntity(id)
		back, ok := entity.GroupID()
		if id != "" && (!ok || back != id || store.CheckPath(entity.Path()) != nil || path.Dir(entity.Path()) != GroupKind.path()) {
			t.Fatalf("%q became %s, and then %q", id, entity.Path(), back)
		}
	})
}
