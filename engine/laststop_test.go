package engine

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

func withDurability(durable bool) Config {
	c := DefaultConfig()
	c.Durable = durable
	return c
}

// newMember returns a replica with some committed records, of whose new disk the controller has heard.
func newMember(t *testing.T, durable bool) *fixture {
	t.Helper()
	f := newFixture(t, withDurability(durable), replicated)
	equal(t, "a new disk is not trusted", f.engine.StoppedUncleanly(), true)
	f.ok(f.engine.ForgetUncleanStop())
	f.commitSome()
	return f
}

func (f *fixture) commitSome() {
	f.t.Helper()
	for range 3 {
		f.fill(1)
		if f.Config().Durable {
			f.ok(f.Sync(f.Bounds().End))
		}
	}
	f.AdvanceHighWatermark(f.Bounds().End)
}

func (f *fixture) losePower() {
	f.t.Helper()
	f.disk = f.disk.PowerCut(rand.New(rand.NewPCG(1, 2)))
	f.restart()
}

// loadElsewhere removes what Kafka and earlier releases do when they load the log.
func (f *fixture) loadElsewhere() {
	entries, err := f.disk.ReadDir("/a/t-0")
	f.ok(err)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name, logdir.DeletedStage) {
			f.ok(f.disk.Remove(filepath.Join("/a/t-0", entry.Name)))
		}
	}
}

func (f *fixture) damageJournal() {
	file, err := f.disk.Open(filepath.Join("/a", logdir.JournalFiles[0]), os.O_RDWR)
	f.ok(err)
	_, err = file.WriteAt(make([]byte, 64), vfs.BlockSize)
	f.ok(err)
	f.ok(file.Close())
}

func (f *fixture) removeJournalFile() {
	f.ok(f.disk.Remove(filepath.Join("/a", logdir.JournalFiles[0])))
}

func (f *fixture) overwriteJournal(data []byte) {
	f.ok(vfs.WriteFile(f.disk, filepath.Join("/a", logdir.JournalFiles[0]), data))
}

func (f *fixture) hasToken(p Partition) bool {
	files, err := layout.List(f.disk, filepath.Join("/a", p.String()))
	f.ok(err)
	return len(files.Offsets(logdir.JournalTokenSuffix)) > 0
}

