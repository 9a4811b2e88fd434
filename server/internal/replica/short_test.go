package replica

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/logdir"
)

// newShortNode returns broker 1, with a log that is empty although its checkpoint says that two records were committed.
func newShortNode(t *testing.T) *node {
	t.Helper()
	n := newNode(t, 1)
	tell(role(0, 1), n)
	checkpoint := filepath.Join(n.stored().Dir(), logdir.HighWatermarkCheckpoint)
	n.stop()
	must(t, os.WriteFile(checkpoint, logdir.Offsets{t0: 2}.Encode(), 0o600))
	n.start()
	n.restart()
	return n
}

// Kafka's controller elects the last member whatever its log holds.
func TestAShortLogLeadsOnlyIfItWasChosenAsItIs(t *testing.T) {
	recovering, only := role(2, 1), role(2, 1)
	recovering.LeaderRecoveryState, only.Replicas = 1, []int32{1}
	for _, chosen := range []Role{recovering, only} {
		synctest.Test(t, func(t *testing.T) {
			n := newShortNode(t)
			wantError(t, n.take(role(1, 1)), kerr.KafkaStorageError)
			must(t, n.take(chosen))
			wantEqual(t, "shortfall", n.stored().Replica().Shortfall(), engine.Shortfall{})
		})
	}
}

func TestAShortLogIsWholeOnceItHasCaughtUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		short, leader := newShortNode(t), newNode(t, 2)
		tell(role(1, 2), leader, short)
		must(t, leader.outcome(leader.write("a", "b")))
		report, _ := short.partition().LogReport()
		wantEqual(t, "committed", report.Committed, 2)
		short.pull(leader, 2)
		wantEqual(t, "shortfall", short.stored().Replica().Shortfall(), engine.Shortfall{})
	})
}

func TestAReplacedLogLeadsOnlyIfItWasChosenAsItIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, 1)
		tell(role(0, 1), n)
		must(t, n.stored().Replica().MarkReplaced())
		n.restart()
		wantError(t, n.take(role(1, 1)), kerr.KafkaStorageError)
		chosen := role(2, 1)
		chosen.LeaderRecoveryState = 1
		must(t, n.take(chosen))
	})
}
