//go:build integration && interop

package swap

import (
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

var kafka2 = program{name: "Kafka 2.8", kind: harness.Kafka2}

// Kafka 3.9 accepts newer requests whatever it is pinned to. Only Kafka 2.8 itself shows that none is sent.
func TestSameClusterAsKafka28(t *testing.T) {
	c := newCluster(t, harness.StartZooKeeper(t), harness.Settings{"inter.broker.protocol.version": "2.8"})
	c.swapAndBack(kafka2)
}

func TestReplayLeavesWhatKafka28HasChanged(t *testing.T) { testReplayAfter(t, kafka2) }