func TestWhichStopsAreUnclean(t *testing.T) {
	const disk, replication, intact, unclean = true, false, false, true
	for name, test := range map[string]struct {
		durable bool
		stop    func(*fixture)
		unclean bool
	}{
		"a clean stop":              {replication, func(f *fixture) { f.restart() }, intact},
		"a kill":                    {replication, func(f *fixture) { f.kill() }, unclean},
		"a kill, then a clean stop": {replication, func(f *fixture) { f.kill(); f.restart() }, unclean},
		"a kill that the controller has heard of": {replication, func(f *fixture) {
			f.kill()
			f.ok(f.engine.ForgetUncleanStop())
			f.restart()
		}, intact},
		"two kills while durable":   {disk, func(f *fixture) { f.kill(); f.kill() }, intact},
		"a power cut while durable": {disk, (*fixture).losePower, intact},
		"another program's crash":   {disk, func(f *fixture) { f.kill(f.loadElsewhere) }, unclean},
		"a damaged journal":         {disk, func(f *fixture) { f.commitSome(); f.kill(f.damageJournal) }, unclean},
		"a new disk":                {disk, func(f *fixture) { f.restart(func() { f.disk = memfs.New() }) }, unclean},
		"a kill while idle":         {disk, func(f *fixture) { f.restart(); f.kill() }, intact},
		"a power cut while idle":    {disk, func(f *fixture) { f.restart(); f.losePower() }, intact},
		"a kill after a truncation": {disk, func(f *fixture) { f.ok(f.Reset(10)); f.kill() }, intact},
		"a kill after a deletion": {disk, func(f *fixture) {
			other := Partition{Topic: "other"}
			_, err := f.engine.Create(other, TopicID{2})
			f.ok(err)
			f.ok(f.engine.Delete(f.Partition()))
			equal(f.t, "a token is left", f.hasToken(other), true)
			f.kill()
		}, intact},
		"a removed journal":  {disk, func(f *fixture) { f.kill(f.removeJournalFile) }, unclean},
		"an emptied journal": {disk, func(f *fixture) { f.kill(func() { f.overwriteJournal(nil) }) }, unclean},
		"a zeroed journal":   {disk, func(f *fixture) { f.kill(func() { f.overwriteJournal(make([]byte, 8*vfs.BlockSize)) }) }, unclean},
		"durable only from this start on": {replication, func(f *fixture) {
			f.opts.Config = func(string) Config { return withDurability(true) }
			f.kill()
		}, unclean},
		"durable only until this start": {disk, func(f *fixture) {
			f.opts.Config = func(string) Config { return withDurability(false) }
			f.kill()
		}, intact},
		"just switched to replication": {disk, func(f *fixture) {
			f.SetConfig(withDurability(false))
			f.losePower()
		}, unclean},
		"just switched to disk": {replication, func(f *fixture) {
			f.SetConfig(withDurability(true))
			f.losePower()
		}, unclean},
		"switched to disk, and synced": {replication, func(f *fixture) {
			f.SetConfig(withDurability(true))
			f.ok(f.dir.renewPromise())
			f.losePower()
			equal(f.t, "end", f.Bounds().End, 3)
		}, intact},
	} {
		t.Run(name, func(t *testing.T) {
			f := newMember(t, test.durable)
			test.stop(f)
			equal(t, "unclean", f.engine.StoppedUncleanly(), test.unclean)
		})
	}
}

func TestShortfallOutlastsRestarts(t *testing.T) {
	f := newMember(t, false)
	f.ok(f.engine.Checkpoint())
	f.kill(func() { f.ok(vfs.WriteFile(f.disk, "/a/t-0/00000000000000000000.log", nil)) })
	f.logged("lost committed records")
	f.ok(f.engine.ForgetUncleanStop())
	f.restart()
	f.losePower()
	equal(t, "shortfall", f.Shortfall(), Shortfall{HighWatermark: 3})
	f.ok(f.engine.ForgetUncleanStop())
	equal(t, "unclean while short", f.engine.StoppedUncleanly(), true)

	f.ok(f.ClearShortfall())
	f.restart()
	equal(t, "shortfall", f.Shortfall(), Shortfall{})
	equal(t, "unclean", f.engine.StoppedUncleanly(), false)

	f.ok(f.MarkReplaced())
	f.restart()
	equal(t, "shortfall", f.Shortfall(), Shortfall{Replaced: true})
}

// Wherever the power fails while the journal is applied and made anew, the next start judges as this one would have.
func TestAPowerCutDuringReplayChangesNoVerdict(t *testing.T) {
	for _, damaged := range []bool{false, true} {
		f := newMember(t, true)
		f.commitSome()
		var cuts []*memfs.FS
		f.kill(func() {
			if damaged {
				f.damageJournal()
				f.ok(vfs.With(f.disk, filepath.Join("/a", logdir.JournalFiles[0]), os.O_RDWR, vfs.File.Sync))
			}
			disk := f.disk
			disk.SetHook(func(op memfs.Op, path string) error {
				if op.Changes() && (strings.Contains(path, "millrace-journal") || strings.Contains(path, logdir.UncleanFile)) {
					for seed := range uint64(8) {
						cuts = append(cuts, disk.PowerCut(rand.New(rand.NewPCG(seed, uint64(len(cuts))))))
					}
				}
				return nil
			})
		})
		f.disk.SetHook(nil)
		equal(t, "some cuts", len(cuts) > 0, true)
		for _, cut := range cuts {
			f.restart(func() { f.disk = cut })
			equal(t, "unclean", f.engine.StoppedUncleanly(), damaged)
		}
	}
}
