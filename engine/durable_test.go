package engine

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/errgroup"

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
	grower := f.create(Partition{Topic: "grower"})
	f.commit(grower, "a=1")
	f.commit(grower, "b=2") // The journal's first write makes room for more.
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

// watermarkedImage is what a power cut leaves, and the high watermarks that the logs had shown before.
type watermarkedImage struct {
	disk  *memfs.FS
	shown map[Partition]int64
}

// writeAndCutPower appends to one of the logs, and now and then takes an image.
func (f *fixture) writeAndCutPower(logs []*Log, rng *rand.Rand) (images []watermarkedImage, err error) {
	l := logs[rng.IntN(len(logs))]
	for range 60 {
		result, err := l.Append(plain("k="+strings.Repeat("v", rng.IntN(150))), AppendOptions{})
		l.StartSync()
		if err == nil && rng.IntN(2) == 0 {
			err = l.Sync(result.LastOffset + 1)
		}
		if err != nil {
			return nil, err
		}
		if rng.IntN(15) == 0 {
			shown := map[Partition]int64{}
			for _, l := range logs {
				shown[l.Partition()] = l.Bounds().HighWatermark
			}
			images = append(images, watermarkedImage{f.disk.PowerCut(rng), shown})
		}
	}
	return images, nil
}

// The random histories have one log and one step at a time. Here rolls, large appends, and the
// switching of the journal's files all run beside each other.
func TestPowerCutsAmongConcurrentWriters(t *testing.T) {
	for seed := range fewerIfShort(8) * *seedFactor {
		config := durableConfig()
		config.SegmentBytes = 4000
		f := newFixture(t, config, func(o *Options) { o.maxJournaledBytes, o.journalFileBytes = 200, 16<<10 })
		logs := []*Log{f.Log, f.create(Partition{Topic: "u"}), f.create(Partition{Topic: "v"})}
		var images [6][]watermarkedImage
		var writers errgroup.Group
		for w := range images {
			writers.Go(func() (err error) {
				images[w], err = f.writeAndCutPower(logs, rand.New(rand.NewPCG(seed, uint64(w))))
				return err
			})
		}
		f.ok(writers.Wait())
		for _, image := range slices.Concat(images[:]...) {
			f.ok(f.engine.Close())
			f.disk = image.disk
			f.open()
			for p, shown := range image.shown {
				records, err := consume(f.create(p), ReadToEnd, 1<<20)
				f.ok(err)
				if int64(len(records)) < shown {
					t.Fatalf("seed %d: %s has %d records, and had shown %d", seed, p, len(records), shown)
				}
			}
		}
	}
}
