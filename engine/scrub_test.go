package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// filledSize is that of each batch that fill appends. Six of them make a small segment.
var filledSize = len(plain("k000=value"))

func unthrottled(o *Options) { o.ScrubBytesPerSecond = 1 << 50 }

func scheduled(o *Options) { sched.Choose(o, nil) }

// settle lets the scrubber do all that it has been asked to.
func (f *fixture) settle() {
	f.t.Helper()
	for more := true; more; {
		var pause time.Duration
		pause, more = f.dir.scrubbing.Step(context.Background())
		if pause > time.Second {
			f.t.Fatalf("the scrubber has failed:\n%s", f.output)
		}
		time.Sleep(pause)
	}
	f.ok(f.dir.publishDamage(context.Background(), time.Now()))
}

func (f *fixture) scrub() {
	f.t.Helper()
	f.engine.Scrub()
	f.settle()
}

// damaged lists the damage as "first-last".
func (f *fixture) damaged() string {
	var words []string
	for _, d := range f.Damage() {
		words = append(words, fmt.Sprintf("%d-%d", d.From, d.To-1))
	}
	return strings.Join(words, " ")
}

// servesAround makes sure that each offset outside the damage can be read, and none inside it.
func (f *fixture) servesAround() {
	f.t.Helper()
	var r Range
	defer r.Release()
	for offset := f.Bounds().End - 1; offset >= f.Bounds().Start; offset-- {
		err := f.Read(offset, ReadOptions{MaxBytes: 1 << 20, Isolation: ReadToEnd}, &r)
		for _, d := range f.Damage() {
			if d.From <= offset && offset < d.To {
				f.fails(err, ErrCorruptLog)
				equal(f.t, err.Error(), strings.Contains(err.Error(), fmt.Sprint("to ", d.To-1)) && strings.Contains(err.Error(), "t-0"), true)
				err = errSkipped
			}
		}
		if errors.Is(err, errSkipped) {
			continue
		}
		f.ok(err)
		next := offset
		for b, err := range r.Batches() {
			f.ok(err)
			equal(f.t, "offset", b.BaseOffset(), next)
			next++
		}
		equal(f.t, fmt.Sprint("a read at ", offset, " got something"), next > offset, true)
	}
}

var errSkipped = errors.New("skipped")

// harms are done to a log of 20 batches, and leave the given damage.
var harms = map[string]struct {
	do   func(*fixture)
	want string
}{
	"a record":              {func(f *fixture) { f.edit(logFile(6, ".log"), flip(2*filledSize+70)) }, "8-8"},
	"a length":              {func(f *fixture) { f.edit(logFile(6, ".log"), flip(2*filledSize+11)) }, "8-8"},
	"an offset":             {func(f *fixture) { f.edit(logFile(6, ".log"), flip(2*filledSize+7)) }, "8-8"},
	"an epoch":              {func(f *fixture) { f.edit(logFile(6, ".log"), flip(2*filledSize+15)) }, "8-8"},
	"the first batch":       {func(f *fixture) { f.edit(logFile(0, ".log"), flip(16)) }, "0-0"},
	"a last header":         {func(f *fixture) { f.edit(logFile(6, ".log"), flip(5*filledSize+8)) }, "11-11"},
	"the active segment":    {func(f *fixture) { f.edit(logFile(18, ".log"), flip(70)) }, "18-18"},
	"a cut active segment":  {func(f *fixture) { f.edit(logFile(18, ".log"), cutOff(20)) }, "19-19"},
	"a cut in a batch":      {func(f *fixture) { f.edit(logFile(6, ".log"), cutOff(filledSize+9)) }, "10-11"},
	"a cut between batches": {func(f *fixture) { f.edit(logFile(6, ".log"), cutOff(2*filledSize)) }, "10-11"},
	"two places": {func(f *fixture) {
		f.edit(logFile(6, ".log"), flip(filledSize+70))
		f.edit(logFile(6, ".log"), flip(4*filledSize+70))
	}, "7-7 10-10"},
	"a removed segment": {func(f *fixture) {
		f.engine.fs.Sweep()
		f.engine.fs.Sweep()
		for _, suffix := range []string{".log", ".index", ".timeindex"} {
			f.ok(f.disk.Remove(logFile(6, suffix)))
		}
	}, "6-11"},
}

func newScrubFixture(t *testing.T, adjust ...func(*Options)) *fixture {
	t.Helper()
	f := newFixture(t, smallSegments(), append(adjust, replicated, unthrottled)...)
	f.fill(20)
	f.SetHighWatermark(20)
	f.ok(f.Sync(20))
	return f
}

