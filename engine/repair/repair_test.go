package repair

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/damagetest"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

func TestDamageTable(t *testing.T) {
	original := write(t, ordinary)
	wantClean(t, filepath.Dir(original), quick)
	all, bounds := consume(t, duplicate(t, original))
	for _, damage := range damagetest.Table {
		t.Run(damage.Name, func(t *testing.T) {
			t.Parallel()
			partition := duplicate(t, original)
			dir, lost := filepath.Dir(partition), damage.Apply(t, partition)
			var wantLost []Span
			if lost.End > 0 {
				wantLost = []Span{{First: lost.First, Last: lost.End - 1}}
			}

			before := contents(dir)
			found := must(Verify(t.Context(), dir, quick))
			if len(found.Findings) != 1 || found.Findings[0].Damage == damage.Benign || !slices.Equal(lostIn(found), wantLost) {
				t.Fatalf("want one finding and the loss of %v; verify reports:%s", wantLost, describe(found.Findings))
			}
			if diff := cmp.Diff(found, must(Repair(t.Context(), dir, Options{DryRun: true}))); diff != "" || !maps.Equal(before, contents(dir)) {
				t.Fatalf("verify or the dry run changed files, or they disagree\n%s", diff)
			}

			if done := must(Repair(t.Context(), dir, quick)); done.Findings[0].Repaired == damage.Benign {
				t.Errorf("%+v", done.Findings[0])
			}
			wantClean(t, dir, quick)
			got, gotBounds := consume(t, partition)
			if !maps.Equal(got, without(all, lost.Has)) || gotBounds != bounds {
				t.Errorf("a consumer reads %d of %d records, having lost %v; the bounds are %+v, were %+v", len(got), len(all), lost, gotBounds, bounds)
			}
			wantClean(t, dir, quick)
		})
	}
}

// The engine sets such a log aside, and must take it back after a repair.
func TestRepairAfterTheEngineRefusedTheLog(t *testing.T) {
	partition := write(t, ordinary)
	all, _ := consume(t, partition)
	editBatch(partition, 3, flipLastBit)
	check(os.Remove(segment.Path(partition, 0, segment.OffsetIndexSuffix)))
	e := openEngine(t, filepath.Dir(partition))
	if _, err := e.Log(orders); !errors.Is(err, engine.ErrOffline) {
		t.Error(err)
	}
	check(e.Close())
	must(Repair(t.Context(), partition, quick))
	if got, _ := consume(t, partition); !maps.Equal(got, without(all, damagetest.Offsets{First: 3, End: 6}.Has)) {
		t.Errorf("%d of %d records are left", len(got), len(all))
	}
}

func TestCutBytesAreKept(t *testing.T) {
	partition := write(t, ordinary)
	var damaged []byte
	editBatch(partition, 30, func(b batch.Batch) { flipLastBit(b); damaged = slices.Clone(b) })
	done := must(Repair(t.Context(), partition, quick)).Findings[0]
	if kept := must(os.ReadFile(done.SavedAs)); !slices.Equal(kept, damaged) || !strings.Contains(done.SavedAs, "offsets-30-32") {
		t.Errorf("%s holds %d bytes, want the %d that were cut", done.SavedAs, len(kept), len(damaged))
	}
	if again := must(Repair(t.Context(), partition, quick)).Findings; len(again) != 1 || again[0].File != done.SavedAs || again[0].Damage {
		t.Errorf("a second run reports:%s", describe(again))
	}
}

func TestLostMarkers(t *testing.T) {
	original := write(t, ordinary) // Producer 100 commits at 6, aborts at 13 and commits at 20.
	all, bounds := consume(t, duplicate(t, original))
	for name, tc := range map[string]struct {
		offset int64
		says   string
	}{
		"commit":      {6, "producer 100 began at offset 0 may have lost its marker with offset 6; it now ends with the abort marker at offset 13"},
		"abort":       {13, "the abort marker of producer 100 was lost"},
		"last commit": {20, "producer 100 began at offset 14 may have lost its marker with offset 20; no later marker ends it"},
	} {
		t.Run(name, func(t *testing.T) {
			partition := duplicate(t, original)
			editBatch(partition, tc.offset, flipLastBit)
			if found := must(Repair(t.Context(), partition, quick)).Findings; len(found) != 2 || !strings.Contains(found[1].Problem, tc.says) {
				t.Errorf("repair reports:%s", describe(found))
			}
			wantClean(t, partition, quick)
			// The index of aborts and the snapshots still know every outcome.
			if got, gotBounds := consume(t, partition); !maps.Equal(got, all) || gotBounds != bounds {
				t.Errorf("a consumer reads %d records of %d, up to %+v", len(got), len(all), gotBounds)
			}
		})
	}
}

