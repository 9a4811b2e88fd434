package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs"
)

func TestMendingRunsBesideReadsAndAppends(t *testing.T) {
	damaged := make(chan struct{}, 1)
	f := newScrubFixture(t, scheduled, func(o *Options) {
		o.ScrubInterval = time.Millisecond
		o.OnDamage = func(*Log) {
			select {
			case damaged <- struct{}{}:
			default:
			}
		}
	})
	peer := f.copyAsPeer()
	ctx, stop := context.WithCancel(t.Context())
	var users sync.WaitGroup
	defer users.Wait()
	defer stop()
	users.Go(func() {
		var r Range
		defer r.Release()
		for i := 0; ctx.Err() == nil; i++ {
			err := f.Read(rand.Int64N(20), ReadOptions{MaxBytes: 200, AtLeastOne: true}, &r)
			if i < 100 && err == nil {
				_, err = f.Append(plain("k=v"), AppendOptions{})
			}
			if err != nil && !errors.Is(err, ErrCorruptLog) {
				t.Error(err)
			}
		}
	})
	for round := range int64(6) {
		base := round % 3 * 6
		f.ok(vfs.With(f.disk, logFile(base, ".log"), os.O_WRONLY, func(file vfs.File) error {
			_, err := file.WriteAt([]byte("########"), round*int64(filledSize)+8)
			return err
		}))
		f.Suspect(base)
		for len(f.Damage()) == 0 {
			<-damaged
		}
		f.ok(f.mendAll(peer))
		equal(t, "damage", f.damaged(), "")
	}
	equal(t, "the old records are all there", f.count() >= 20, true)
}
