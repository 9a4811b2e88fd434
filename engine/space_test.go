package engine

import (
	"context"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

// fillToTheBrim has the disk make no file until the ballast is removed, as a full XFS does.
func (f *fixture) fillToTheBrim() {
	var spent atomic.Bool
	f.disk.SetHook(func(op memfs.Op, path string) error {
		if op == memfs.OpRemove && path == "/a/"+logdir.BallastFile {
			spent.Store(true)
		}
		if op == memfs.OpCreate && !spent.Load() {
			return syscall.ENOSPC
		}
		return nil
	})
}

func TestTheBallastPaysForAStartAndIsThenMadeAgain(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.fill(3)
	for range 2 {
		f.restart(f.fillToTheBrim)
		equal(t, "records", f.count(), 3)
	}
}

func TestTheBallastPaysForDeletingTheActiveSegment(t *testing.T) {
	config := DefaultConfig()
	config.Delete = true
	f := newFixture(t, config)
	f.fill(3)
	f.fillToTheBrim()
	f.ok(f.AdvanceStart(3))
	f.ok(f.SaveStart())

	f.ok(f.dir.reap(context.Background(), time.Now()))
	f.fillToTheBrim()
	f.retain()
	equal(t, "bytes", f.Size(), 0)
}

func TestAFullDiskGetsItsSpaceBackWithinSeconds(t *testing.T) {
	for name, free := range map[string]func(*fixture){
		"deleted records": func(f *fixture) { f.ok(f.AdvanceStart(f.Bounds().End)) },
		"a lower retention": func(f *fixture) {
			config := f.Config()
			config.RetentionBytes = 1
			f.SetConfig(config)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				config := smallSegments()
				config.Delete = true
				f := newFixture(t, config, func(o *Options) {
					o.ReserveBytes = 10_000
					sched.Choose(o, nil)
				})
				f.fill(200)
				time.Sleep(time.Minute) // The first round of retention is over.
				f.disk.SetCapacity(1 << 20)
				space, err := f.disk.Space("/a")
				f.ok(err)
				f.ok(vfs.WriteFile(f.disk, "/other", make([]byte, space.UsableBytes-9000)))
				time.Sleep(2 * time.Second)
				_, err = f.Append(plain("k=v"), AppendOptions{})
				f.fails(err, ErrDiskFull)

				free(f)
				time.Sleep(5 * time.Second)
				f.fill(1)
			})
		})
	}
}