// copyAsPeer returns a fetch that serves the log as it is now, two batches and a part of one at a time.
func (f *fixture) copyAsPeer() func(int64) ([]byte, error) {
	f.t.Helper()
	var batches []batch.Batch
	f.ok(f.Scan(context.Background(), func(b batch.Batch) error {
		batches = append(batches, bytes.Clone(b))
		return nil
	}))
	return func(offset int64) (data []byte, _ error) {
		for _, b := range batches {
			if b.LastOffset() >= offset {
				data = append(data, b...)
			}
		}
		return data[:min(len(data), 5*filledSize/2)], nil
	}
}

func (f *fixture) mendAll(peer func(int64) ([]byte, error)) (err error) {
	for _, d := range f.Damage() {
		err = errors.Join(err, f.Mend(context.Background(), d, peer))
	}
	return err
}

func TestDamageIsFoundServedAroundAndMended(t *testing.T) {
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				calls := 0
				f := newScrubFixture(t, func(o *Options) { o.OnDamage = func(*Log) { calls++ } })
				want, peer := f.contents(ReadToEnd), f.copyAsPeer()
				f.scrub()
				equal(t, "damage of a sound log", f.damaged(), "")
				harm.do(f)
				f.scrub()
				f.scrub()
				equal(t, "damage", f.damaged(), harm.want)
				equal(t, "calls of OnDamage", calls, 1)
				f.servesAround()
				for _, reopen := range []func(...func()){f.kill, f.restart} {
					reopen()
					equal(t, "damage after a start", f.damaged(), harm.want)
					f.servesAround()
				}
				f.settle()
				equal(t, "damage that was checked again", f.damaged(), harm.want)

				arrived, err := f.list().At(f.Damage()[0].From).ModTime()
				f.ok(err)
				mended := f.list().At(f.Damage()[0].From)
				time.Sleep(time.Hour)
				f.ok(f.mendAll(peer))
				equal(t, "damage after mending", f.damaged(), "")
				equal(t, "contents", f.contents(ReadToEnd), want)
				modified, err := mended.ModTime()
				f.ok(err)
				equal(t, "time of arrival", modified, arrived)
				f.fill(1)
				f.kill()
				f.scrub()
				equal(t, "damage after another start", f.damaged(), "")
				equal(t, "records", f.count(), 21)
			})
		})
	}
}

func TestStartUpServesAroundDamageInAClosedSegment(t *testing.T) {
	for name, want := range map[string]string{"a last header": "11-11", "a cut in a batch": "10-11"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newScrubFixture(t)
				contents, peer := f.contents(ReadToEnd), f.copyAsPeer()
				f.restart(func() { harms[name].do(f) })
				for range 2 {
					equal(t, "logs set aside", len(f.engine.Damaged()), 0)
					equal(t, "damage", f.damaged(), want)
					f.servesAround()
					f.settle()
					f.kill()
				}
				f.mendThroughCrashes(peer, contents)
			})
		})
	}
}

func TestAnyFlippedBitIsFoundAndMended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, smallSegments(), replicated, unthrottled)
		for epoch := range int32(4) {
			f.ok(f.BeginEpoch(epoch))
			f.fill(4)
		}
		path, peer := logFile(6, ".log"), f.copyAsPeer()
		want := f.bytesOf(path)
		for at := range want {
			f.edit(path, func(data []byte) []byte { data[at] ^= 1 << (at % 7); return data })
			f.scrub()
			f.ok(f.mendAll(peer))
			equal(t, fmt.Sprint("byte ", at, " is mended"), bytes.Equal(f.bytesOf(path), want), true)
		}
		equal(t, "files of damaged bytes", len(f.names("/a/t-0", "*.damaged")), maxDamagedFiles)
	})
}

// mendThroughCrashes mends the log, and then again each disk that a crash during that could have left.
func (f *fixture) mendThroughCrashes(peer func(int64) ([]byte, error), want string) {
	f.t.Helper()
	var crashed []*memfs.FS
	random := rand.New(rand.NewPCG(1, 2))
	f.disk.SetHook(func(op memfs.Op, _ string) error {
		if op.Changes() {
			crashed = append(crashed, f.disk.PowerCut(random), f.disk.Kill())
		}
		return nil
	})
	f.ok(f.mendAll(peer))
	f.disk.SetHook(nil)
	equal(f.t, "contents", f.contents(ReadToEnd), want)
	for _, f.disk = range crashed {
		f.restart()
		equal(f.t, "logs set aside", len(f.engine.Damaged()), 0)
		f.settle()
		f.ok(f.mendAll(peer))
		equal(f.t, "contents after a crash", f.contents(ReadToEnd), want)
		equal(f.t, "drafts", len(f.names("/a/t-0", "*.draft*")), 0)
	}
}

