//go:build integration

package quorum

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestAQuorumThatIsRestoredWholeServesOnlyOnceItIsAccepted(t *testing.T) {
	t.Parallel()
	c := startCluster(t, nil)
	c.awaitWhole()
	c.stop()
	var restores []func()
	for _, b := range c.brokers {
		restores = append(restores, keepCopy(t, b))
	}
	harness.StartAll(c.brokers...)
	c.awaitInSync(3)
	c.await("config set --topic story segment.ms=77777777", 0)
	c.brokers[2].Stop() // the last in sync in the backup
	c.awaitInSync(2)
	c.note("which the third broker lacks")
	for i, b := range c.brokers {
		if i < 2 {
			b.Stop()
		}
		restores[i]()
	}
	for _, b := range c.brokers {
		b.Launch()
	}
	harness.Eventually(t, "a refusal", func() error {
		for _, b := range c.brokers {
			if strings.Contains(b.Log(), "millrace metadata accept") {
				return nil
			}
		}
		return os.ErrNotExist
	})
	for _, b := range c.brokers {
		b.Kill()
	}
	for _, b := range c.brokers {
		runOn(t, b, "metadata accept", 0, "topics/story", "will delete records", "Nothing was changed")
		runOn(t, b, "metadata accept --execute", 0, "Accepted")
	}
	harness.StartAll(c.brokers...)
	c.awaitInSync(3)
	c.note("accepted")
}

func TestARecoveredCopyBringsNoOlderRetentionBackUnasked(t *testing.T) {
	t.Parallel()
	b := harness.NewBroker(t, harness.Millrace, harness.Settings{"broker.id": "1"})
	harness.MakeVoters(b)
	b.Start()
	c := begin(t, b)
	b.Stop()
	goBack := keepCopy(t, b)
	b.Start()
	c.await("config set --topic story retention.ms=-1", 0)
	b.Stop()
	goBack()
	runOn(t, b, "quorum recover --execute", 0, "Recovered")
	wantRefusal(t, b, "changes to settings")
	runOn(t, b, "metadata accept", 0, "retention.ms=123456789")
	runOn(t, b, "metadata accept --execute", 0, "Accepted")
	b.Start()
	c.note("accepted")
}

func TestOneStoppedVoterOfSeveralIsExportedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	c := startCluster(t, nil)
	c.awaitWhole()
	c.stop()
	runOn(t, c.brokers[0], "metadata export", 1, "--this-copy")
	for _, b := range c.brokers {
		runOn(t, b, "quorum recover --execute", 0, "Recovered")
	}
	export := filepath.Join(t.TempDir(), "export")
	runOn(t, c.brokers[0], "metadata export --output "+export, 0) // from its seed
	text, err := os.ReadFile(export)
	harness.Check(t, err)
	if !strings.Contains(string(text), "/millrace_recovered") {
		t.Error("the export does not name the quorum that was given up")
	}
}
