//go:build integration

package quorum

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// These follow "A store that has gone back" in the manual, after topics were created, moved and deleted since the backup.

func TestTheManualBringsARestoredZooKeeperBack(t *testing.T) {
	t.Parallel()
	zk := harness.StartZooKeeper(t)
	c := begin(t, harness.StartCluster(t, zk, harness.Settings{"zookeeper.session.timeout.ms": "6000"}, three...)...)
	c.beforeBackup()
	restore := keepDir(t, zk.Servers[0].DataDir()) // with the brokers' sessions
	c.afterBackup()
	zk.Kill()
	restore()
	zk.Start()
	wantRefusal(t, c.brokers[0], "millrace metadata accept")
	harness.Eventually(t, "the restored sessions to end", func() error {
		return attempt(t, []string{"metadata", "accept", "--execute", c.brokers[0].PropertiesFile()}, 0, "Accepted")
	})
	c.rebuildAndServe()
}

func TestTheManualBringsARestoredQuorumBack(t *testing.T) {
	t.Parallel()
	c := startCluster(t, nil)
	c.awaitWhole()
	c.beforeBackup()
	c.stop() // so that the first voter, on which the rebuild runs, has the oldest copy
	var restores []func()
	for _, b := range c.brokers {
		restores = append(restores, keepCopy(t, b))
	}
	harness.StartAll(c.brokers...)
	c.afterBackup()
	for i, b := range c.brokers {
		restores[i]()
		runOn(t, b, "metadata accept --execute", 0, "Accepted")
	}
	c.rebuildAndServe()
}

func (c *cluster) beforeBackup() {
	c.t.Helper()
	c.brokers[0].CreateTopic("moved", 1, 1, nil)
	c.brokers[0].CreateTopic("deleted", 1, 3, nil)
	c.moveTo(1)
	c.write("moved")
	c.write("deleted")
}

func (c *cluster) afterBackup() {
	c.t.Helper()
	c.await("topic delete deleted", 0)
	c.moveTo(3)
	c.brokers[0].CreateTopic("newer", 1, 3, nil)
	c.write("moved")
	c.write("newer")
	c.note("after the backup")
	c.stop()
}

func (c *cluster) rebuildAndServe() {
	c.t.Helper()
	runOn(c.t, c.brokers[0], "metadata rebuild --peer "+c.brokers[1].LogDir()+" --peer "+c.brokers[2].LogDir(), 0, "created")
	harness.StartAll(c.brokers...)
	c.note("restored")
	c.await("topic delete deleted", 0)
	c.await("cluster health", 0)
	for topic, want := range map[string]int64{"moved": 2, "newer": 1} {
		if got := c.write(topic); got != want {
			c.t.Errorf("%s had %d records, want %d", topic, got, want)
		}
	}
}

func (c *cluster) write(topic string) (offset int64) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), harness.Patience)
	defer cancel()
	client := c.client(kgo.DefaultProduceTopic(topic))
	defer client.Close()
	record, err := client.ProduceSync(ctx, kgo.StringRecord("a record")).First()
	harness.Check(c.t, err)
	return record.Offset
}

// moveTo returns once that broker alone has the log of the topic "moved".
func (c *cluster) moveTo(broker int32) {
	c.t.Helper()
	admin := kadm.NewClient(c.client())
	defer admin.Close()
	harness.Eventually(c.t, "the move to be taken", func() error {
		answers, err := admin.AlterPartitionAssignments(c.t.Context(), kadm.AlterPartitionAssignmentsReq{"moved": {0: {broker}}})
		return errors.Join(err, answers.Error())
	})
	harness.Eventually(c.t, "the move to end", func() error {
		for i, b := range c.brokers {
			if _, err := os.Stat(filepath.Join(b.LogDir(), "moved-0")); (err == nil) != (i+1 == int(broker)) {
				return fmt.Errorf("not yet on broker %d", i+1)
			}
		}
		return nil
	})
}