func TestMendingSurvivesAPowerCutAtEveryCall(t *testing.T) {
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newScrubFixture(t)
				want, peer := f.contents(ReadToEnd), f.copyAsPeer()
				f.ok(f.engine.Checkpoint())
				harm.do(f)
				f.scrub()
				f.mendThroughCrashes(peer, want)
			})
		})
	}
}

func TestMendTakesOnlyTheBatchesThatWereLost(t *testing.T) {
	f := newScrubFixture(t)
	peer := f.copyAsPeer()
	config := f.Config()
	config.Compact = true
	f.SetConfig(config)
	harms["a cut between batches"].do(f)
	f.scrub()
	before := f.bytesOf(logFile(6, ".log"))
	edited := func(change func([]byte) []byte) func(int64) ([]byte, error) {
		return func(offset int64) ([]byte, error) {
			data, err := peer(offset)
			return change(data), err
		}
	}
	longer := plain("k010=another value")
	longer.SetBaseOffset(10)
	longer.SetLeaderEpoch(0)
	for name, c := range map[string]struct {
		change func([]byte) []byte
		want   error
	}{
		"a bad checksum":    {flip(70), batch.ErrCorrupt},
		"another epoch":     {flip(15), ErrCannotMend},
		"another offset":    {flip(filledSize + 7), ErrCannotMend},
		"compacted further": {func(data []byte) []byte { return data[filledSize:] }, ErrCannotMend},
		"compacted less":    {func(data []byte) []byte { return slices.Concat(longer, data[filledSize:]) }, ErrCannotMend},
	} {
		if err := f.mendAll(edited(c.change)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	equal(t, "an empty answer fails", f.mendAll(edited(func([]byte) []byte { return nil })) != nil, true)
	equal(t, "the file is as it was", bytes.Equal(f.bytesOf(logFile(6, ".log")), before), true)
	equal(t, "damage", f.damaged(), "10-11")
}

func TestACompactedLogWaitsForItsDamageToBeMended(t *testing.T) {
	f := newFixture(t, compacting(), unthrottled)
	for _, records := range [][]string{{"a=1", "b=1"}, {"a=2"}, {"c=1", "c=2"}, {"d=1"}} {
		f.add(plain(records...))
	}
	f.compactAll()
	peer := f.copyAsPeer()
	f.add(plain("b"))
	f.rollNow()
	f.edit(logFile(0, ".log"), flip(-100))
	f.clean()
	f.fails(f.CompactionError(), ErrCorruptLog)
	f.settle()
	equal(t, "damage that compaction has met", f.damaged(), "3-4")
	f.ok(f.mendAll(peer))
	f.restart()
	f.clean()
	equal(t, "contents", f.contents(ReadToEnd), "2:a=2 4:c=2 5:d=1 6:b")
}

func TestDamageLeavesTheListWithItsRecords(t *testing.T) {
	var calls atomic.Int32
	f := newScrubFixture(t, func(o *Options) { o.OnDamage = func(*Log) { calls.Add(1) } })
	peer := f.copyAsPeer()
	f.edit(logFile(0, ".log"), func(data []byte) []byte { clear(data[filledSize : 5*filledSize]); return data })
	f.edit(logFile(12, ".log"), func(data []byte) []byte { clear(data[filledSize : 3*filledSize]); return data })
	f.scrub()
	equal(t, "damage", f.damaged(), "1-4 13-14")

	f.fails(f.Truncate(17), ErrCorruptLog)
	f.ok(f.Truncate(19))
	f.fails(f.Truncate(14), ErrCorruptLog)
	f.ok(f.Truncate(13))
	equal(t, "end", f.Bounds().End, 13)
	f.ok(f.AdvanceStart(3))
	equal(t, "damage above the start", f.damaged(), "3-4")
	f.ok(f.mendAll(peer))
	equal(t, "records", f.count(), 10)

	f.ok(f.AdvanceStart(6))
	f.retain()
	f.settle()
	equal(t, "notes", len(f.names("/a/t-0", "millrace-damage")), 0)
	equal(t, "calls of OnDamage", calls.Load(), 3)
}

func TestAReadErrorIsDamageOfItsLogOnly(t *testing.T) {
	for name, read := range map[string]func(*fixture) error{
		"a consumer": func(f *fixture) error { _, err := consume(f.Log, ReadToEnd, 1); return err },
		"a scan":     func(f *fixture) error { return f.Scan(context.Background(), func(batch.Batch) error { return nil }) },
		"a look-up":  func(f *fixture) error { _, _, err := f.OffsetForTime(0); return err },
	} {
		t.Run(name, func(t *testing.T) {
			f := newScrubFixture(t)
			f.restart()
			var reads atomic.Int32
			f.disk.SetHook(func(op memfs.Op, path string) error {
				if op == memfs.OpOpen && path == logFile(0, ".log") {
					reads.Add(1)
					return syscall.EIO
				}
				return nil
			})
			f.fails(read(f), ErrCorruptLog)
			f.settle()
			equal(t, "damage", f.damaged(), "0-5")
			f.servesAround()
			f.fill(1)
			f.disk.SetHook(nil)
			f.scrub()
			equal(t, "records once the disk reads again", f.count(), 21)
		})
	}
}

func TestARemovedFileIsSavedFromItsDescriptor(t *testing.T) {
	f := newScrubFixture(t)
	f.ok(f.disk.Remove(logFile(18, ".log")))
	f.fill(1)
	f.scrub()
	f.logged("written again from a descriptor")
	f.fill(1)
	f.kill()
	equal(t, "records", f.count(), 22)
}

func TestAnAppendToARemovedFileFailsOnlyUntilThatIsNoticed(t *testing.T) {
	f := newScrubFixture(t)
	f.engine.fs.Sweep()
	f.engine.fs.Sweep()
	f.ok(f.disk.Remove(logFile(18, ".log")))
	f.refused(plain("k=v"), AppendOptions{}, ErrCorruptLog)
	f.settle()
	f.fill(1)
	equal(t, "damage", f.damaged(), "18-19")
	f.servesAround()
}

func TestRetentionGetsPastRemovedFiles(t *testing.T) {
	f := newScrubFixture(t)
	f.ok(errors.Join(f.disk.Remove(logFile(0, ".index")), f.disk.Remove(logFile(6, ".log")), f.AdvanceStart(12)))
	f.retain()
	equal(t, "segments", len(f.names("/a/t-0", "*.log")), 2)
	equal(t, "records", f.count(), 8)
}

// openOnDisk is a fixture on real files, whose mappings and direct reads a simulated disk lacks.
func openOnDisk(t *testing.T, config Config) (*fixture, func(int64, string) string) {
	t.Helper()
	dir := t.TempDir()
	f := &fixture{t: t, output: &logOutput{}, opts: manualOptions(vfs.OS{}, config, dir)}
	f.opts.Logger = slog.New(slog.NewTextHandler(f.output, nil))
	unthrottled(&f.opts)
	var err error
	f.engine, err = Open(context.Background(), f.opts)
	f.ok(err)
	t.Cleanup(func() { f.ok(f.engine.Close()) })
	f.Log = f.create(testPartition)
	return f, func(base int64, suffix string) string { return segment.Path(filepath.Join(dir, "t-0"), base, suffix) }
}

func TestAnIndexThatIsRemovedOrCutUnderALogIsRebuilt(t *testing.T) {
	for harmName, harm := range map[string]func(string) error{
		"removed": os.Remove,
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"cut":     func(path string) error { return os.Truncate(path, 24) },
	} {
		for _, suffix := range layout.IndexSuffixes {
			for _, finder := range []string{"a read", "a read with a mapping", "the scrubber"} {
				t.Run(suffix+" "+harmName+" before "+finder, func(t *testing.T) {
					config := DefaultConfig()
					config.IndexIntervalBytes = 1
					f, path := openOnDisk(t, config)
					for sequence := range int32(5) {
						f.add(transactional(1, sequence, "k=aborted"))
						f.add(marker(1, false))
						f.fill(1)
						time.Sleep(time.Millisecond) // For another entry in the time index.
					}
					f.rollNow()
					f.ok(f.flushRolled())
					look := func() {
						records, err := consume(f.Log, ReadCommitted, 1)
						f.ok(err)
						equal(t, "committed records", len(records), 5)
						_, _, err = f.MaxTimestamp()
						f.ok(err)
					}
					want, err := os.ReadFile(path(0, suffix))
					f.ok(err)
					if finder == "a read with a mapping" {
						look()
					}
					f.ok(harm(path(0, suffix)))
					if finder != "the scrubber" {
						look()
					}
					if finder != "a read" {
						f.scrub()
					}
					got, err := os.ReadFile(path(0, suffix))
					f.ok(err)
					equal(t, "the index is as it was", bytes.Equal(got, want), true)
					equal(t, "damage", f.damaged(), "")
				})
			}
		}
	}
}

func TestScrubbingLeavesThePageCacheAsItIs(t *testing.T) {
	f, _ := openOnDisk(t, DefaultConfig())
	for range 2 {
		for range 5 {
			f.add(plain("k=" + strings.Repeat("v", 100_001)))
		}
		f.rollNow()
	}
	f.ok(f.Sync(10))
	cold, warm := f.list()[0].Stretch(0, 1<<20), f.list()[1].Stretch(0, 1<<20)
	cold.Evict()
	before := [2]bool{cold.Cold(), warm.Cold()}
	f.scrub()
	equal(t, "a pass has ended", f.Scrubbed().IsZero(), false)
	equal(t, "damage", f.damaged(), "")
	equal(t, "which segments are cold", [2]bool{cold.Cold(), warm.Cold()}, before)
}

func TestScrubbingKeepsToItsRateAndResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := DefaultConfig()
		config.SegmentBytes = 1 << 20
		f := newFixture(t, config, scheduled, func(o *Options) { o.ScrubInterval, o.ScrubBytesPerSecond = time.Hour, 100_000 })
		for range 100 {
			f.add(plain("k=" + strings.Repeat("v", 100_000)))
		}
		began := time.Now().Add(time.Minute)
		time.Sleep(time.Minute + 60*time.Second)
		equal(t, "done after 60 of 100 seconds", f.Scrubbed().IsZero(), true)
		f.restart()
		time.Sleep(time.Minute + 65*time.Second)
		equal(t, "the beginning of the pass", f.Scrubbed().Truncate(10*time.Second).Sub(began), 0)

		f.restart(func() { f.edit(logFile(0, ".log"), flip(200)) })
		time.Sleep(50 * time.Minute)
		equal(t, "damage before the next pass", f.damaged(), "")
		time.Sleep(10 * time.Minute)
		equal(t, "damage", f.damaged(), "0-0")
	})
}

