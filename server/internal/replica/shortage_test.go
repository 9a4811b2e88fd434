package replica

import (
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

func TestAMoveGoesOnAfterDescriptorsRanOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memfs.New()
		n := &node{t: t, id: 1, dirs: []string{"/a", "/b"}, disk: disk}
		n.start()
		defer n.stop()
		tell(role(0, 1), n)
		must(t, n.outcome(n.write("moved")))
		release, target := n.holdMoves(), n.otherDir()
		must(t, n.MoveLog(t0, target))
		disk.SetHook(func(op memfs.Op, path string) error {
			if op == memfs.OpOpen && strings.HasPrefix(path, target) {
				return syscall.EMFILE
			}
			return nil
		})
		release()
		disk.SetHook(nil)
		time.Sleep(moveRetryDelay)
		synctest.Wait()
		wantEqual(t, "directory", n.stored().Dir(), target)
		n.wantValues("moved")
	})
}
