package replica

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/segment"
)

// spoilFirstBatch returns once the scrubber has found the damage.
func (n *node) spoilFirstBatch() {
	n.t.Helper()
	path := segment.Path(filepath.Join(n.stored().Dir(), t0.String()), 0, segment.LogSuffix)
	data, err := os.ReadFile(path)
	must(n.t, err)
	data[65] ^= 1
	must(n.t, os.WriteFile(path, data, 0o600))
	n.opts.Engine.Scrub()
	time.Sleep(2 * time.Second)
	wantEqual(n.t, "damaged stretches", len(n.stored().Damage()), 1)
}

func TestALogIsNotSetAsideWhileItsFetchesCanStillAdmitIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		damaged, leader := newNode(t, 1), newNode(t, 2)
		recopy := func() { damaged.withdraw(damaged.partition(), withdrawal{recopy: true, source: 2}) }
		tell(role(1, 2), leader, damaged)
		leader.write("a", "b")
		damaged.pull(leader, 2)
		join := leader.wantProposal(2, 1)
		damaged.spoilFirstBatch()

		recopy()
		_ = damaged.take(role(1, 2)) // It was sent before the join was stored.
		join.answer(nil)
		wantEqual(t, "the end of a member's log", damaged.stored().Bounds().End, 2)

		recopy()
		wantError(t, damaged.take(role(1, 2, 1)), kerr.KafkaStorageError)
		tell(role(2, 2), damaged)
		wantEqual(t, "its end once a new epoch has left it out", damaged.stored().Bounds().End, 0)

		recopy() // The healing of the old log is late.
		tell(role(3, 2, 1), damaged)
	})
}

func TestALogThatCannotBeTruncatedIsSetAsideInTheSameEpoch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		damaged, leader := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1, 2), damaged, leader)
		damaged.write("a")
		leader.pull(damaged, 1)
		damaged.write("diverged")
		damaged.spoilFirstBatch()
		tell(role(1, 2), leader, damaged)
		damaged.pull(leader, 1)

		damaged.withdraw(damaged.partition(), withdrawal{recopy: true, source: 2})
		tell(role(1, 2), damaged)
		wantEqual(t, "its end", damaged.stored().Bounds().End, 0)
	})
}
