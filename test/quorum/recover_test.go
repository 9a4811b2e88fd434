//go:build integration

package quorum

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/voters"
)

// keepCopy saves a stopped node's part of the quorum, and returns what puts that back.
func keepCopy(t *testing.T, node *harness.Broker) (restore func()) {
	t.Helper()
	return keepDir(t, copyOf(node))
}

func keepDir(t *testing.T, dir string) (restore func()) {
	t.Helper()
	kept := t.TempDir()
	harness.Check(t, os.CopyFS(kept, os.DirFS(dir)))
	return func() {
		t.Helper()
		harness.Check(t, errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(kept))))
	}
}

func TestARecoveredQuorumDisownsNoPartitions(t *testing.T) {
	t.Parallel()
	b := harness.NewBroker(t, harness.Millrace, harness.Settings{"broker.id": "1"})
	harness.MakeVoters(b)
	b.Start()
	c := begin(t, b)
	b.CreateTopic("remade", 1, 1, nil)
	b.CreateTopic("grown", 1, 1, nil)
	b.Stop()
	goBack := keepCopy(t, b)
	b.Start()
	c.await("topic delete remade", 0)
	c.await("topic create remade", 0)
	c.await("topic alter grown --partitions 2", 0)
	c.await("topic create newer", 0)
	harness.Eventually(t, "the last log", func() error {
		_, err := os.Stat(filepath.Join(b.LogDir(), "newer-0", "partition.metadata"))
		return err
	})
	b.Stop()
	goBack()
	runOn(t, b, "quorum recover --execute", 0, "Recovered")
	for range 2 {
		wantRefusal(t, b, "grown-1, newer-0, remade-0")
	}

	export := filepath.Join(t.TempDir(), "export")
	runOn(t, b, "metadata export --output "+export, 0)
	harness.Check(t, os.RemoveAll(copyOf(b)))
	runOn(t, b, "metadata import --input "+export, 0)
	runOn(t, b, "metadata rebuild", 0)
	b.Start()
	c.note("rebuilt")
	c.await("topic list", 0, "newer", "remade")
}

func TestVotersThatWereGivenUpDoNotGoOnBesideTheRecoveredQuorum(t *testing.T) {
	t.Parallel()
	c := startCluster(t, nil)
	c.awaitWhole()
	survivor, lost := c.brokers[0], c.brokers[1:]
	for _, b := range c.brokers {
		b.Kill()
	}
	survivor.Settings["controller.quorum.voters"], _, _ = strings.Cut(survivor.Settings["controller.quorum.voters"], ",")
	runOn(t, survivor, "quorum recover --execute", 0, "Recovered")
	survivor.Launch()
	survivor.AwaitLog("waiting for other brokers")
	for _, b := range lost {
		b.Launch()
	}
	for _, b := range lost {
		b.AwaitLog("has replaced this node's")
		if status := b.Wait(); status != 1 {
			t.Errorf("the exit status is %d", status)
		}
		harness.Check(t, os.RemoveAll(copyOf(b)))
	}
	harness.StartAll(lost...)
	c.note("in one cluster")
}

func TestACopyFromBeforeARecoveryDoesNotOutrankALaterOne(t *testing.T) {
	t.Parallel()
	c := startCluster(t, nil)
	session := voters.Of(t, c.brokers[0]).Connect()
	for range 300 { // to make the first quorum's log the longer
		_, err := session.Multi(t.Context(), store.Set("/brokers", nil, store.AnyVersion))
		harness.Check(t, err)
	}
	c.awaitWhole()
	c.stop()
	goBack := keepCopy(t, c.brokers[0])
	recoverAll := func() {
		for _, b := range c.brokers {
			runOn(t, b, "quorum recover --execute", 0, "Recovered")
		}
		harness.StartAll(c.brokers...)
	}
	recoverAll()
	c.await("config set --topic story segment.ms=77777777", 0)
	c.awaitWhole()
	c.stop()
	goBack()
	recoverAll()
	c.await("config describe --topic story", 0, "77777777")
}
