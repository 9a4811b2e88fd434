package engine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

func durableConfig() Config {
	c := DefaultConfig()
	c.Durable = true
	return c
}

// commit appends a record and waits for the disk. The first for a log makes it join the journal.
func (f *fixture) commit(l *Log, record string) {
	f.t.Helper()
	result, err := l.Append(plain(record), AppendOptions{})
	f.ok(err)
	f.ok(l.Sync(result.LastOffset + 1))
}

func (f *fixture) cutPower() {
	f.t.Helper()
	f.disk = f.disk.PowerCut(rand.New(rand.NewPCG(1, 1)))
	_ = f.engine.Close() // It still has the old disk, which may have failed.
	f.open()
}

func isJournal(path string) bool { return strings.Contains(path, "millrace-journal") }

func TestSmallAppendsToManyLogsShareOneSync(t *testing.T) {
	f := newFixture(t, durableConfig())
	var logs []*Log
	for i := range int32(100) {
		logs = append(logs, f.create(Partition{Topic: "t", Index: i}))
		f.commit(logs[i], "a=1")
	}
	var synced []string
	f.disk.SetHook(func(op memfs.Op, path string) error {
		if op == memfs.OpSync {
			synced = append(synced, path)
		}
		return nil
	})
	for _, l := range logs {
		_, err := l.Append(plain("b=2"), AppendOptions{})
		f.ok(err)
		equal(t, "the high watermark before the sync", l.Bounds().HighWatermark, 1)
	}
	for _, l := range logs {
		f.ok(l.Sync(2))
		equal(t, "the high watermark after it", l.Bounds().HighWatermark, 2)
	}
	equal(t, "synced", fmt.Sprint(synced), "[/a/millrace-journal-0]")

	synced = nil
	f.commit(logs[0], "large="+strings.Repeat("x", 1<<19))
	equal(t, "synced for a large append", fmt.Sprint(synced), "["+logFile(0, ".log")+"]")
}

func TestACleanStopLeavesNoJournal(t *testing.T) {
	f := newFixture(t, durableConfig())
	f.commit(f.Log, "a=1")
	f.commit(f.Log, "b=2")
	left := func() int { return len(f.names("/a", "*journal*")) + len(f.names("/a/t-0", "*journal*")) }
	equal(t, "a file, and the two of a token", left(), 3)
	f.ok(f.engine.Close())
	equal(t, "files left", left(), 0)
}

func TestAJournalThatCannotBeWrittenGivesWayToTheSegments(t *testing.T) {
	for _, fault := range []error{syscall.ENOSPC, syscall.EMFILE, syscall.EINVAL} {
		f := newFixture(t, durableConfig())
		f.disk.SetHook(func(op memfs.Op, path string) error {
			if op == memfs.OpWrite && isJournal(path) {
				return fault
			}
			return nil
		})
		for _, record := range []string{"a=1", "b=2", "c=3"} {
			f.commit(f.Log, record)
		}
		f.cutPower()
		equal(t, fault.Error(), f.contents(ReadToHighWatermark), "0:a=1 1:b=2 2:c=3")
	}
}

func TestAFailedJournalWriteAcknowledgesNothing(t *testing.T) {
	f := newFixture(t, durableConfig())
	f.commit(f.Log, "a=1")
	f.commit(f.Log, "b=2")
	f.disk.SetHook(func(op memfs.Op, path string) error {
		if op == memfs.OpSync && isJournal(path) {
			return syscall.EIO
		}
		return nil
	})
	f.add(plain("c=3"))
	f.fails(f.Sync(3), ErrOffline)
	equal(t, "the high watermark", f.Bounds().HighWatermark, 2)
	f.cutPower()
	equal(t, "what was acknowledged is there", strings.HasPrefix(f.contents(ReadToEnd), "0:a=1 1:b=2"), true)
}

func TestTurningDurabilityOnCoversEarlierAppends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, durableConfig())
		f.commit(f.Log, "a=1")
		f.SetConfig(DefaultConfig())
		f.add(plain("b=2"))
		f.SetConfig(durableConfig())
		f.add(plain("c=3"))
		f.StartSync()
		synctest.Wait()
		equal(t, "the high watermark", f.Bounds().HighWatermark, 3)
		f.cutPower()
		equal(t, "records", f.contents(ReadToEnd), "0:a=1 1:b=2 2:c=3")
	})
}

// The random histories have one log and one step at a time. Here rolls, large appends, and the
// switching of the journal's files all run beside each other.
func TestPowerCutsAmongConcurrentWriters(t *testing.T) {
	const writers, appends = 6, 60
	for seed := range fewerIfShort(16) * *seedFactor {
		config := durableConfig()
		config.SegmentBytes = 4000
		f := newFixture(t, config, func(o *Options) { o.maxJournaledBytes, o.journalFileBytes = 200, 16<<10 })
		var logs [writers / 2]*Log
		for i := range logs {
			logs[i] = f.create(Partition{Topic: "t", Index: int32(i)})
		}
		type image struct {
			disk *memfs.FS
			seen [len(logs)]int64
		}
		var images []image
		var running sync.WaitGroup
		var imagesMu sync.Mutex
		for w := range writers {
			running.Go(func() {
				l, rng := logs[w%len(logs)], rand.New(rand.NewPCG(seed, uint64(w)))
				for range appends {
					result, err := l.Append(plain("k="+strings.Repeat("v", rng.IntN(150))), AppendOptions{})
					l.StartSync()
					if err == nil && rng.IntN(2) == 0 {
						err = l.Sync(result.LastOffset + 1)
					}
					if err != nil {
						t.Error(err)
					}
					if rng.IntN(15) > 0 {
						continue
					}
					var cut image
					for i, l := range logs {
						cut.seen[i] = l.Bounds().HighWatermark
					}
					cut.disk = f.disk.PowerCut(rng)
					imagesMu.Lock()
					images = append(images, cut)
					imagesMu.Unlock()
				}
			})
		}
		running.Wait()
		for _, cut := range images {
			f.ok(f.engine.Close())
			f.disk = cut.disk
			f.open()
			for i, seen := range cut.seen {
				l, err := f.engine.Create(logs[i].Partition(), testTopicID)
				f.ok(err)
				records, err := consume(l, ReadToEnd, 1<<20)
				if int64(len(records)) < seen {
					err = errors.Join(err, fmt.Errorf("seed %d: %s has %d records, and had shown %d", seed, l.Partition(), len(records), seen))
				}
				f.ok(err)
			}
		}
	}
}