func TestUnsyncedTailIsCutAsABrokerWould(t *testing.T) {
	partition := write(t, ordinary)
	dir := filepath.Dir(partition)
	_, bounds := consume(t, partition)
	check(os.Remove(filepath.Join(dir, logdir.CleanShutdownFile)))
	b := batch.Builder{BaseOffset: bounds.End, LeaderEpoch: 2}
	b.Add(epochMs, nil, []byte("never acknowledged"))
	torn := b.Build()[:70]
	editFile(logs(partition)[len(logs(partition))-1], func(data []byte) []byte { return append(data, torn...) })
	if lost := lostIn(must(Repair(t.Context(), dir, quick))); !slices.Equal(lost, []Span{{First: bounds.End, Last: bounds.End}}) {
		t.Errorf("lost %v", lost)
	}
	if _, got := consume(t, partition); got != bounds {
		t.Errorf("bounds %+v, want %+v", got, bounds)
	}
}

func TestMissingEnds(t *testing.T) {
	original := write(t, ordinary)
	all, bounds := consume(t, duplicate(t, original))
	for name, pick := range map[string]func([]string) []string{
		"first": func(logs []string) []string { return logs[:1] },
		"last":  func(logs []string) []string { return logs[len(logs)-1:] },
		"all":   func(logs []string) []string { return logs },
	} {
		t.Run(name, func(t *testing.T) {
			partition := duplicate(t, original)
			for _, path := range pick(logs(partition)) {
				check(os.Remove(path))
			}
			lost := lostIn(must(Repair(t.Context(), partition, quick)))
			wantClean(t, partition, quick)
			got, gotBounds := consume(t, partition)
			if len(lost) != 1 || gotBounds.End != bounds.End ||
				!maps.Equal(got, without(all, damagetest.Offsets{First: lost[0].First, End: lost[0].Last + 1}.Has)) {
				t.Errorf("lost %v, and %d of %d records are left, up to %+v", lost, len(got), len(all), gotBounds)
			}
		})
	}
}

func TestCheckpoints(t *testing.T) {
	original := write(t, ordinary)
	all, bounds := consume(t, duplicate(t, original))
	const absent = ""
	for _, tc := range []struct{ file, content string }{
		{logdir.RecoveryPointCheckpoint, absent},
		{logdir.RecoveryPointCheckpoint, "0\n2\norders 0 5\n"},
		{logdir.RecoveryPointCheckpoint, "0\n1\norders 0 99999\n"},
		{logdir.LogStartCheckpoint, absent},
		{logdir.LogStartCheckpoint, "\x00\x00\x00"},
		{logdir.LogStartCheckpoint, "0\n1\norders 0 99999\n"},
		{logdir.HighWatermarkCheckpoint, absent},
		{logdir.HighWatermarkCheckpoint, "7\n"},
		{logdir.CleanerCheckpoint, "0\n1\norders zero 5\n"},
	} {
		partition := duplicate(t, original)
		path := filepath.Join(filepath.Dir(partition), tc.file)
		if check(os.WriteFile(path, []byte(tc.content), 0o644)); tc.content == absent {
			check(os.Remove(path))
		}
		if found := must(Repair(t.Context(), filepath.Dir(path), quick)).Findings; len(found) != 1 || found[0].File != path || !found[0].Repaired {
			t.Errorf("%s holding %q:%s", tc.file, tc.content, describe(found))
		}
		wantClean(t, filepath.Dir(path), quick)
		if got, gotBounds := consume(t, partition); !maps.Equal(got, all) || gotBounds != bounds {
			t.Errorf("%s holding %q: %d records in %+v", tc.file, tc.content, len(got), gotBounds)
		}
	}
}

