package replica

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

func TestADeletionIsOnTheFollowersDiskWhenItIsAcknowledged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		a.hearOf(1, 2)
		tell(role(0, 1, 2), a, b)
		a.write("x", "y")
		b.pull(a, 3)
		_, err := a.partition().DeleteRecords(2)
		must(t, err)
		b.pull(a, 2)
		low, err := a.partition().AwaitDeletion(t.Context(), 2, time.Now().Add(time.Millisecond))
		must(t, err)
		text, err := os.ReadFile(filepath.Join(b.stored().Dir(), "log-start-offset-checkpoint"))
		must(t, err)
		if !strings.Contains(string(text), "t 0 2") {
			t.Errorf("acknowledged with low watermark %d; the follower's checkpoint is %q", low, text)
		}
	})
}

// The leader's unsynced tail is cut by hand, where a power cut would take it.
func TestAFollowerDropsWhatItsLeaderLostInTheSameEpoch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1, 2), a, b)
		a.write("first")
		b.pull(a, 2)
		a.write("unsynced on the leader")
		b.pull(a, 1)
		must(t, a.stored().Replica().Truncate(1))
		a.restart()
		b.restart()
		tell(role(0, 1, 2), a, b)
		writes := a.write("acknowledged")
		b.pull(a, 3)
		must(t, a.outcome(writes))
		b.wantValues("first", "acknowledged")
	})
}

func TestALogThatFoundNoRoomIsAskedForAgain(t *testing.T) {
	disk := memfs.New()
	n := &node{t: t, id: 1, dirs: []string{"/a"}, disk: disk}
	n.start()
	defer n.stop()
	disk.SetHook(func(op memfs.Op, _ string) error {
		if op == memfs.OpMkdir {
			return syscall.ENOSPC
		}
		return nil
	})
	roles := []Role{role(0, 1)}
	must(t, n.TakeRoles(roles, leaders))
	wantEqual(t, "logs on a full disk", len(n.opts.Engine.Logs()), 0)
	disk.SetHook(nil)
	must(t, n.opts.Scheduler.RunNow("isr-expiration"))
	wantEqual(t, "reports", n.storageReports, 1)

	must(t, n.TakeRoles([]Role{role(0, 1)}, leaders))
	wantEqual(t, "logs once there is room", len(n.opts.Engine.Logs()), 1)
	must(t, n.opts.Scheduler.RunNow("isr-expiration"))
	wantEqual(t, "reports after that", n.storageReports, 1)
}
