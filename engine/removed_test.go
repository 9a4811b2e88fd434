package engine

import (
	"errors"
	"testing"
)

// removeClosed removes a file on which the engine has no descriptor.
func (f *fixture) removeClosed(path string) {
	f.t.Helper()
	f.engine.fs.Sweep()
	f.engine.fs.Sweep()
	f.ok(f.disk.Remove(path))
}

func TestASyncOfARemovedFileIsDamageOfItsLogOnly(t *testing.T) {
	for name, c := range map[string]struct {
		base   int64
		damage string
	}{"active": {6, "6-7"}, "rolled": {0, "0-5"}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, smallSegments(), replicated, unthrottled)
			f.fill(7)
			if name == "active" {
				f.ok(f.Sync(7))
			}
			f.fill(1)
			f.SetHighWatermark(8)
			contents, peer := f.contents(ReadToEnd), f.copyAsPeer()
			f.removeClosed(logFile(c.base, ".log"))
			f.fails(f.Sync(8), ErrCorruptLog)
			f.ok(f.dir.check())
			f.settle()
			equal(t, "damage", f.damaged(), c.damage)
			f.ok(errors.Join(f.Sync(8), f.mendAll(peer)))
			f.kill()
			equal(t, "contents", f.contents(ReadToEnd), contents)
		})
	}
}

func TestASyncDoesWithoutARemovedIndex(t *testing.T) {
	f := newFixture(t, smallSegments())
	f.fill(8)
	f.removeClosed(logFile(0, ".index"))
	f.ok(f.Sync(8))
	f.kill()
	equal(t, "records", f.count(), 8)
}

func TestARemovedFileHoldsUpNoOtherLogInASharedSync(t *testing.T) {
	f := newFixture(t, smallSegments(), replicated, unthrottled)
	other := f.create(Partition{Topic: "other"})
	_, err := other.Append(plain("k=v"), AppendOptions{})
	f.ok(err)
	f.fill(2)
	f.removeClosed(logFile(0, ".log"))
	f.ok(f.dir.syncJournaled([]*Log{f.Log, other}))
	equal(t, "synced of the other log", other.Replica().Durable(), 1)
	equal(t, "synced of the damaged log", f.Durable(), 0)
	f.settle()
	equal(t, "damage", f.damaged(), "0-1")
}

func TestAStopThatMissesAFileIsNotClean(t *testing.T) {
	f := newFixture(t, smallSegments())
	f.fill(2)
	f.removeClosed(logFile(0, ".log"))
	equal(t, "it fails", f.engine.Close() != nil, true)
	equal(t, "marks of a clean stop", len(f.names("/a", ".kafka_cleanshutdown")), 0)
}
