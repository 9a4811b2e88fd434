package engine

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

func cutOff(n int) func([]byte) []byte {
	return func(data []byte) []byte { return data[:max(len(data)-n, 0)] }
}

func pad(n int) func([]byte) []byte {
	return func(data []byte) []byte { return append(data, make([]byte, n)...) }
}

func TestATornTailIsCutAndKept(t *testing.T) {
	for name, c := range map[string]struct {
		base int64
		tear func([]byte) []byte
		end  int64
		kept int
	}{
		"half a batch":               {12, cutOff(30), 15, 1},
		"preallocated zeros":         {12, pad(5000), 16, 0},
		"zeros in a rolled segment":  {6, pad(5000), 16, 0},
		"a hole with batches after":  {6, flip(100), 7, 2},
		"whole batches lost at roll": {6, cutOff(2 * len(plain("k000=value"))), 10, 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, smallSegments())
			f.fill(16)
			f.kill(func() { f.edit(logFile(c.base, ".log"), c.tear) })
			equal(t, "end", f.Bounds().End, c.end)
			equal(t, "files of cut bytes", len(f.names("/a/t-0", "*.cut")), c.kept)
			f.fill(10)
			f.restart()
			equal(t, "records", f.count(), int(c.end)+10)
		})
	}
}

func TestDamageToSyncedDataSetsOnlyThatLogAside(t *testing.T) {
	size := len(plain("k000=value"))
	for name, position := range map[string]int{"payload": 70, "length": 10, "offset": 6, "magic": batch.MagicPosition} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, DefaultConfig())
			other := Partition{Topic: "other"}
			f.create(other)
			f.fill(10)
			f.ok(errors.Join(f.Sync(10), f.engine.Checkpoint()))
			f.kill(func() { f.edit(logFile(0, ".log"), flip(3*size+position)) })
			for range 2 { // A clean stop does not make it forgotten.
				_, err := f.engine.Log(testPartition)
				f.fails(err, ErrOffline)
				_, err = f.engine.Create(testPartition, testTopicID)
				f.fails(err, ErrOffline)
				equal(t, "damaged", fmt.Sprint(f.engine.Damaged()), "[t-0]")
				equal(t, "in service", f.engine.Logs()[0].Partition(), other)
				f.restart()
			}
			f.logged("millrace log repair /a/t-0")

			broken := f.disk.Kill()
			f.restart(func() { f.edit(logFile(0, ".log"), flip(3*size+position)) })
			equal(t, "records once the file is mended", f.count(), 10)
			equal(t, "orders to recover", len(f.names("/a/t-0", "*.recover")), 0)

			f.restart(func() { f.disk = broken })
			f.ok(f.engine.Discard(testPartition))
			equal(t, "a fresh log", f.create(testPartition).Bounds(), Bounds{})
			f.restart()
			equal(t, "kept", len(f.names("/a", "t-0.*-stray")), 1)
		})
	}
}

func TestSideFilesHeal(t *testing.T) {
	garble := func(data []byte) []byte { return []byte(strings.Repeat("\xf7", max(len(data), 24))) }
	for _, pattern := range []string{
		"t-0/*.index", "t-0/*.timeindex", "t-0/*.txnindex", "t-0/*.snapshot", "t-0/leader-epoch-checkpoint", "t-0/partition.metadata",
		"./*-offset-checkpoint",
	} {
		for name, harm := range map[string]func([]byte) []byte{"deleted": nil, "garbled": garble, "padded": pad(816), "cut short": cutOff(3)} {
			t.Run(pattern+" "+name, func(t *testing.T) { testHealing(t, pattern, harm) })
		}
	}
}

func testHealing(t *testing.T, pattern string, harm func([]byte) []byte) {
	t.Helper()
	f := newFixture(t, smallSegments())
	for i := range int32(8) {
		f.ok(f.BeginEpoch(i))
		f.add(transactional(1, i, "k=v"))
		f.fill(2)
		f.add(marker(1, i%2 == 0))
	}
	state := func() string {
		records, err := consume(f.Log, ReadCommitted, 100)
		f.ok(errors.Join(err, compareLookUps(f.Log, records)))
		return fmt.Sprint(records, f.Bounds(), f.Producers())
	}
	want := state()
	dir, glob, _ := strings.Cut(pattern, "/")
	f.restart(func() {
		for _, name := range f.names("/a/"+dir, glob) {
			if path := "/a/" + dir + "/" + name; harm == nil {
				f.ok(f.disk.Remove(path))
			} else {
				f.edit(path, harm)
			}
		}
	})
	equal(t, "healed", state(), want)
	equal(t, "topic id", f.create(testPartition).TopicID(), testTopicID)
	warnings := strings.Count(f.output.String(), "level=WARN")
	f.restart()
	equal(t, "after another restart", state(), want)
	equal(t, "warnings after another restart", strings.Count(f.output.String(), "level=WARN"), warnings)
}

