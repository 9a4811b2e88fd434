package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/engine/internal/resume"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

var resumeFile = logFile(0, logdir.ResumeSuffix)

func denseIndexes() Config {
	c := DefaultConfig()
	c.IndexIntervalBytes = 100
	return c
}

// mix appends batches that give every side file something to hold, and leaves a transaction open.
func (f *fixture) mix() {
	f.t.Helper()
	epoch, _ := f.LatestEpoch()
	f.ok(f.BeginEpoch(epoch + 1))
	id := f.Bounds().End + 1
	f.add(transactional(id, 0, "k=aborted"))
	f.fill(4)
	f.add(marker(id, false))
	f.add(transactional(id, 1, "k=open"))
}

// state describes all that recovery derives from the batches.
func (f *fixture) state() string {
	f.t.Helper()
	records, err := consume(f.Log, ReadToEnd, 100)
	f.ok(errors.Join(err, compareLookUps(f.Log, records)))
	return fmt.Sprint(records, f.contents(ReadCommitted), f.Bounds(), f.Producers())
}

func (f *fixture) indexes() (all string) {
	f.t.Helper()
	for _, name := range f.names("/a/t-0", "*index") {
		data, err := vfs.ReadFile(f.disk, "/a/t-0/"+name)
		f.ok(err)
		all += fmt.Sprintf("%s %x\n", name, data)
	}
	return all
}

// killAndResume reports whether recovery kept the offset index of the first segment.
func (f *fixture) killAndResume(meanwhile ...func()) (resumed bool) {
	f.t.Helper()
	f.disk = f.disk.Kill()
	f.ok(f.engine.Close())
	for _, do := range meanwhile {
		do()
	}
	rebuilt := f.countCalls(memfs.OpCreate, logFile(0, ".index"))
	f.open()
	return rebuilt.Load() == 0
}

func TestRecoveryResumesInsideASegment(t *testing.T) {
	f := newFixture(t, denseIndexes())
	f.mix()
	f.ok(f.saveResumePoint())
	f.add(marker(1, false))
	f.mix()
	want := f.state()
	for range 2 {
		equal(t, "resumed", f.killAndResume(), true)
		equal(t, "state", f.state(), want)
		f.restart() // The point outlives a clean stop.
	}
	resumed := f.indexes()
	equal(t, "resumed without the point", f.killAndResume(func() { f.ok(f.disk.Remove(resumeFile)) }), false)
	f.restart()
	equal(t, "indexes", resumed, f.indexes())
}

func TestAPointSparesTheSegmentsBeforeItsOwn(t *testing.T) {
	f := newFixture(t, smallSegments())
	f.fill(40)
	f.ok(f.saveResumePoint())
	equal(t, "resumed", f.killAndResume(), true)
	equal(t, "segments recovered", f.engine.loading.segmentsRecovered.Load(), 1)
	equal(t, "records", f.count(), 40)
}

func TestAPointThatIsAtOddsWithTheFilesIsIgnored(t *testing.T) {
	edit := func(path string, change func([]byte) []byte) func(*fixture) {
		return func(f *fixture) { f.edit(path, change) }
	}
	remove := func(path string) func(*fixture) { return func(f *fixture) { f.ok(f.disk.Remove(path)) } }
	zero := func([]byte) []byte { return make([]byte, 1200) }
	for name, harm := range map[string]func(*fixture){
		"torn":                        edit(resumeFile, cutOff(1)),
		"a preallocated offset index": edit(logFile(0, ".index"), zero),
		"a preallocated time index":   edit(logFile(0, ".timeindex"), zero),
		"a short offset index":        edit(logFile(0, ".index"), cutOff(8)),
		"a garbled abort index":       edit(logFile(0, ".txnindex"), flip(10)),
		"no time index":               remove(logFile(0, ".timeindex")),
		"no abort index":              remove(logFile(0, ".txnindex")),
		"no epochs":                   remove("/a/t-0/" + logdir.EpochCheckpoint),
		"an order to recover":         func(f *fixture) { f.ok(vfs.WriteFile(f.disk, logFile(0, logdir.RecoverSuffix), nil)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, denseIndexes())
			f.mix()
			f.add(marker(1, true))
			f.mix()
			f.ok(f.saveResumePoint())
			want := f.state()
			equal(t, "resumed", f.killAndResume(func() { harm(f) }), false)
			equal(t, "state", f.state(), want)
			equal(t, "points", len(f.names("/a/t-0", "*.resume*")), 0)
		})
	}
}

