package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

func TestLockSaysWhatToChange(t *testing.T) {
	f := onDisk(t, DefaultConfig())
	file := filepath.Join(t.TempDir(), "file")
	f.ok(os.WriteFile(file, nil, 0o600))
	for want, dirs := range map[string][]string{
		"locked by another process": {t.TempDir(), f.Dir()},
		"cannot be used":            {filepath.Join(file, "below")},
		"listed twice":              {"data", "./data/"},
		"no log directory":          nil,
	} {
		_, err := Lock(Options{Dirs: dirs})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "log.dirs") || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want one line with %q", err, want)
		}
	}
}

func TestTopicIDsAndNames(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.fill(3)
	f.restart()
	_, err := f.engine.Create(testPartition, TopicID{2})
	f.fails(err, ErrTopicIDMismatch)
	for _, p := range []Partition{{Topic: "../up"}, {Topic: "a b"}, {Topic: ""}, {Topic: "t", Index: -1}, {Topic: strings.Repeat("t", 250)}} {
		if _, err := f.engine.Create(p, testTopicID); err == nil {
			t.Errorf("created %q", p)
		}
	}
	equal(t, "offline", f.engine.Dirs()[0].Offline, false)

	old := f.Log
	f.ok(f.engine.Delete(testPartition))
	_, err = f.engine.Log(testPartition)
	f.fails(err, ErrNoLog)
	_, err = old.Append(plain("k=v"), AppendOptions{})
	f.fails(err, ErrClosed)
	f.ok(old.flushIfDue(time.Now())) // A flush that races a deletion is no disk fault.
	f.fails(old.flushRolled(), ErrClosed)
	equal(t, "a new log of the same name", f.create(testPartition).Bounds(), Bounds{})
}

func TestThousandsOfLogsShareSyncsAndDescriptors(t *testing.T) {
	const logs = 1000
	f := newFixture(t, DefaultConfig(), func(o *Options) { o.MaxOpenFiles, o.MaxMappings = 50, 20 })
	syncs := f.countCalls(memfs.OpSync, "")
	var creators sync.WaitGroup
	for range 4 {
		creators.Go(func() {
			for i := range int32(logs) {
				l, err := f.engine.Create(Partition{Topic: "t", Index: i}, testTopicID)
				if err != nil || l.Replica().BeginEpoch(1) != nil {
					t.Error("create failed:", err)
				}
			}
		})
	}
	creators.Wait()
	equal(t, "syncs to create", syncs.Load(), 0)
	for _, f.Log = range f.engine.Logs() {
		f.fill(1)
		equal(t, "records", f.count()+f.count()+f.count(), 3)
	}
	if files, mappings := f.engine.fs.Usage(); files > 50 || mappings > 20 {
		t.Errorf("%d descriptors and %d mappings are cached", files, mappings)
	}
	f.restart(func() { f.disk = f.disk.PowerCut(rand.New(rand.NewPCG(1, 1))) })
	equal(t, "few syncs in all", syncs.Load() < 10, true)
	equal(t, "logs", len(f.engine.Logs()), logs)
	for _, f.Log = range f.engine.Logs() {
		equal(t, "records", f.count(), 1)
	}
}