func TestReadsHealAnIndexAndReportDamagedBatches(t *testing.T) {
	config := DefaultConfig()
	config.IndexIntervalBytes = 100
	f := newFixture(t, config)
	f.fill(40)
	size := len(plain("k000=value"))
	f.restart(func() { f.edit(logFile(0, ".index"), flip(5*8+7)) })
	var r Range
	defer r.Release()
	for offset := int64(39); offset >= 0; offset-- { // A reader that goes forward needs no index.
		f.ok(f.Read(offset, ReadOptions{AtLeastOne: true}, &r))
		_, position := r.File()
		equal(t, "position", position, offset*int64(size))
	}
	r.Release()
	records, err := consume(f.Log, ReadToEnd, 1)
	f.ok(err)
	equal(t, "records", len(records), 40)
	f.logged("rebuilt an offset index")

	f.restart(func() { f.edit(logFile(0, ".log"), flip(9*size+8)) })
	f.fails(f.Read(9, ReadOptions{MaxBytes: 1}, &r), ErrCorruptLog)
	f.ok(f.Read(30, ReadOptions{MaxBytes: 1000}, &r))
}

func TestStrayNamesAreLeftAlone(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.restart(func() {
		for _, name := range []string{"lost+found", "remote-log-index-cache", "__cluster_metadata-0", "t-x", "t-01"} {
			f.ok(f.disk.Mkdir("/a/" + name))
		}
		f.ok(vfs.WriteFile(f.disk, logFile(0, ".log.repair"), nil))
	})
	equal(t, "logs", len(f.engine.Logs()), 1)
	equal(t, "unknown files", len(f.names("/a/t-0", "*.repair")), 1)
	f.logged("lost+found")
}

func TestOnRecoveryIsCalledOnlyAfterACrash(t *testing.T) {
	calls := 0
	f := newFixture(t, DefaultConfig(), func(o *Options) { o.OnRecovery = func() { calls++ } })
	f.restart()
	equal(t, "calls after a clean stop", calls, 0)
	equal(t, "marker while running", len(f.names("/a", ".kafka_cleanshutdown")), 0)
	f.kill()
	equal(t, "calls after a crash", calls, 1)
}

func TestAnInterruptedRecoveryResumes(t *testing.T) {
	f := newFixture(t, DefaultConfig(), func(o *Options) { o.progressInterval = always })
	for i := range int32(6) {
		f.Log = f.create(Partition{Topic: "t", Index: i})
		f.fill(3)
	}
	f.disk = f.disk.Kill()
	var interrupted *memfs.FS
	f.disk.SetHook(func(_ memfs.Op, path string) error {
		if path == "/a/t-4" && interrupted == nil {
			interrupted = f.disk.Kill()
		}
		return nil
	})
	f.restart()
	f.logged(`msg="loading logs" dir=/a done=4 of=6`)

	f.disk = interrupted
	rebuilt := f.countCalls(memfs.OpCreate, ".index")
	f.restart()
	equal(t, "logs recovered again", rebuilt.Load(), 2)
	equal(t, "records", f.count(), 3)
	equal(t, "progress files", len(f.names("/a", logdir.RecoveredCheckpoint+"*")), 0)
}

func TestRecoveryResumesWithinALongLog(t *testing.T) {
	f := newFixture(t, smallSegments(), func(o *Options) { o.progressInterval = always })
	f.fill(60)
	f.disk = f.disk.Kill()
	var interrupted *memfs.FS
	f.disk.SetHook(func(_ memfs.Op, path string) error {
		if path == logFile(42, ".index") && interrupted == nil {
			interrupted = f.disk.Kill()
		}
		return nil
	})
	f.restart()
	f.disk = interrupted
	rebuilt := f.countCalls(memfs.OpCreate, ".index")
	f.restart()
	equal(t, "segments recovered again", rebuilt.Load(), 3)
	equal(t, "records", f.count(), 60)
}

func TestACancelledLoadMarksNothingClean(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.fill(1)
	f.opts.fs = f.disk.Kill()
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_, err := Open(ctx, f.opts)
	f.fails(err, context.Canceled)
	f.disk = f.opts.fs.(*memfs.FS)
	equal(t, "marker and lock", len(f.names("/a", ".*")), 0)
}

