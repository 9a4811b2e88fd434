package repair

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

func TestRepairRestoresTheStartsFromTheirCopy(t *testing.T) {
	partition, config, end := plainLog(t)
	dir := filepath.Dir(partition)
	e := must(engine.Open(t.Context(), engine.Options{Dirs: []string{dir}, Config: func(string) engine.Config { return config }}))
	check(must(e.Log(orders)).AdvanceStart(3))
	check(e.Close())
	check(os.Remove(filepath.Join(dir, logdir.CleanShutdownFile)))
	path := filepath.Join(dir, logdir.LogStartCheckpoint)
	sound, modified := string(must(os.ReadFile(path))), must(os.Stat(path)).ModTime()

	for _, text := range []string{string(logdir.Offsets{orders: end + 40}.Encode()), string(logdir.Offsets{orders: 9}.Encode()), "\x00", ""} {
		check(os.WriteFile(path, []byte(text), 0o600))
		check(os.Chtimes(path, modified, modified)) // Damage leaves the time as it is.
		if found := damageIn(must(Verify(t.Context(), dir, quick))); len(found) != 1 {
			t.Errorf("%q: verify finds:%s", text, describe(found))
		}
		must(Repair(t.Context(), dir, quick))
		if got := string(must(os.ReadFile(path))); got != sound {
			t.Errorf("%q: the repair leaves %q, want %q", text, got, sound)
		}
	}
}

func TestStartUpAndRepairAgreeOnACopyThatConflicts(t *testing.T) {
	const copied = 30
	original, _, end := plainLog(t)
	startAt := func(offset int64) []byte { return logdir.Offsets{orders: offset}.Encode() }
	for name, test := range map[string]struct {
		checkpoint []byte
		later      time.Duration
		want       int64
	}{
		"damage lowers it":          {startAt(9), 0, copied},
		"damage raises it":          {startAt(90), 0, copied},
		"damage moves it past all":  {startAt(end + 40), 0, copied},
		"damage removes it":         {logdir.Offsets{}.Encode(), 0, copied},
		"an older file lowers it":   {startAt(9), -time.Hour, 9},
		"an older file raises it":   {startAt(90), -time.Hour, 90},
		"a newer file lowers it":    {startAt(9), time.Hour, 9},
		"a newer file raises it":    {startAt(90), time.Hour, copied},
		"a newer file is malformed": {[]byte("\x00"), time.Hour, copied},
	} {
		t.Run(name, func(t *testing.T) {
			conflicting := func() (partition string) { // Duplicating a directory changes its times.
				partition = duplicate(t, original)
				dir := filepath.Dir(partition)
				path := filepath.Join(dir, logdir.LogStartCheckpoint)
				check(os.WriteFile(path, startAt(copied), 0o600))
				check(layout.WriteStartsCopy(vfs.OS{}, dir, startAt(copied)))
				modified := must(os.Stat(path)).ModTime().Add(test.later)
				check(os.WriteFile(path, test.checkpoint, 0o600))
				check(os.Chtimes(path, modified, modified))
				return partition
			}
			if _, bounds := consume(t, conflicting()); bounds.Start != test.want || bounds.End != end {
				t.Errorf("start-up leaves %+v, want a start of %d", bounds, test.want)
			}
			repaired := conflicting()
			dir := filepath.Dir(repaired)
			must(Repair(t.Context(), dir, quick))
			if found := damageIn(must(Verify(t.Context(), dir, quick))); len(found) > 0 {
				t.Errorf("after the repair, verify finds:%s", describe(found))
			}
			check(os.RemoveAll(filepath.Join(dir, layout.StartsCopy)))
			if _, bounds := consume(t, repaired); bounds.Start != test.want || bounds.End != end {
				t.Errorf("the repair leaves %+v, want a start of %d", bounds, test.want)
			}
		})
	}
}
