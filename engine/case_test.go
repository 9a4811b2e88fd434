package engine

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

var upperPartition = Partition{Topic: "T", Index: 0}

// newCaseFixture has t-0 in /a, and an empty /b, on a disk that ignores case.
func newCaseFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, disk: memfs.NewIgnoringCase(), output: &logOutput{}}
	f.opts = manualOptions(f.disk, smallSegments(), "/a", "/b")
	f.open()
	f.Log = f.create(testPartition)
	return f
}

func (f *fixture) wantNameRefused(err error) {
	f.t.Helper()
	if !errors.Is(err, fs.ErrExist) || len(f.engine.liveDirs()) != 2 {
		f.t.Fatalf("got %v, with %d of 2 directories online", err, len(f.engine.liveDirs()))
	}
}

func (f *fixture) wantLogIn(p Partition, dir string) {
	f.t.Helper()
	l, err := f.engine.Log(p)
	f.ok(err)
	f.ok(l.check())
	if l.Dir() != dir {
		f.t.Errorf("%s is in %s, want %s", p, l.Dir(), dir)
	}
}

func TestALogDoesNotTakeTheDirectoryOfOneInAnotherCase(t *testing.T) {
	f := newCaseFixture(t)
	f.engine.PreferDir(upperPartition, "/a")
	_, err := f.engine.Create(upperPartition, TopicID{2})
	f.wantNameRefused(err)
	f.ok(f.engine.Delete(upperPartition))
	f.ok(f.engine.Close())
	f.open()
	f.wantLogIn(testPartition, "/a")
}

func TestALogIsNotMovedOntoOneInAnotherCase(t *testing.T) {
	f := newCaseFixture(t)
	f.create(upperPartition)
	_, err := f.engine.CreateFuture(upperPartition, "/a")
	f.wantNameRefused(err)
	f.wantLogIn(upperPartition, "/b")
}

func TestAMoveDoesNotEndOnALogInAnotherCase(t *testing.T) {
	f := newCaseFixture(t)
	_, err := f.engine.CreateFuture(testPartition, "/b")
	f.ok(err)
	f.engine.PreferDir(upperPartition, "/b")
	f.create(upperPartition)
	_, err = f.engine.PromoteFuture(testPartition)
	f.wantNameRefused(err)
	f.wantLogIn(testPartition, "/a")

	// A move that got as far as removing the old copy keeps the new one, and harms no other log.
	f.ok(f.engine.Close())
	f.ok(f.disk.RemoveAll("/a/t-0"))
	f.open()
	f.wantLogIn(upperPartition, "/b")
	if f.engine.Future(testPartition) == nil {
		t.Error("the future log is gone")
	}
}