// legacyMessage is an uncompressed message of magic 0 or 1.
func legacyMessage(magic byte, offset int64, key, value string) []byte {
	body := []byte{magic, 0}
	if magic == 1 {
		body = binary.BigEndian.AppendUint64(body, uint64(time.Now().UnixMilli()))
	}
	for _, field := range []string{key, value} {
		body = append(binary.BigEndian.AppendUint32(body, uint32(len(field))), field...)
	}
	prefix := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, uint64(offset)), uint32(4+len(body)))
	return append(binary.BigEndian.AppendUint32(prefix, crc32.ChecksumIEEE(body)), body...)
}

func TestOldFormatsAreRecoveredServedReplicatedAndCompacted(t *testing.T) {
	config := compacting()
	config.Delete = true
	f := newFixture(t, config)
	wrapper, err := batch.DownConvert(nil, build(batch.Builder{BaseOffset: 3, Codec: batch.Gzip}, "b=2", "c=1", "d=1"), 1, 0, 1<<20)
	f.ok(err)
	old := slices.Concat(legacyMessage(0, 0, "a", "1"), legacyMessage(0, 1, "b", "1"), legacyMessage(1, 2, "e", "1"), wrapper)
	f.kill(func() { f.ok(vfs.WriteFile(f.disk, logFile(0, ".log"), old)) })
	f.add(plain("c=2", "e=2"))
	const all = "0:a=1 1:b=1 2:e=1 3:b=2 4:c=1 5:d=1 6:c=2 7:e=2"
	equal(t, "contents", f.contents(ReadCommitted), all)

	leader := f.Log
	f.Log = f.create(Partition{Topic: "copy"})
	f.ok(copyLog(f.Log, leader))
	equal(t, "a follower's contents", f.contents(ReadCommitted), all)

	f.restart()
	f.rollNow()
	f.clean()
	f.retain()
	f.restart()
	equal(t, "compacted", f.contents(ReadCommitted), "0:a=1 3:b=2 5:d=1 6:c=2 7:e=2")
}

// FuzzLoad gives the engine any bytes as any file of a partition. It may set
// the log aside, but must neither panic, nor hang, nor fail the directory.
func FuzzLoad(f *testing.F) {
	fx := newFixture(f, smallSegments())
	fx.add(transactional(1, 0, "k=v"))
	fx.add(marker(1, false))
	fx.fill(8)
	fx.ok(fx.flushRolled())
	killed := fx.disk.Kill()
	fx.ok(fx.engine.Close())
	paths := []string{logFile(0, ".log.swap")}
	for _, dir := range []string{"/a/t-0", "/a"} {
		for _, name := range slices.DeleteFunc(fx.names(dir, "*"), func(name string) bool { return name == "t-0" }) {
			data, err := vfs.ReadFile(fx.disk, dir+"/"+name)
			fx.ok(err)
			f.Add(uint8(len(paths)), len(paths)%2 == 0, data)
			paths = append(paths, dir+"/"+name)
		}
	}
	f.Fuzz(func(t *testing.T, file uint8, clean bool, data []byte) {
		g := &fixture{t: t, disk: killed.Kill(), opts: manualOptions(nil, smallSegments(), "/a")}
		if clean {
			g.disk = fx.disk.Kill()
		}
		g.ok(vfs.WriteFile(g.disk, paths[int(file)%len(paths)], data))
		if g.open(); g.Log != nil {
			_, _ = consume(g.Log, ReadCommitted, 100) // Errors are fine.
			_, _, _ = g.MaxTimestamp()
			g.fill(1)
		}
		equal(t, "offline", g.engine.Dirs()[0].Offline, false)
	})
}

func TestARestartWaitsForFewSyncs(t *testing.T) {
	const logs, syncTime = 64, 2 * time.Millisecond
	synctest.Test(t, func(t *testing.T) {
		config := DefaultConfig()
		config.Durable = true
		f := newFixture(t, config)
		appendToAll := func() {
			for i := range int32(logs) {
				f.Log = f.create(Partition{Topic: "t", Index: i})
				f.fill(1)
			}
			for _, l := range f.engine.Logs() {
				f.ok(l.Sync(l.Bounds().End))
			}
		}
		appendToAll()
		appendToAll()
		f.disk = f.disk.Kill()
		var syncs atomic.Int64
		f.disk.SetHook(func(op memfs.Op, path string) error {
			if op == memfs.OpSync || op == memfs.OpSyncDir {
				time.Sleep(syncTime)
			}
			if (op == memfs.OpSync || op == memfs.OpSyncDir) && strings.HasPrefix(path, "/a/t-") {
				syncs.Add(1)
			}
			return nil
		})
		began := time.Now()
		f.restart()
		appendToAll()
		if waited := time.Since(began) / syncTime; waited > 20 {
			t.Errorf("the first acknowledgements waited for %d syncs in a row", waited)
		}
		// One after the journal's replay, and one each for the batches and the names after recovery.
		equal(t, "syncs for each log", syncs.Load()/logs, 3)
	})
}