// Kafka does not sync its removal of the file, so a power cut may bring it back.
func TestAPointOfBatchesThatWereReplacedIsIgnored(t *testing.T) {
	f := newFixture(t, denseIndexes())
	f.fill(3)
	f.add(idempotent(1, 0, 0, "k=old"))
	f.ok(f.saveResumePoint())
	old, err := vfs.ReadFile(f.disk, resumeFile)
	f.ok(errors.Join(err, f.Truncate(3)))
	equal(t, "points after a truncation", len(f.names("/a/t-0", "*.resume*")), 0)
	f.add(idempotent(2, 0, 0, "k=new"))
	want := f.state()
	equal(t, "resumed", f.killAndResume(func() { f.ok(vfs.WriteFile(f.disk, resumeFile, old)) }), false)
	equal(t, "state", f.state(), want)
}

func TestAKilledTruncationBelowAPointAndThenAPowerCut(t *testing.T) {
	f := newFixture(t, denseIndexes())
	f.fill(200)
	f.ok(f.saveResumePoint())
	f.killThenCutPower(func() { f.ok(f.Truncate(100)) }, func() {
		f.state()
		equal(t, "records", int64(f.count()), f.Bounds().End)
		equal(t, "end", f.Bounds().End == 100 || f.Bounds().End == 200, true)
	})
}

func TestDamageBelowAPointIsFoundByAReadAndNotCopied(t *testing.T) {
	f := newFixture(t, denseIndexes())
	f.fill(10)
	f.ok(f.saveResumePoint())
	equal(t, "resumed", f.killAndResume(func() { f.edit(logFile(0, ".log"), flip(3*len(plain("k000=value"))+70)) }), true)
	var r Range
	defer r.Release()
	f.ok(f.Read(3, ReadOptions{MaxBytes: 1000}, &r))
	var err error
	for _, err = range r.Batches() {
	}
	f.fails(err, ErrCorruptLog)
	follower := f.create(Partition{Topic: "follower"})
	f.fails(copyLog(follower, f.Log), batch.ErrCorrupt)
	equal(t, "the follower stops short of it", follower.Bounds().End <= 3, true)
}

func TestAppendsBringAboutAPointInTheBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, DefaultConfig(), func(o *Options) { o.schedulerChoice = schedulerChoice{} })
		f.fill(1)
		busy := f.create(Partition{Topic: "busy"})
		synctest.Wait()
		b := plain("k=" + strings.Repeat("v", 1e6))
		for busy.Size() < resume.LogBudget+resumeCheckWork {
			b.SetBaseOffset(0)
			_, err := busy.Append(b, AppendOptions{})
			f.ok(err)
		}
		synctest.Wait()
		equal(t, "points of the busy log", len(f.names("/a/busy-0", "*.resume*")), 1)
		equal(t, "points of the quiet log", len(f.names("/a/t-0", "*.resume*")), 0)
		equal(t, "the backlog is within bounds", busy.local.Resume.Work() < resume.LogBudget, true)

		// A log that another broker has written gets its point without an append.
		f.restart(func() { f.ok(f.disk.Remove("/a/busy-0/" + f.names("/a/busy-0", "*.resume*")[0])) })
		synctest.Wait()
		equal(t, "points after a start", len(f.names("/a/busy-0", "*.resume*")), 1)
	})
}

func TestABurstToManyLogsPutsOffTheirPoints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, DefaultConfig(), func(o *Options) { o.schedulerChoice = schedulerChoice{} })
		f.dir.writeBacks.appended(f.active(), segment.StretchBytes, &f.readers) // No segment has a stretch of it.
		time.Sleep(writeBackTick / 2)
		f.dir.writeBacks.appendedBytes.Add(burstBytesPerSecond / 10)
		time.Sleep(writeBackTick)
		f.fill(1)
		f.addBacklog(resume.LogBudget, 0)
		synctest.Wait()
		equal(t, "points during the burst", len(f.names("/a/t-0", "*.resume*")), 0)
		time.Sleep(time.Second)
		equal(t, "points after it", len(f.names("/a/t-0", "*.resume*")), 1)
	})
}

func TestAPointHoldsUpNoAppendAndNoAcknowledgement(t *testing.T) {
	f := newFixture(t, denseIndexes())
	f.fill(10)
	syncs := 0
	f.disk.SetHook(func(op memfs.Op, path string) error {
		if op == memfs.OpSync && (strings.HasSuffix(path, "index") || path == resumeFile) {
			syncs++
			f.fill(1)
			f.ok(f.Sync(f.Bounds().End))
		}
		return nil
	})
	f.ok(f.saveResumePoint())
	f.disk.SetHook(nil)
	equal(t, "syncs", syncs, 3)
	equal(t, "resumed", f.killAndResume(), true)
	equal(t, "records", f.count(), 13)
}

