package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func TestALeaderOnAFullDiskMakesWayOnlyIfOthersCanWriteAndOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memfs.New()
		n := &node{t: t, id: 1, dirs: []string{"/a"}, disk: disk, settings: []string{"min.insync.replicas=2"}}
		n.start()
		defer n.stop()
		epoch := int32(0)
		makesWay := func(inSync ...int32) bool {
			epoch++
			disk.SetCapacity(0)
			tell(role(epoch, inSync...), n)
			disk.SetCapacity(1)
			time.Sleep(2 * reviewPause) // the engine looks at its disk meanwhile
			wantEqual(t, "the write's error", errcode.Of(n.outcome(n.write("refused"))), kerr.KafkaStorageError.Code)
			synctest.Wait()
			disk.SetCapacity(0)
			return errcode.Of(n.take(role(epoch, inSync...))) == kerr.KafkaStorageError.Code
		}
		wantEqual(t, "with no replica to spare", makesWay(1, 2), false)
		wantEqual(t, "with one to spare", makesWay(1, 2, 3), true)
		tell(role(epoch, 2, 3), n)
		wantEqual(t, "elected again at once", makesWay(1, 2, 3), false)
		time.Sleep(yieldInterval)
		wantEqual(t, "elected again later", makesWay(1, 2, 3), true)
	})
}

func TestStatusAndFaultsWaitForNoRoleLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, 1)
		tell(role(0, 1), n)
		wantEqual(t, "leads", n.Statuses()[0].Leads, true)
		p := n.partition()
		must(t, (&follower{p: p, term: p.term}).rewind(func(*engine.Log) error { // which holds the lock alone
			wantEqual(t, "leads, as last seen", n.Statuses()[0].Leads, true)
			for fault := range n.Faults() {
				t.Error(fault)
			}
			return nil
		}))
	})
}
