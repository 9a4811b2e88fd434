package journal

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

func contentOf(tb testing.TB, fsys vfs.FS) string {
	tb.Helper()
	data, err := vfs.ReadFile(fsys, ordersSegment)
	noError(tb, err)
	return string(data)
}

func replayOn(tb testing.TB, fsys vfs.FS) Report {
	tb.Helper()
	report, err := Replay(fsys, dataDir, ordersLog, &vfs.Commit{FS: fsys})
	noError(tb, err)
	return report
}

func TestReplayRestoresWhatASegmentLacks(t *testing.T) {
	for name, tc := range map[string]struct {
		segment, entries, want string
		present, missing, void int
	}{
		"nothing":                  {"abcd", "bcd", "abcd", 3, 0, 0},
		"its end":                  {"ab", "bcd", "abcd", 1, 2, 0},
		"bytes in the middle":      {"a\x00c\x00e", "bcd", "abcde", 1, 2, 0},
		"around a large append":    {"a\x00CD", "be", "abCDe", 0, 2, 0},
		"after one that is absent": {"a", "bef", "ab", 0, 1, 2},
	} {
		mem := diskWith(t, tc.segment, framesOf(latestGeneration, tc.entries))
		previewed, view, err := Preview(mem, dataDir, ordersLog)
		noError(t, err)
		if got, left := contentOf(t, view), contentOf(t, mem); got != tc.want || left != tc.segment {
			t.Errorf("%s: the preview shows %q and leaves %q", name, got, left)
		}
		report := replayOn(t, mem)
		o := report.Logs[0]
		if got := contentOf(t, mem); got != tc.want || o.Present != tc.present || o.Missing != tc.missing || o.Void != tc.void {
			t.Errorf("%s: got %q and %+v", name, got, o)
		}
		if !slices.Equal(previewed.Logs, report.Logs) {
			t.Errorf("%s: the preview said %+v", name, previewed.Logs)
		}
	}
}

func TestReplayLeavesALogThatHasLostItsToken(t *testing.T) {
	for name, path := range map[string]string{
		"a broker has loaded it": ordersToken.Path(ordersDir),
		"a tool has edited it":   ordersToken.repairPath(ordersDir),
	} {
		mem := diskWith(t, "aX", framesOf(latestGeneration, "bc"))
		noError(t, mem.Remove(path), (ordersToken+1).Create(mem, ordersDir))
		if report := replayOn(t, mem); contentOf(t, mem) != "aX" || report.Logs[0].Void != 2 {
			t.Errorf("%s: got %q and %+v", name, contentOf(t, mem), report)
		}
	}
}

func TestReplayCreatesNothingThatWasDeleted(t *testing.T) {
	otherSegment, otherLog := entryAt(0, "x"), entryAt(0, "y")
	otherSegment.Base, otherLog.Partition.Index = 5, 1
	mem := diskWith(t, "a", frameOf(latestGeneration, otherSegment, otherLog))
	report := replayOn(t, mem)
	top, topErr := mem.ReadDir(dataDir)
	files, err := mem.ReadDir(ordersDir)
	noError(t, topErr, err)
	if len(top) != 1 || len(files) != 3 || report.Logs[0].Void != 1 || report.Logs[1].Void != 1 {
		t.Errorf("got %v, %v and %+v", top, files, report)
	}
}

func TestReplayReadsManyEntriesAtOnce(t *testing.T) {
	var file []byte
	var want strings.Builder
	for range 12 { // More than is gathered at a time.
		var entries []Entry
		for i := range 1000 {
			entries = append(entries, entryAt(int64(want.Len()), strings.Repeat(string(rune('a'+i%26)), 1000)))
			want.Write(entries[i].Batches)
		}
		file = append(file, frameOf(latestGeneration, entries...)...)
	}
	mem, reads := diskWith(t, want.String()[:1500], file), 0
	mem.SetHook(func(op memfs.Op, path string) error {
		if op == memfs.OpRead && path == ordersSegment {
			reads++
		}
		return nil
	})
	if o := replayOn(t, mem).Logs[0]; reads > 3 || o.Present != 1 || contentOf(t, mem) != want.String() {
		t.Errorf("%d reads gave %+v", reads, o)
	}
}

func TestReplaySurvivesAPowerCutAtEveryStep(t *testing.T) {
	for _, cached := range []string{"a", "abcd"} { // After a power cut, and after a kill.
		mem := diskWith(t, "a", framesOf(latestGeneration, "cd"), framesOf(latestGeneration-1, "b"))
		noError(t, vfs.With(mem, ordersSegment, os.O_WRONLY, func(f vfs.File) error { return f.WriteVAt([][]byte{[]byte(cached)}, 0) }))
		rng := rand.New(rand.NewPCG(1, 2))
		var disks []*memfs.FS
		cut := func(memfs.Op, string) error {
			for range 10 {
				disks = append(disks, mem.PowerCut(rng))
			}
			return nil
		}
		mem.SetHook(cut)
		replayOn(t, mem)
		noError(t, cut(memfs.OpRead, ""))
		for i, disk := range disks {
			replayOn(t, disk)
			if got := contentOf(t, disk); got != "abcd" {
				t.Fatalf("cut %d leaves %q", i, got)
			}
		}
	}
}
