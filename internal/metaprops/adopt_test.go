package metaprops

import (
	"os"
	"testing"

	"github.com/millrace-broker/millrace/internal/vfs"
)

func TestAdoptionIsUndoneExactly(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, kafkas := range []string{
		"#\n#Mon Jan 04\nnode.id=3\ndirectory.id=xyz\nversion=1\ncluster.id=abc\n",
		"broker.id=3\ndirectory.id=xyz\nversion=0\ncluster.id=abc\n", // which has come from ZooKeeper
	} {
		disk, dir := vfs.OS{}, t.TempDir()
		must(os.WriteFile(Path(dir), []byte(kafkas), 0o644))
		must(os.Mkdir(KRaftLog(dir), 0o755))
		if !AwaitsAdoption(disk, dir) {
			t.Errorf("%q is not taken for KRaft's", kafkas)
		}
		must(Adopt(disk, dir))
		must(Adopt(disk, dir))
		if got, _, err := Read(disk, dir); got != (File{3, "abc", "xyz", true}) || AwaitsAdoption(disk, dir) {
			t.Errorf("%q became %+v, %v", kafkas, got, err)
		}
		must(GiveBack(disk, dir))
		must(GiveBack(disk, dir))
		entries, _ := os.ReadDir(dir)
		if got, err := os.ReadFile(Path(dir)); string(got) != kafkas || len(entries) != 2 {
			t.Errorf("%q came back as %q (%v), among %v", kafkas, got, err, entries)
		}
	}
}
