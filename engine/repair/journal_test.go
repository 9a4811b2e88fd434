package repair

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

const crashedRecords = 30

// crashed returns a partition as a kill leaves it. All of its ten batches but the first are in the journal too.
func crashed(t *testing.T) string {
	t.Helper()
	config, dir := engine.DefaultConfig(), t.TempDir()
	config.Durable, config.SegmentAge, config.Retention = true, engine.Forever, -1
	e := must(engine.Open(t.Context(), engine.Options{Dirs: []string{dir}, Config: func(string) engine.Config { return config }}))
	defer func() { check(e.Close()) }()
	w := &writer{log: must(e.Create(orders, engine.TopicID{1})), sequences: map[int64]int32{}}
	for w.log.Bounds().End < crashedRecords {
		w.add(1, batch.None)
		check(w.log.Sync(w.log.Bounds().End))
	}
	return duplicate(t, filepath.Join(dir, orders.String()))
}

// powerCut returns a partition whose segment has a hole in its third batch, and ends inside the sixth.
func powerCut(t *testing.T) string {
	t.Helper()
	partition := crashed(t)
	editBatch(partition, 6, func(b batch.Batch) { clear(b[70:90]) })
	editFile(logs(partition)[0], func(data []byte) []byte { return data[:len(data)*55/100] })
	return partition
}

func wantRecords(t *testing.T, partition string, count int) {
	t.Helper()
	if values, bounds := consume(t, partition); len(values) != count || bounds.End != int64(count) {
		t.Errorf("a broker finds %d records in %+v, want %d", len(values), bounds, count)
	}
}

func TestReadersCountWhatOnlyTheJournalHas(t *testing.T) {
	partition := powerCut(t)
	dir, link := filepath.Dir(partition), filepath.Join(t.TempDir(), orders.String())
	check(os.Symlink(partition, link))
	before, onlyThere := contents(dir), Span{First: 6, Last: crashedRecords - 1}
	t.Chdir(partition)
	for _, path := range []string{dir, partition, logs(partition)[0], link, "."} {
		report := must(Verify(t.Context(), path, quick))
		if len(damageIn(report)) > 0 || report.Batches != 10 || !report.Findings[0].Journal || *report.Findings[0].Offsets != onlyThere {
			t.Errorf("verify %s reads %d batches, and finds:%s", path, report.Batches, describe(report.Findings))
		}
		if s := must(List(t.Context(), path, quick))[0]; s.End != crashedRecords || !reflect.DeepEqual(s.Journaled, &onlyThere) {
			t.Errorf("list %s gives %+v", path, s)
		}
	}
	dry := Options{DryRun: true}
	if trimmed := must(TrimFrom(partition, 24, dry)); *trimmed.Dropped != (Span{First: 24, Last: crashedRecords - 1}) {
		t.Errorf("a trim would drop %v", trimmed.Dropped)
	}
	must(Repair(t.Context(), dir, dry))
	must(ApplyJournal(dir, dry))
	if !maps.Equal(before, contents(dir)) {
		t.Error("files have changed")
	}
}

func TestCheckingAJournalNeedsNoRightToWrite(t *testing.T) {
	mem := inMemory(contents(filepath.Dir(powerCut(t))))
	if j := must(CheckJournal("/data", Options{fs: readOnly{mem}})); j.Missing != 6 || j.Present != 3 {
		t.Errorf("got %+v", j)
	}
}

type readOnly struct{ *memfs.FS }

func (r readOnly) Open(path string, flag int) (vfs.File, error) {
	if flag != os.O_RDONLY {
		return nil, os.ErrPermission
	}
	return r.FS.Open(path, flag)
}

func TestEveryEditAppliesTheJournalFirst(t *testing.T) {
	for name, tc := range map[string]struct {
		edit func(partition string) error
		want int
	}{
		"apply":  {func(p string) error { return second(ApplyJournal(filepath.Dir(p), quick)) }, crashedRecords},
		"repair": {func(p string) error { return second(Repair(t.Context(), p, quick)) }, crashedRecords},
		"before": {func(p string) error { return second(TrimBefore(p, 0, quick)) }, crashedRecords},
		"from":   {func(p string) error { return second(TrimFrom(p, 21, quick)) }, 21},
	} {
		t.Run(name, func(t *testing.T) {
			partition := powerCut(t)
			check(tc.edit(partition))
			for name := range contents(filepath.Dir(partition)) {
				if strings.Contains(name, "journal") || strings.HasSuffix(name, logdir.CutSuffix) {
					t.Errorf("it leaves %s", name)
				}
			}
			wantRecords(t, partition, tc.want)
		})
	}
}

func second[T any](_ T, err error) error { return err }

func TestAnEditAwayFromTheLogDirectoryVoidsTheEntries(t *testing.T) {
	partition, elsewhere := crashed(t), filepath.Join(t.TempDir(), orders.String())
	check(os.Rename(partition, elsewhere))
	must(TrimFrom(elsewhere, 12, quick))
	check(os.Rename(elsewhere, partition))
	wantRecords(t, partition, 12)
}

func TestApplyingSurvivesInterruption(t *testing.T) {
	files := contents(filepath.Dir(powerCut(t)))
	trim := func(opts Options) error { return second(TrimFrom(memPartition, 21, opts)) }
	interruptEverywhere(t, files, trim, func(_, rerun *memfs.FS) {
		if state := outcome(t, rerun); state[21] != " end" || len(state) != 22 {
			t.Fatalf("the log has %v", state)
		}
	})
}

func TestNothingIsEditedUnderAJournalOfALaterRelease(t *testing.T) {
	partition := powerCut(t)
	dir := filepath.Dir(partition)
	check(os.Remove(filepath.Join(dir, logdir.LockFile)))
	check(os.WriteFile(filepath.Join(dir, logdir.JournalFiles[1]), []byte("MRJL\x00\x02"), 0o644))
	before := contents(dir)
	for _, err := range []error{
		second(Repair(t.Context(), partition, quick)), second(TrimFrom(partition, 3, quick)),
		second(ApplyJournal(dir, quick)), second(List(t.Context(), dir, quick)),
	} {
		if !errors.Is(err, ErrJournalVersion) {
			t.Errorf("got %v", err)
		}
	}
	if found := damageIn(must(Verify(t.Context(), dir, quick))); !strings.Contains(found[0].Problem, "version 2") {
		t.Errorf("verify finds:%s", describe(found))
	}
	if !maps.Equal(before, contents(dir)) {
		t.Error("files have changed")
	}
}