func TestScrubbingReportsNothingThatTheLogItselfChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := compacting()
		config.SegmentBytes, config.IndexIntervalBytes, config.DeleteRetention = 1024, 100, 0
		f := newFixture(t, config, replicated, unthrottled)
		random, sequences := rand.New(rand.NewPCG(3, 4)), int64(0)
		change := func() {
			switch b := f.Bounds(); random.IntN(12) {
			case 0:
				f.ok(f.Truncate(max(b.End-random.Int64N(10), b.Start)))
				epoch, _ := f.LatestEpoch()
				f.ok(f.BeginEpoch(epoch + 1))
			case 1:
				f.clean()
			case 2:
				f.ok(f.AdvanceStart(min(b.Start+random.Int64N(4), b.HighWatermark)))
				f.retain()
			case 3, 4:
				sequences++
				f.add(transactional(sequences, 0, "t=v"))
				f.add(marker(sequences, random.IntN(2) == 0))
			default:
				f.add(plain(fmt.Sprintf("k%d=value", random.IntN(20))))
			}
			f.SetHighWatermark(max(f.Bounds().End-10, 0))
		}
		// The log changes between any two calls that the scrubber makes.
		scrubbing, changesLeft := false, 0
		f.disk.SetHook(func(op memfs.Op, _ string) error {
			if scrubbing && !op.Changes() && changesLeft > 0 && random.IntN(8) == 0 && f.upkeep.held.TryLock() {
				f.upkeep.held.Unlock()
				scrubbing = false
				changesLeft--
				change()
				scrubbing = true
			}
			return nil
		})
		for range 150 {
			scrubbing = false
			change()
			scrubbing, changesLeft = true, 10
			f.scrub()
		}
		scrubbing = false
		for _, complaint := range []string{"damaged", "rebuilt", "could not be scrubbed"} {
			equal(t, f.output.String(), strings.Contains(f.output.String(), complaint), false)
		}
	})
}

func TestARemovedSnapshotFailsNoDirectory(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.add(transactional(1, 0, "k=open"))
	f.rollNow()
	f.ok(f.flushRolled())
	f.fill(3)
	f.ok(f.disk.Remove(logFile(1, logdir.SnapshotSuffix)))
	f.ok(f.Truncate(2))
	equal(t, "producers, as replayed", len(f.Producers()), 1)
}