func TestAFailedSyncTakesOnlyItsDirectoryOffline(t *testing.T) {
	failed := make(chan string, 2)
	f := newFixture(t, DefaultConfig(), twoDirs, func(o *Options) { o.OnDirFailure = func(dir string, _ error) { failed <- dir } })
	other := f.create(Partition{Topic: "u"})
	equal(t, "placement", f.Dir()+other.Dir(), "/a/b")
	f.fill(1)
	f.failCalls(memfs.OpSync, ".log", syscall.ENOSPC)
	f.fails(f.Sync(1), ErrOffline)
	f.disk.SetHook(nil)
	f.fails(f.Sync(1), ErrOffline) // A retry might succeed, and prove nothing.
	f.refused(plain("k=v"), AppendOptions{}, ErrOffline)
	_, err := f.engine.Create(testPartition, testTopicID)
	f.fails(err, ErrOffline)
	equal(t, "reported", <-failed, "/a")
	equal(t, "directory", f.engine.Dirs()[0], DirInfo{Path: "/a", Offline: true, TotalBytes: -1, UsableBytes: -1})

	f.Log = f.create(Partition{Topic: "v"})
	f.fill(1)
	equal(t, "placement", f.Dir(), "/b")
	f.ok(f.engine.Close())
	equal(t, "clean markers", fmt.Sprint(f.names("/a", ".kafka*"), f.names("/b", ".kafka*")), "[] [.kafka_cleanshutdown]")

	f.failCalls(memfs.OpRead, "/a/t-0", syscall.EIO)
	f.open()
	equal(t, "reported at load", <-failed, "/a")
	_, err = f.engine.Log(testPartition)
	f.fails(err, ErrOffline)
	equal(t, "logs in service", len(f.engine.Logs()), 2)
}

func TestAPartitionInTwoDirectoriesStopsTheLoad(t *testing.T) {
	f := newFixture(t, DefaultConfig(), twoDirs)
	f.ok(errors.Join(f.engine.Close(), f.disk.Mkdir("/b/t-0")))
	if _, err := Open(context.Background(), f.opts); err == nil || !strings.Contains(err.Error(), "both /a/t-0 and /b/t-0") {
		t.Fatalf("got %v", err)
	}
	equal(t, "the clean marker is untouched", len(f.names("/a", ".kafka*")), 1)
}

func TestMovingALog(t *testing.T) {
	f := newFixture(t, smallSegments(), twoDirs, replicated)
	f.engine.PreferDir(Partition{Topic: "u"}, "/a/")
	equal(t, "preferred", f.create(Partition{Topic: "u"}).Dir(), "/a")
	f.fill(10)
	future, err := f.engine.CreateFuture(testPartition, "/b")
	f.ok(err)
	f.ok(copyLog(future, f.Log))
	f.fill(5)
	f.restart()
	_, err = f.engine.PromoteFuture(testPartition)
	f.fails(err, ErrOffsetOutOfRange)

	f.AdvanceHighWatermark(12)
	f.ok(errors.Join(f.BeginEpoch(3), copyLog(f.engine.Future(testPartition), f.Log)))
	old := f.Log
	f.Log, err = f.engine.PromoteFuture(testPartition)
	f.ok(err)
	f.fails(old.Read(0, ReadOptions{}, new(Range)), ErrClosed)
	equal(t, "bounds", f.Bounds(), Bounds{LastStable: 12, HighWatermark: 12, End: 15})
	equal(t, "epoch", f.EpochAt(15), 3)
	f.fill(10)
	f.restart()
	equal(t, "directory", f.Dir(), "/b")
	equal(t, "records", f.count(), 25)

	_, err = f.engine.CreateFuture(testPartition, "/a")
	f.ok(errors.Join(err, f.engine.Delete(testPartition)))
	f.restart()
	equal(t, "logs", len(f.engine.Logs()), 1)
}

func TestAFullDiskIsNotAFailedDisk(t *testing.T) {
	config := DefaultConfig()
	config.SegmentBytes = 100_000
	f := newFixture(t, config, func(o *Options) { o.ReserveBytes = 100_000 })
	f.disk.SetCapacity(1_000_000)
	f.restart()
	kept := Partition{Topic: "kept"}
	f.create(kept)
	stuff := func(opts AppendOptions) (n int) {
		for ; ; n++ {
			if _, err := f.Append(plain("k="+strings.Repeat("v", 5000)), opts); err != nil {
				f.fails(err, ErrDiskFull)
				return n
			}
		}
	}
	acked := stuff(AppendOptions{})
	equal(t, "the reserve is left", f.engine.Dirs()[0].UsableBytes >= 100_000, true)
	f.logged("the disk is full")
	internal := stuff(AppendOptions{Internal: true})
	equal(t, "coordinators use the reserve", internal >= 19, true)

	f.disk.SetCapacity(1) // Somebody else takes the rest.
	for _, restart := range []func(...func()){f.kill, f.restart} {
		restart()
		equal(t, "records", f.count(), acked+internal)
		equal(t, "appended", stuff(AppendOptions{}), 0)
	}
	f.disk.SetCapacity(1_000_000)
	f.ok(errors.Join(f.engine.Delete(testPartition), f.dir.reap(context.Background(), time.Now())))
	f.Log = f.create(kept)
	equal(t, "appends resume", stuff(AppendOptions{}) > 170, true)

	config.RetentionBytes = 0
	f.SetConfig(config)
	f.disk.SetCapacity(1)
	f.fails(f.dir.enforceRetention(context.Background(), time.Now()), ErrDiskFull)
	equal(t, "retention frees space without a checkpoint", f.Size() <= config.SegmentBytes, true)
}

func TestScheduledWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := smallSegments()
		config.Retention, config.SegmentAge, config.FlushInterval = 3*time.Hour, time.Hour, 10*time.Second
		f := newFixture(t, config, func(o *Options) {
			sched.Choose(o, nil)
			o.ProducerExpiration, o.FlushCheckInterval = 5*time.Hour, 5*time.Second
		})
		wait := func(d time.Duration) {
			time.Sleep(d)
			synctest.Wait()
		}
		f.add(idempotent(1, 0, 0, "k=v"))
		f.fill(7)
		wait(0)
		equal(t, "synced after a roll", f.marks().RecoveryPoint, 6)
		wait(time.Minute + time.Second)
		checkpoint, err := vfs.ReadFile(f.disk, "/a/recovery-point-offset-checkpoint")
		f.ok(err)
		equal(t, "flushed by time and checkpointed", string(checkpoint), "0\n1\nt 0 8\n")
		wait(2 * time.Hour)
		equal(t, "segments after an idle roll", len(f.SegmentStarts()), 3)
		wait(time.Hour)
		equal(t, "bounds after retention", f.Bounds(), Bounds{8, 8, 8, 8})
		equal(t, "files awaiting deletion", len(f.names("/a/t-0", "*.log.deleted")), 2)
		wait(time.Minute)
		equal(t, "files awaiting deletion", len(f.names("/a/t-0", "*.deleted")), 0)
		equal(t, "producers", len(f.Producers()), 1)
		f.ok(f.engine.Delete(Partition{Topic: "none"}))
		wait(3 * time.Hour)
		equal(t, "producers", len(f.Producers()), 0)
		files, _ := f.engine.fs.Usage()
		equal(t, "descriptors of an idle engine", files, 0)

		f.ok(f.engine.Delete(testPartition))
		f.restart()
		equal(t, "directories awaiting deletion", len(f.names("/a", "t-0.*-delete")), 1)
		wait(2 * time.Minute)
		equal(t, "directories awaiting deletion", len(f.names("/a", "t-0*")), 0)
	})
}

func TestRetentionBySizeKeepsAtLeastTheLimit(t *testing.T) {
	config := smallSegments()
	config.RetentionBytes = int64(9 * len(plain("k000=value")))
	f := newFixture(t, config)
	f.fill(20)
	f.retain()
	equal(t, "start", f.Bounds().Start, 6)
	config.Delete, config.Compact, config.RetentionBytes = false, true, 0
	f.SetConfig(config)
	f.ok(f.AdvanceStart(13))
	f.retain()
	equal(t, "first segment of a compacted log", f.SegmentStarts()[0].Offset, 12)
}

func TestAFlushThatRacesADeletionIsNoDiskFault(t *testing.T) {
	f := newFixture(t, smallSegments())
	for range 50 {
		f.fill(8)
		l := f.Log
		var flusher sync.WaitGroup
		flusher.Go(func() {
			for _, err := range []error{l.flushRolled(), l.Sync(8)} {
				if err != nil && !errors.Is(err, ErrClosed) {
					t.Error(err)
				}
			}
		})
		f.ok(f.engine.Delete(testPartition))
		flusher.Wait()
		f.Log = f.create(testPartition)
	}
	equal(t, "offline", f.engine.Dirs()[0].Offline, false)
}
