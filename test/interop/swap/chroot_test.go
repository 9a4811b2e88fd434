//go:build integration

package swap

import (
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestAChrootThatIsRepeatedForEachServerLeadsToKafkasData(t *testing.T) {
	t.Parallel()
	zk := harness.StartZooKeeper(t)
	server := zk.Connect() + "/kafka"
	b := harness.StartBroker(t, harness.Kafka, harness.Settings{"broker.id": "1", "zookeeper.connect": server + "," + server})
	b.CreateTopic("orders", 1, 1, nil)
	b.Stop()

	if exported := harness.MillraceTool(t, "metadata", "export", b.PropertiesFile()).Try(); !strings.Contains(exported.Stdout, "/brokers/topics/orders") {
		t.Errorf("the export lacks the topic: %+v", exported)
	}
	b.Program = harness.Millrace
	b.Start()
	b.AwaitTopics("orders")
}
