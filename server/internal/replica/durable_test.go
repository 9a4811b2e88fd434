package replica

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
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
