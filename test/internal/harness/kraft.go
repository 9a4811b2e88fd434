package harness

import (
	"maps"
	"strconv"
	"testing"
)

// NewKRaftCluster prepares Kafka 4 brokers, of which the first is the controller too, and formats their directories.
func NewKRaftCluster(tb testing.TB, size int, settings Settings) []*Broker {
	tb.Helper()
	const clusterID = "bWlsbHJhY2UtdGVzdC1pZA"
	controller, brokers := FreeAddr(tb), make([]*Broker, size)
	for i := range brokers {
		b := NewBroker(tb, Kafka4, Settings{
			"node.id": strconv.Itoa(i + 1), "process.roles": "broker",
			"controller.quorum.voters": "1@" + controller, "controller.listener.names": "CONTROLLER",
			"listener.security.protocol.map":   "PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT",
			"offsets.topic.replication.factor": strconv.Itoa(min(size, 3)),
		})
		maps.Copy(b.Settings, settings)
		if i == 0 {
			b.Settings["process.roles"] += ",controller"
			b.Settings["listeners"] += ",CONTROLLER://" + controller
		}
		Release4.Tool(tb, "kafka.tools.StorageTool", "format", "-t", clusterID, "-c", b.PropertiesFile()).Must()
		brokers[i] = b
	}
	return brokers
}
