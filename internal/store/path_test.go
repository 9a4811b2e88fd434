package store

import (
	"path"
	"testing"
)

func FuzzValidPathsAreCleanAndSplit(f *testing.F) {
	for _, seed := range []string{"/", "/a", "/a/b.c", "/é", "", "a", "//", "/a/", "/.", "/a/../b", "/\x00", "/\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, p string) {
		if CheckPath(p) != nil || p == "/" {
			return
		}
		parent, name := Split(p)
		if !path.IsAbs(p) || path.Clean(p) != p || CheckPath(parent) != nil || Join(parent, name) != p {
			t.Errorf("%q was accepted, and splits into %q and %q", p, parent, name)
		}
	})
}
