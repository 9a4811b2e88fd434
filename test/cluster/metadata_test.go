//go:build integration

package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// journal is a topic that gets a line at each stage of a story, and must still
// hold all the earlier ones.
type journal struct {
	t     *testing.T
	lines string
}

func (j *journal) note(broker *harness.Broker, line string) {
	j.t.Helper()
	broker.AwaitTopics("journal")
	producer := harness.Kcat(j.t, "-P", "-b", broker.Addr(), "-t", "journal", "-X", "enable.idempotence=true")
	producer.Stdin = strings.NewReader(line + "\n")
	producer.Must()
	j.lines += line + "\n"
	if got := harness.Kcat(j.t, "-C", "-b", broker.Addr(), "-t", "journal", "-e", "-q").Must(); got != j.lines {
		j.t.Fatalf("the topic holds %q, want %q", got, j.lines)
	}
}

func (j *journal) moveTo(broker *harness.Broker, replicas ...int32) {
	j.t.Helper()
	admin := kadm.NewClient(broker.Client())
	moves, err := admin.AlterPartitionAssignments(j.t.Context(), kadm.AlterPartitionAssignmentsReq{"journal": {0: replicas}})
	harness.Check(j.t, errors.Join(err, moves.Error()))
	j.awaitInSync(broker, len(replicas))
}

func (j *journal) awaitInSync(broker *harness.Broker, replicas int) {
	j.t.Helper()
	admin := kadm.NewClient(broker.Client())
	harness.Eventually(j.t, "the replicas to be in sync", func() error {
		topics, err := admin.ListTopics(j.t.Context(), "journal")
		if p := topics["journal"].Partitions[0]; err == nil && (len(p.Replicas) != replicas || len(p.ISR) != replicas) {
			err = fmt.Errorf("replicas %v, in sync %v", p.Replicas, p.ISR)
		}
		return err
	})
}

// It follows the steps in docs/metadata.md.
func TestMetadataMovesBetweenStoresAndIsRebuilt(t *testing.T) {
	t.Parallel()
	// The last broker to stop has no one to hand over to, and would keep asking.
	settings := harness.Settings{"controlled.shutdown.retry.backoff.ms": "100"}
	zk, lone, j := harness.StartZooKeeper(t), harness.StartBroker(t, harness.Millrace, settings), journal{t: t}
	metadata := func(command string, flags ...string) {
		t.Helper()
		harness.MillraceTool(t, append([]string{"metadata", command, lone.PropertiesFile()}, flags...)...).Must()
	}
	wantRefusal := func() {
		t.Helper()
		before := len(lone.Log())
		if lone.Launch(); lone.Wait() != 1 || !strings.Contains(lone.Log()[before:], "millrace metadata rebuild") {
			t.Fatal("a broker with logs and no metadata must stop and name the way out")
		}
	}
	storeFile, exports := filepath.Join(lone.LogDir(), embedded.FileName), t.TempDir()
	lone.CreateTopic("journal", 1, 1, nil)
	j.note(lone, "alone")

	lone.Kill()
	harness.Check(t, os.Remove(storeFile))
	wantRefusal()
	metadata("rebuild")
	lone.Start()
	j.note(lone, "rebuilt")

	lone.Stop()
	metadata("export", "--output", filepath.Join(exports, "lone"))
	lone.Settings["zookeeper.connect"] = zk.Connect() + "/kafka"
	wantRefusal()
	metadata("import", "--input", filepath.Join(exports, "lone"))
	harness.Check(t, os.Remove(storeFile))
	brokers := []*harness.Broker{lone}
	settings["zookeeper.connect"] = lone.Settings["zookeeper.connect"]
	for range 2 { // they generate the ids after the first broker's
		brokers = append(brokers, harness.StartBroker(t, harness.Millrace, settings))
	}
	lone.Start()
	j.moveTo(lone, 1001, 1002, 1003)
	lone.Stop()
	j.note(brokers[1], "grown, and without the first broker")

	for _, b := range brokers[1:] {
		b.Stop()
	}
	for _, b := range brokers {
		b.Settings["zookeeper.connect"] = zk.Connect() + "/second"
	}
	metadata("rebuild", "--peer", brokers[1].LogDir(), "--peer", brokers[2].LogDir())
	for _, b := range brokers {
		b.Start()
	}
	j.awaitInSync(lone, 3)
	j.note(lone, "rebuilt from three brokers")

	j.moveTo(lone, 1001)
	for _, b := range brokers {
		b.Stop()
	}
	metadata("export", "--output", filepath.Join(exports, "cluster"))
	delete(lone.Settings, "zookeeper.connect")
	metadata("import", "--input", filepath.Join(exports, "cluster"))
	lone.Start()
	j.note(lone, "alone again")
}

func TestAClusterStartedOnAnOldExportKeepsWhatItAcknowledged(t *testing.T) {
	t.Parallel()
	zk, j := harness.StartZooKeeper(t), journal{t: t}
	settings := harness.Settings{"zookeeper.connect": zk.Connect() + "/first", "controlled.shutdown.retry.backoff.ms": "100"}
	behind, complete := harness.StartBroker(t, harness.Millrace, settings), harness.StartBroker(t, harness.Millrace, settings)
	behind.CreateTopic("journal", 1, 2, nil)
	j.awaitInSync(behind, 2)
	j.note(behind, "exported")
	export := filepath.Join(t.TempDir(), "export")
	harness.MillraceTool(t, "metadata", "export", behind.PropertiesFile(), "--output", export).Must()
	behind.Stop()
	j.note(complete, "acknowledged since")
	complete.Stop()

	for _, b := range []*harness.Broker{behind, complete} {
		b.Settings["zookeeper.connect"] = zk.Connect() + "/second"
	}
	harness.MillraceTool(t, "metadata", "import", behind.PropertiesFile(), "--input", export).Must()
	behind.Launch()
	harness.Eventually(t, "the first broker to wait", func() error {
		if !strings.Contains(behind.Log(), "waiting for other brokers") {
			return errors.New("it has not said so")
		}
		return nil
	})
	complete.Start()
	behind.AwaitReady()
	j.awaitInSync(behind, 2)
	j.note(behind, "imported")
}
