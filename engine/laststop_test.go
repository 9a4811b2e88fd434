package engine

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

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
