//go:build integration

package cluster

import (
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestKafkasToolFindsAndAbortsAHangingTransaction(t *testing.T) {
	t.Parallel()
	const topic = "orders"
	broker := harness.StartBroker(t, harness.Millrace, harness.Settings{"broker.id": "1", "transaction.partition.verification.enable": "false"})
	broker.CreateTopic(topic, 1, 1, nil)
	broker.HangTransaction(topic, 4242)

	harness.KafkaTool(t, "org.apache.kafka.tools.ProducerPerformance", "--topic", topic, "--num-records", "3", "--record-size", "5", "--throughput", "-1",
		"--transactional-id", "java", "--transaction-duration-ms", "1", "--producer-props", "bootstrap.servers="+broker.Addr()).Must()
	tool := func(args ...string) string {
		return harness.KafkaTool(t, "org.apache.kafka.tools.TransactionsCommand", append([]string{"--bootstrap-server", broker.Addr()}, args...)...).Must()
	}
	if found := tool("find-hanging", "--broker-id", "1"); !strings.Contains(found, "4242") {
		t.Errorf("the hanging transaction is not among\n%s", found)
	}
	tool("abort", "--topic", topic, "--partition", "0", "--start-offset", "0")
	read := harness.KafkaTool(t, harness.ConsoleConsumer, "--bootstrap-server", broker.Addr(), "--topic", topic, "--partition", "0",
		"--offset", "earliest", "--isolation-level", "read_committed", "--max-messages", "3").Must()
	if strings.Contains(read, "hanging") || len(strings.Fields(read)) != 3 {
		t.Errorf("a read_committed consumer got %q, not the three committed records", read)
	}
}
