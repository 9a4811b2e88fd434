package exported

import (
	"flag"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "write the lists in testdata from the code")

// forUsers are the packages that other programs are meant to import.
var forUsers = []string{"engine", "engine/recordlog", "engine/repair", "segment/batch", "server", "server/servertest"}

func TestExportsAreThoseListed(t *testing.T) {
	var lists []string
	for _, p := range publicPackages(t) {
		list := filepath.Join("testdata", strings.ReplaceAll(p.dir, "/", "-")+".txt")
		lists = append(lists, list)
		got := strings.Join(p.declarations(), "\n") + "\n"
		if *update {
			if err := os.WriteFile(list, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(list)
		if err != nil {
			t.Errorf("package %s is public and has no list: move it below an internal directory, or run with -update: %v", p.dir, err)
		} else if diff := cmp.Diff(string(want), got); diff != "" {
			t.Errorf("the exports of %s differ from %s (-listed +code); if users need that, run with -update:\n%s", p.dir, list, diff)
		}
	}
	onDisk, err := filepath.Glob("testdata/*.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, list := range onDisk {
		if !slices.Contains(lists, list) {
			t.Errorf("%s lists a package that is gone", list)
		}
	}
}

func TestUsersMeetOnlyTypesThatTheyCanName(t *testing.T) {
	for _, p := range publicPackages(t) {
		if !slices.Contains(forUsers, p.dir) {
			continue
		}
		declarations := p.declarations()
		for _, imported := range p.imports {
			if !isInternal(imported) && path.Base(imported) != "kmsg" {
				continue
			}
			for _, line := range declarations {
				aliased := strings.HasPrefix(line, "type ") && strings.Contains(line, " = ") // The alias is its name.
				if strings.Contains(line, path.Base(imported)+".") && !aliased {
					t.Errorf("%s exports %q, which names %s", p.dir, line, imported)
				}
			}
		}
	}
}
