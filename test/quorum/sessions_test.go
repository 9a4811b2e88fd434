//go:build integration

package quorum

import (
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/voters"
)

func TestABrokerWhosePortRefusesLosesItsSessionAtOnce(t *testing.T) {
	t.Parallel()
	c := startCluster(t, endless)
	for _, b := range c.brokers { // among them the controller, the partition's leader and the quorum's
		b.Kill()
		c.awaitInSync(2)
		c.note("without " + b.Addr())
		b.Start()
		c.awaitInSync(3)
		c.awaitWhole()
	}
}

func TestABrokerThatIsOnlySilentKeepsItsSession(t *testing.T) {
	t.Parallel()
	c := startCluster(t, endless)
	session := voters.Of(t, c.brokers[0]).Connect()
	id := c.awaitWhole()%3 + 1
	before, _, err := session.Exists(t.Context(), znode.BrokerPath(id))
	harness.Check(t, err)
	paused := c.brokers[id-1]
	paused.Pause()
	c.brokers[id%3].AwaitLog("lost contact with a voter")
	time.Sleep(2 * time.Second) // for many rounds of probes
	paused.Resume()
	c.note("after the pause")
	if after, _, err := session.Exists(t.Context(), znode.BrokerPath(id)); err != nil || after.Czxid != before.Czxid {
		t.Errorf("the registration was %+v, and is %+v (%v)", before, after, err)
	}
}

func TestRestartedBrokersDoNotWaitOutTheirSessions(t *testing.T) {
	t.Parallel()
	c := startCluster(t, endless)
	for _, b := range c.brokers {
		b.Pause() // so that none sees another die
	}
	for _, b := range c.brokers {
		b.Kill()
	}
	harness.StartAll(c.brokers...)
	c.note("after kill -9 of all")

	c.stop() // The last has no quorum to take its leave of.
	harness.StartAll(c.brokers...)
	c.note("after a stop of all")
	for _, b := range c.brokers {
		if strings.Contains(b.Log(), "level=ERROR") {
			t.Errorf("%s has logged an error", b.Addr())
		}
	}
}