func TestEveryBitOfASideFileIsCheckedOrHarmless(t *testing.T) {
	files := contents(filepath.Dir(write(t, func(w *writer) {
		for i := range 10 {
			w.add(100, batch.None)
			w.endTxn(100, i != 4)
		}
	})))
	for _, suffix := range []string{segment.OffsetIndexSuffix, segment.TimeIndexSuffix, segment.AbortIndexSuffix} {
		mem, path := inMemory(files), segment.Path(memPartition, 0, suffix)
		data, unnoticed := must(vfs.ReadFile(mem, path)), 0
		for bit := range 8 * len(data) {
			data[bit/8] ^= 1 << (bit % 8)
			check(vfs.WriteFile(mem, path, data))
			if len(damageIn(must(Verify(t.Context(), memPartition, Options{fs: mem})))) == 0 {
				unnoticed++
			}
			data[bit/8] ^= 1 << (bit % 8)
		}
		// An offset may move within its batch, and a stable offset may fall.
		if len(data) == 0 || unnoticed > 2*len(data)/8 {
			t.Errorf("%s: %d of %d flipped bits went unnoticed", suffix, unnoticed, 8*len(data))
		}
	}
}

func TestCompactedLogIsClean(t *testing.T) {
	dir, scheduler := t.TempDir(), sched.New(2, nil)
	defer scheduler.Close()
	config := engine.DefaultConfig()
	config.SegmentBytes, config.Compact, config.Delete, config.MinCleanableRatio = 4<<10, true, false, 0
	options := engine.Options{Dirs: []string{dir}, Config: func(string) engine.Config { return config }}
	sched.Choose(&options, scheduler)
	e := must(engine.Open(t.Context(), options))
	log := must(e.Create(orders, engine.TopicID{1}))
	for i := range int32(300) {
		b := batch.Builder{Transactional: true, Producer: &batch.Producer{ID: 1, BaseSequence: 2 * i}}
		b.Add(epochMs+int64(i), []byte{byte(i % 70)}, []byte("overwritten"))
		b.Add(epochMs, []byte{1, byte(i % 3 * i)}, nil)
		must(log.Append(b.Build(), engine.AppendOptions{}))
		must(log.Append(batch.NewMarker(1, 0, batch.Marker{Commit: i%4 > 0}, epochMs), engine.AppendOptions{Internal: true}))
	}
	before := log.Size()
	if check(scheduler.RunNow(engine.TaskCompaction)); log.Size() >= before {
		t.Fatal("nothing was compacted")
	}
	wantClean(t, dir, quick)
	check(e.Close())
	wantClean(t, dir, quick)
}

func TestKRaftLogIsCheckedButNeverChanged(t *testing.T) {
	partition := write(t, ordinary)
	metadata := filepath.Join(filepath.Dir(partition), kraftLog)
	check(os.Rename(partition, metadata))
	indexes := must(filepath.Glob(metadata + "/*.index"))
	editFile(indexes[len(indexes)-1], func(data []byte) []byte { return append(data, make([]byte, 800)...) }) // even after a clean stop
	wantClean(t, filepath.Dir(metadata), quick)
	editBatch(metadata, 30, flipLastBit)
	before := contents(metadata)
	if report, err := Repair(t.Context(), filepath.Dir(metadata), quick); err == nil || len(damageIn(report)) != 1 || !maps.Equal(before, contents(metadata)) {
		t.Errorf("%v%s", err, describe(report.Findings))
	}
}

func TestRunningBroker(t *testing.T) {
	partition := write(t, ordinary)
	link := filepath.Join(t.TempDir(), "elsewhere")
	check(os.Symlink(partition, link))
	e := openEngine(t, filepath.Dir(partition))
	defer func() { check(e.Close()) }()
	for _, path := range []string{filepath.Dir(partition), partition, link} {
		for _, opts := range []Options{{}, {DryRun: true}} {
			_, repairErr := Repair(t.Context(), path, opts)
			_, trimErr := TrimFrom(path, 0, opts)
			if !errors.Is(repairErr, ErrInUse) || !errors.Is(trimErr, ErrInUse) {
				t.Errorf("%s, %+v: %v, %v", path, opts, repairErr, trimErr)
			}
		}
	}
	if found := must(Verify(t.Context(), partition, quick)).Findings; len(found) != 1 || !strings.Contains(found[0].Problem, "a broker is using") {
		t.Errorf("verify reports:%s", describe(found))
	}
}