// crashWhileSavingPoints cuts the power at every call of two points, and again in some recoveries. The files of the
// random histories seldom span sectors. These do, so they can have holes that a look at their ends does not find.
func crashWhileSavingPoints(t *testing.T, seed uint64, bug plantedBug) error {
	t.Helper()
	f, rng := newFixture(t, denseIndexes()), rand.New(rand.NewPCG(seed, 0))
	var images []*memfs.FS
	f.disk.SetHook(func(op memfs.Op, path string) error {
		if op.Changes() && (op != memfs.OpWrite || !strings.HasSuffix(path, ".log")) {
			images = append(images, f.disk.PowerCut(rng))
		}
		return bug(op, path)
	})
	for range 2 {
		for range 40 {
			time.Sleep(time.Millisecond)
			f.add(transactional(f.Bounds().End, 0, "k=aborted"))
			f.add(marker(f.Bounds().End-1, false))
			time.Sleep(time.Millisecond)
			f.fill(2)
		}
		f.ok(f.saveResumePoint())
	}
	f.disk.SetHook(nil)
	images = append(images, f.disk.PowerCut(rng), f.disk.PowerCut(rng))
	f.ok(f.engine.Close())

	// Whatever recovery makes of a disk, it must make the same of it without the point.
	recovered := func(disk *memfs.FS) string {
		f.disk = disk
		if f.open(); f.Log == nil {
			return "set aside"
		}
		state := fmt.Sprint(f.Bounds(), f.Producers())
		f.ok(f.engine.Close())
		return state + f.indexes()
	}
	for _, image := range images {
		without := image.Kill()
		f.ok(vfs.RemoveIfPresent(without, resumeFile))
		want := recovered(without)
		disks := []*memfs.FS{image.Kill()}
		if rng.IntN(4) == 0 {
			f.disk = image
			disks = append(disks, f.crashesDuring(f.open, func() []*memfs.FS { return []*memfs.FS{image.PowerCut(rng)} })...)
		}
		for _, disk := range disks {
			if got := recovered(disk); got != want {
				return fmt.Errorf("recovered as %s\nand without the point as %s", got, want)
			}
		}
	}
	return nil
}

func TestCrashAtEveryCallOfAResumePoint(t *testing.T) {
	run := func(seeds uint64, bug plantedBug) (err error) {
		for seed := uint64(0); seed < seeds**seedFactor && err == nil; seed++ {
			synctest.Test(t, func(t *testing.T) { err = crashWhileSavingPoints(t, seed, bug) })
		}
		return err
	}
	if err := run(fewerIfShort(3), noBug); err != nil {
		t.Fatal(err)
	}
	for _, suffix := range []string{".log", ".index", ".timeindex"} {
		if run(100, dropping(memfs.OpSync, suffix)) == nil {
			t.Errorf("a point without an fsync of the %s file went unnoticed", suffix)
		}
	}
}

func TestPointsAreSavedBesideEveryOtherChange(t *testing.T) {
	config := compacting()
	config.Durable, config.SegmentBytes, config.Delete, config.RetentionBytes = true, 1000, true, 3000
	f := newFixture(t, config)
	stop := make(chan struct{})
	var saver errgroup.Group
	saver.Go(func() (err error) {
		for err == nil && !sched.IsClosed(stop) {
			err = f.saveResumePoint()
		}
		return err
	})
	for range 50 {
		f.fill(20)
		f.ok(errors.Join(f.Truncate(f.Bounds().End-3), f.Sync(f.Bounds().End)))
		f.clean()
		f.retain()
	}
	close(stop)
	f.ok(errors.Join(saver.Wait(), f.engine.Checkpoint()))
	want := f.state()
	f.kill()
	equal(t, "state", f.state(), want)
}

func TestAChangeWaitsForAPointThatIsBeingSaved(t *testing.T) {
	for name, change := range map[string]func(*fixture) error{
		"deletion":   func(f *fixture) error { return f.engine.Delete(f.partition) },
		"truncation": func(f *fixture) error { return f.Truncate(3) },
		"reset":      func(f *fixture) error { return f.Reset(3) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, denseIndexes())
			f.fill(10)
			var begin sync.Once
			changed := make(chan error, 1)
			f.disk.SetHook(func(op memfs.Op, path string) error {
				if op == memfs.OpCreate && path == resumeFile {
					begin.Do(func() {
						go func() { changed <- change(f) }()
						time.Sleep(20 * time.Millisecond) // A chance to overtake.
					})
				}
				return nil
			})
			f.ok(f.saveResumePoint())
			f.ok(errors.Join(<-changed, f.dir.check()))
			if _, err := f.disk.Stat(resumeFile); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("the point has outlived its records: %v", err)
			}
		})
	}
}
