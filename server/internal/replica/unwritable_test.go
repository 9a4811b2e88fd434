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

// fullLeader is broker 1, on a disk that is full whenever it is written to.
type fullLeader struct {
	*node
	disk  *memfs.FS
	epoch int32
}

func newFullLeader(t *testing.T) *fullLeader {
	t.Helper()
	disk := memfs.New()
	n := &node{t: t, id: 1, dirs: []string{"/a"}, disk: disk, settings: []string{"min.insync.replicas=2"}}
	n.start()
	t.Cleanup(n.stop)
	return &fullLeader{node: n, disk: disk}
}

// refuseWrite begins an epoch, in which a write finds the disk full just after these followers have fetched.
func (l *fullLeader) refuseWrite(inSync []int32, fetching ...int32) {
	l.epoch++
	tell(role(l.epoch, inSync...), l.node)
	l.disk.SetCapacity(1)
	defer l.disk.SetCapacity(0)
	time.Sleep(2 * reviewPause) // the engine looks at its disk meanwhile
	for _, id := range fetching {
		must(l.t, l.partition().Read(&Read{FetchPosition: anyEpoch, Follower: id, Arrived: true}, new(Fetched)))
	}
	wantEqual(l.t, "the write's error", errcode.Of(l.outcome(l.write("refused"))), kerr.KafkaStorageError.Code)
	synctest.Wait()
}

// makesWay sends the role again.
func (l *fullLeader) makesWay(inSync ...int32) bool {
	return errcode.Of(l.take(role(l.epoch, inSync...))) == kerr.KafkaStorageError.Code
}

func TestALeaderOnAFullDiskMakesWayOnlyIfOthersCanWriteAndOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newFullLeader(t)
		makesWay := func(inSync ...int32) bool {
			l.refuseWrite(inSync, inSync[1:]...)
			return l.makesWay(inSync...)
		}
		wantEqual(t, "with no replica to spare", makesWay(1, 2), false)
		wantEqual(t, "with one to spare", makesWay(1, 2, 3), true)
		wantEqual(t, "asked once more", l.makesWay(1, 2, 3), true)
		tell(role(l.epoch, 2, 3), l.node)
		wantEqual(t, "elected again at once", makesWay(1, 2, 3), false)
		time.Sleep(yieldInterval)
		wantEqual(t, "elected again later", makesWay(1, 2, 3), true)
	})
}

func TestALeaderOnAFullDiskStaysIfTooFewWouldBeLeft(t *testing.T) {
	all := []int32{1, 2, 3}
	for name, makesWay := range map[string]func(*fullLeader) bool{
		"a member has died unnoticed": func(l *fullLeader) bool {
			l.refuseWrite(all, 2)
			return l.makesWay(all...)
		},
		"a member leaves before the controller acts": func(l *fullLeader) bool {
			l.refuseWrite(all, 2, 3)
			l.epoch++
			return l.makesWay(1, 2)
		},
		"the members fall silent before it acts": func(l *fullLeader) bool {
			l.refuseWrite(all, 2, 3)
			time.Sleep(maxLag / 2)
			return l.makesWay(all...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { wantEqual(t, "makes way", makesWay(newFullLeader(t)), false) })
		})
	}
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
