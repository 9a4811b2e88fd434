//go:build integration

package harness

import (
	"strings"
	"testing"
)

// The other tests compare Millrace with Kafka, so first show that the harness
// can drive Kafka alone.
func TestKafkaKeepsRecordsAcrossARestart(t *testing.T) {
	broker := StartCluster(t, StartZooKeeper(t), nil, Kafka)[0]
	KafkaTool(t, TopicCommand, "--bootstrap-server", broker.Addr(), "--create", "--topic", "t").Must()
	producer := Kcat(t, "-P", "-b", broker.Addr(), "-t", "t")
	producer.Stdin = strings.NewReader("hello\n")
	producer.Must()

	broker.Stop()
	broker.Start()
	broker.AwaitTopics("t")
	if got := Kcat(t, "-C", "-b", broker.Addr(), "-t", "t", "-c", "1").Must(); got != "hello\n" {
		t.Errorf("read %q", got)
	}
}