func TestNewFilesTakeAfterTheirDirectory(t *testing.T) {
	partition := write(t, ordinary)
	check(os.Chmod(partition, 0o700))
	editBatch(partition, 30, flipLastBit)
	before := must(os.Stat(logs(partition)[0]))
	must(Repair(t.Context(), partition, Options{}))
	if after := must(os.Stat(logs(partition)[0])); after.Mode() != 0o600 || !after.ModTime().Equal(before.ModTime()) {
		t.Errorf("mode %v, modified %v; was modified %v", after.Mode(), after.ModTime(), before.ModTime())
	}
}

func TestOneBadPartitionDoesNotStopTheRest(t *testing.T) {
	partition := write(t, ordinary)
	editBatch(partition, 30, flipLastBit)
	files := contents(filepath.Dir(partition))
	for name, spoil := range map[string]func(*memfs.FS){
		"unreadable": func(mem *memfs.FS) {
			mem.SetHook(func(op memfs.Op, path string) error {
				if op == memfs.OpRead && path == "/data/a-0/00000000000000000000.log" {
					return syscall.EIO
				}
				return nil
			})
		},
		"being compacted": func(mem *memfs.FS) { check(vfs.WriteFile(mem, "/data/a-0/00000000000000000000.log.swap", nil)) },
	} {
		mem := inMemory(files)
		check(mem.Mkdir("/data/a-0"))
		check(vfs.WriteFile(mem, "/data/a-0/00000000000000000000.log", []byte(files[firstLog])))
		spoil(mem)
		report, err := Repair(t.Context(), "/data", Options{fs: mem})
		if found := damageIn(report); err == nil || found[0].Repaired || !found[len(found)-1].Repaired {
			t.Errorf("%s: %v%s", name, err, describe(found))
		}
		wantClean(t, memPartition, Options{fs: mem})
	}
}

func TestProgressAndCancellation(t *testing.T) {
	partition := write(t, ordinary)
	var done, total int64
	report := must(Verify(t.Context(), partition, Options{Progress: func(d, t int64) { done, total = d, t }}))
	if done != report.Bytes || total != report.Bytes {
		t.Errorf("progress ended at %d of %d, want %d", done, total, report.Bytes)
	}
	editBatch(partition, 30, flipLastBit)
	before := contents(partition)
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := Repair(ctx, partition, Options{Progress: func(int64, int64) { cancel() }}); !errors.Is(err, context.Canceled) || !maps.Equal(before, contents(partition)) {
		t.Errorf("a cancelled repair: %v", err)
	}
}

// The engine will not start a log whose last synced batch is damaged, and the repair keeps its offsets from being used again.
func TestRepairOfTheLastSyncedBatch(t *testing.T) {
	partition := write(t, ordinary)
	_, bounds := consume(t, partition)
	editBatch(partition, bounds.End-1, flipLastBit)
	check(os.Remove(filepath.Join(filepath.Dir(partition), logdir.CleanShutdownFile)))
	e := openEngine(t, filepath.Dir(partition))
	if _, err := e.Log(orders); !errors.Is(err, engine.ErrOffline) {
		t.Error(err)
	}
	check(e.Close())
	must(Repair(t.Context(), partition, quick))
	if _, got := consume(t, partition); got != bounds {
		t.Errorf("bounds %+v, want %+v", got, bounds)
	}
}

func TestRepairOfDecayThatTheEngineFoundAboveItsRecoveryPoint(t *testing.T) {
	partition := write(t, ordinary)
	dir := filepath.Dir(partition)
	all, bounds := consume(t, partition)
	lost := damagetest.Offsets{First: bounds.End - 9, End: bounds.End - 6}
	editBatch(partition, lost.First, flipLastBit)
	check(errors.Join(os.Remove(filepath.Join(dir, logdir.CleanShutdownFile)), os.Remove(filepath.Join(dir, logdir.RecoveryPointCheckpoint))))
	check(openEngine(t, dir).Close())
	must(Repair(t.Context(), partition, quick))
	if got, gotBounds := consume(t, partition); !maps.Equal(got, without(all, lost.Has)) || gotBounds != bounds {
		t.Errorf("%d of %d records are left, in %+v", len(got), len(all), gotBounds)
	}
}
