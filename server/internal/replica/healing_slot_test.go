package replica

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

func TestAHealingGivesUpItsSlotWhenItsDirectoryStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memfs.New()
		options := engine.Options{Dirs: []string{"/a"}, StallTimeout: time.Second, Logger: slog.New(slog.DiscardHandler)}
		vfs.Choose(&options, disk)
		logs, err := engine.Open(t.Context(), options)
		must(t, err)
		defer func() { must(t, logs.Close()) }()
		_, err = logs.Create(t0, topicID)
		must(t, err)
		m := &Manager{opts: Options{Engine: logs}}
		m.healer = newHealer(m)
		h := healing{m: m, p: &Partition{id: t0}}

		ctx, release := h.takeSlot(t.Context())
		time.Sleep(5 * time.Second)
		wantEqual(t, "slots taken", len(m.healer.slots), 1)

		stall, thawed := logs.NextStall("/a"), make(chan struct{})
		disk.SetHook(func(memfs.Op, string) error { <-thawed; return nil })
		<-ctx.Done()
		synctest.Wait()
		wantEqual(t, "slots taken during the stall", len(m.healer.slots), 0)
		close(thawed)
		release()
		<-stall.Ended()
	})
}
