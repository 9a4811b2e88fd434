//go:build integration

package adopt

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// Stopped one by one, Kafka 4 is left with empty in-sync sets, and only its last broker has every record.
func TestKafka4AfterACleanStop(t *testing.T) {
	c := newCluster(t, harness.Release4, harness.BothRoles, harness.BrokerRole, harness.BrokerRole)
	c.Format()
	c.StartKafka()
	k, last := c.fill(), c.Nodes[0]
	k.addNewerGroups()
	if preview := c.adopt(last).Must(); !strings.Contains(preview, "5 ACLs, 1 SCRAM credential, 3 quotas and 1 token") {
		t.Errorf("beside a running Kafka, the preview is:\n%s", preview)
	}
	c.wantRefusal(c.adopt(last, "--execute"), "a node runs in")
	c.Nodes[2].Stop()
	c.wantRefusal(c.adopt(c.Nodes[2], "--execute"), "a controller of Kafka's runs at")
	c.Nodes[1].Stop()
	hasty := last.Client(kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite(), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for partition := range int32(partitions) {
		k.write(hasty, orders, partition)
	}
	last.Stop()

	c.wantRefusal(harness.MillraceTool(t, "serve", last.PropertiesFile(), "--override", "millrace.http.listener=127.0.0.1:0"), "millrace metadata adopt")
	c.wantRefusal(harness.MillraceTool(t, "check", last.PropertiesFile()), "millrace metadata adopt")
	c.takeOver(k)
}

func TestKafka39AfterAKill(t *testing.T) {
	c := newCluster(t, harness.Release3, harness.BothRoles, harness.BothRoles, harness.BothRoles)
	c.Format()
	c.StartKafka()
	k := c.fill()
	c.kill()
	c.takeOver(k)
}

// takeOver adopts a stopped cluster, after a first try that is undone.
func (c *cluster) takeOver(k *contents, formatArgs ...string) {
	c.t.Helper()
	for _, b := range c.Nodes {
		c.unchangedBy(b, "a preview", func() { c.adopt(b).Must() })
		c.unchangedBy(b, "an adoption that was undone", func() {
			c.adopt(b, "--execute").Must()
			c.unchangedBy(b, "a second adoption", func() { c.adopt(b, "--execute").Must() })
			c.adopt(b, "--undo", "--execute").Must()
		})
	}
	c.adoptAll()
	c.StartMillrace()
	k.checkServed()
	if k.members != nil {
		k.checkNewerGroups()
	}
	c.wantRefusal(c.adopt(c.Nodes[0], "--undo", "--execute"), "stop the whole cluster first")
	c.stop()

	for _, b := range c.Nodes {
		c.wantRefusal(c.adopt(b, "--undo", "--execute"), "Kafka's metadata is out of date")
	}
	c.checkKafkaIsKeptOut(c.Nodes[0], formatArgs...)
	c.StartMillrace()
	k.checkRecords()
}
