package node

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
)

func (c testCluster) createWithDefaults(name string) kmsg.CreateTopicsResponseTopic {
	return createTopics(c[0].t, c.controller().connect(), topicSpec(name, 4, -1))[0]
}

func TestATopicGetsThreeReplicasOrOneOnEachBroker(t *testing.T) {
	for size, want := range map[int]int{1: 1, 2: 2, 4: 3} {
		t.Run(fmt.Sprint(size, " brokers"), func(t *testing.T) {
			c := startCluster(t, size)
			wantEqual(t, "the replicas", int(c.createWithDefaults("asked").ReplicationFactor), want)
			last := c[size-1]
			describeTopic(t, last.connect(), 12, "used", true)
			eventually(t, "the topic", func() bool { return last.cluster.Partition(kafka.Partition{Topic: "used", Index: 0}) != nil })
			wantEqual(t, "the replicas on first use", len(last.cluster.Partition(kafka.Partition{Topic: "used", Index: 0}).Replicas), want)
		})
	}
}

func TestAGivenDefaultReplicationFactorIsExact(t *testing.T) {
	wantEqual(t, "the replicas", startCluster(t, 2, "default.replication.factor=1").createWithDefaults("a").ReplicationFactor, 1)
	wantCode(t, startCluster(t, 2, "default.replication.factor=3").createWithDefaults("a").ErrorCode, kerr.InvalidReplicationFactor)
}

func TestABrokerThatIsDownStillGetsItsReplicas(t *testing.T) {
	c := startCluster(t, 3, "offsets.topic.replication.factor=2") // so that two brokers do not wait for a third to start
	c.place(1, 2, 3)
	c[2].stop()
	c.awaitMembers()
	created := c.createWithDefaults("orders")
	wantCode(t, created.ErrorCode, nil)
	wantEqual(t, "the replicas", created.ReplicationFactor, 3)
	must(t, c.client().ProduceSync(t.Context(), &kgo.Record{Topic: "orders"}).FirstErr())
	c[2].start()
	eventually(t, "the broker to catch up", func() bool {
		return slices.Contains(c.controller().cluster.Partition(kafka.Partition{Topic: "orders", Index: 0}).ISR, 3)
	})
}

func TestATopicWaitsForTheBrokersOfAClusterThatIsStarting(t *testing.T) {
	c := startCluster(t, 3)
	for _, b := range c {
		b.stop()
	}
	c[0].start()
	c.awaitMembers()
	conn := c.controller().dial(t)
	req := &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{topicSpec("orders", 1, -1)}, TimeoutMillis: 30_000}
	conn.send(framed(req))
	c[1].start()
	c[2].start()
	resp := &kmsg.CreateTopicsResponse{Version: 7}
	conn.receive(0, resp)
	wantEqual(t, "the replicas", resp.Topics[0].ReplicationFactor, 3)
}
