package repair

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/logdir"
)

func TestRepairRestoresTheStartsFromTheirCopy(t *testing.T) {
	partition, config, end := plainLog(t)
	dir := filepath.Dir(partition)
	e := must(engine.Open(t.Context(), engine.Options{Dirs: []string{dir}, Config: func(string) engine.Config { return config }}))
	check(must(e.Log(orders)).AdvanceStart(3))
	check(e.Close())
	check(os.Remove(filepath.Join(dir, logdir.CleanShutdownFile)))
	path := filepath.Join(dir, logdir.LogStartCheckpoint)
	sound := string(must(os.ReadFile(path)))

	for _, text := range []string{string(logdir.Offsets{orders: end + 40}.Encode()), string(logdir.Offsets{orders: 9}.Encode()), "\x00", ""} {
		check(os.WriteFile(path, []byte(text), 0o600))
		if found := damageIn(must(Verify(t.Context(), dir, quick))); len(found) != 1 {
			t.Errorf("%q: verify finds:%s", text, describe(found))
		}
		must(Repair(t.Context(), dir, quick))
		if got := string(must(os.ReadFile(path))); got != sound {
			t.Errorf("%q: the repair leaves %q, want %q", text, got, sound)
		}
	}
}
