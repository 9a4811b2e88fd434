//go:build integration

package differential

import (
	"fmt"
	"io"
	"log"
	"net/netip"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// In these the test poses as a broker to the controller, or as the controller to the second broker.
// That misleads them for good, so the order matters.
var controlScenarios = []scenario{
	{"roles", []kmsg.Key{kmsg.LeaderAndISR}, playLeaderAndISR},
	{"stop", []kmsg.Key{kmsg.StopReplica}, playStopReplica},
	{"isr", []kmsg.Key{kmsg.AlterPartition}, playAlterPartition},
	{"stalled", nil, playStalledReassignment},
	{"shutdown", nil, playControlledShutdown},
	{"update", []kmsg.Key{kmsg.UpdateMetadata}, playUpdateMetadata},
}

const (
	staleBrokerEpoch, anyBrokerEpoch = 1, -1
	// The real controller's epoch, and one that makes a broker ignore it.
	controllerEpoch, laterControllerEpoch = 1, 100
)

// controlValues leave alone what a real controller never gets wrong: brokers trust it.
var controlValues = values{
	"ControllerEpoch": {0}, "IsKRaftController": {}, "Type": {}, "Topic": {}, "Partition": {}, "ISR": {}, "Replicas": {}, "LiveLeaders": {},
	"Leader": {}, "LeaderEpoch": {0, 4, 5, 6}, "ZKVersion": {9}, "LeaderRecoveryState": {1},
}

func (s *script) brokerEpoch(id int32) int64 {
	session, _, err := zk.Connect([]string{s.zooKeeper.Connect()}, time.Minute, zk.WithLogger(log.New(io.Discard, "", 0)))
	harness.Check(s.t, err)
	defer session.Close()
	_, registration, err := session.Get(fmt.Sprintf("/%s/brokers/ids/%d", s.cluster.name, id))
	harness.Check(s.t, err)
	return registration.Czxid
}

// inventTopic returns one that the real controller has never heard of.
func (s *script) inventTopic() topic {
	t := topic{name: s.newName()}
	copy(t.id[:], t.name)
	return t
}

// lead tells the second broker to lead partition 0 alone.
func lead(t topic, leaderEpoch int32) *kmsg.LeaderAndISRRequest {
	states := []kmsg.LeaderAndISRRequestTopicPartition{{
		Topic: t.name, ControllerEpoch: controllerEpoch, Leader: 2, LeaderEpoch: leaderEpoch, ZKVersion: leaderEpoch, ISR: []int32{2}, Replicas: []int32{2},
	}}
	return &kmsg.LeaderAndISRRequest{
		ControllerID: 1, ControllerEpoch: controllerEpoch, BrokerEpoch: anyBrokerEpoch,
		PartitionStates: states, TopicStates: []kmsg.LeaderAndISRRequestTopicState{{Topic: t.name, TopicID: t.id, PartitionStates: states}},
	}
}

func stopReplica(t topic, leaderEpoch int32) *kmsg.StopReplicaRequest {
	return &kmsg.StopReplicaRequest{
		ControllerID: 1, ControllerEpoch: controllerEpoch, BrokerEpoch: anyBrokerEpoch,
		Topics: []kmsg.StopReplicaRequestTopic{{
			Topic: t.name, Partitions: []int32{0}, PartitionStates: []kmsg.StopReplicaRequestTopicPartitionState{{LeaderEpoch: leaderEpoch}},
		}},
	}
}

// updateMetadata invents three brokers. The two that are live have the first broker's address.
func (s *script) updateMetadata(t topic, leader int32) *kmsg.UpdateMetadataRequest {
	addr := netip.MustParseAddrPort(s.first.Addr())
	host, port := addr.Addr().String(), int32(addr.Port())
	states := []kmsg.UpdateMetadataRequestTopicPartition{{
		Topic: t.name, Leader: leader, LeaderEpoch: 5, ISR: []int32{7, 8}, Replicas: []int32{7, 8, 9}, OfflineReplicas: []int32{9},
	}}
	req := &kmsg.UpdateMetadataRequest{
		ControllerID: 7, ControllerEpoch: laterControllerEpoch, BrokerEpoch: anyBrokerEpoch,
		PartitionStates: states, TopicStates: []kmsg.UpdateMetadataRequestTopicState{{Topic: t.name, TopicID: t.id, PartitionStates: states}},
	}
	for _, id := range []int32{7, 8} {
		req.LiveBrokers = append(req.LiveBrokers, kmsg.UpdateMetadataRequestLiveBroker{
			ID: id, Host: host, Port: port, Rack: new("rack"),
			Endpoints: []kmsg.UpdateMetadataRequestLiveBrokerEndpoint{{Host: host, Port: port, ListenerName: "PLAINTEXT"}},
		})
	}
	return req
}

// shrinkISR asks for broker 1 to be the only one in sync.
func shrinkISR(t topic, brokerEpoch int64) *kmsg.AlterPartitionRequest {
	return &kmsg.AlterPartitionRequest{BrokerID: 1, BrokerEpoch: brokerEpoch, Topics: []kmsg.AlterPartitionRequestTopic{{
		Topic: t.name, TopicID: t.id, Partitions: []kmsg.AlterPartitionRequestTopicPartition{{
			NewISR: []int32{1}, NewEpochISR: []kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{{BrokerID: 1, BrokerEpoch: anyBrokerEpoch}},
		}},
	}}}
}

func (s *script) staleControlRequests(t topic) []kmsg.Request {
	roles, stop, update := lead(t, 0), stopReplica(t, 0), s.updateMetadata(t, 1)
	roles.BrokerEpoch, stop.BrokerEpoch, update.BrokerEpoch = staleBrokerEpoch, staleBrokerEpoch, staleBrokerEpoch
	roles.ControllerEpoch, stop.ControllerEpoch, update.ControllerEpoch = 0, 0, 0 // for the versions without a broker epoch
	return []kmsg.Request{
		roles, stop, update, shrinkISR(t, staleBrokerEpoch),
		&kmsg.ControlledShutdownRequest{BrokerID: 9, BrokerEpoch: staleBrokerEpoch}, &kmsg.AllocateProducerIDsRequest{BrokerID: 1, BrokerEpoch: staleBrokerEpoch},
	}
}

func playLeaderAndISR(c *conn) {
	c = c.dial(c.second.Addr())
	c.vary(controlValues, func(try try) {
		t := c.inventTopic()
		c.ask("first", lead(t, 5))
		try(lead(t, 7))
		c.ask("the outcome", endOfEpoch(t, 7))
	})
	t := c.inventTopic()
	stranger := lead(t, 5)
	stranger.PartitionStates[0].Replicas = []int32{1}
	c.ask("not a replica", stranger)
}

func playStopReplica(c *conn) {
	c = c.dial(c.second.Addr())
	c.vary(values{"ControllerEpoch": {0}, "IsKRaftController": {}, "Topic": {unknownName}, "LeaderEpoch": {-2, -1, 4, 5}}, func(try try) {
		t := c.inventTopic()
		c.must(lead(t, 5))
		try(stopReplica(t, 6))
		c.ask("after StopReplica", endOfEpoch(t, 5))
	})
}

func playAlterPartition(c *conn) {
	epoch := c.brokerEpoch(1)
	c.vary(values{"BrokerID": {2, 9}, "NewISR": {2, 9}, "LeaderEpoch": {-1, 1}, "PartitionEpoch": {-1, 1}, "LeaderRecoveryState": {1}}, func(try try) {
		name := c.newName()
		c.must(placeTopic(name, []int32{1, 2}))
		try(shrinkISR(c.awaitTopic(name), epoch))
	})
	c.varyAlone(values{"BrokerID": {2, 9}}, &kmsg.AllocateProducerIDsRequest{BrokerID: 1, BrokerEpoch: epoch})
}

// playStalledReassignment adds a replica on a broker that no longer obeys the controller.
func playStalledReassignment(c *conn) {
	t := c.placed(1)
	usurper := lead(c.inventTopic(), 0)
	usurper.ControllerEpoch = laterControllerEpoch
	c.dial(c.second.Addr()).must(usurper)

	c.ask("starts", reassign(t, []int32{2}))
	c.varyAlone(nil, listReassignments(t, 0))
	c.ask("meanwhile", createPartitions(t.name))
	c.ask("meanwhile", electLeaders(t, 0))
	c.ask("meanwhile", produce(t, 0, c.records(batch.Builder{}, longAgo, 1)))
	c.ask("is redirected", reassign(t, []int32{1, 2}))
	c.ask("is redirected", listReassignments(t, 0))
	c.ask("is cancelled", reassign(t, nil))
	c.ask("is cancelled", listReassignments(t, 0))
}

func playControlledShutdown(c *conn) {
	for _, replicas := range [][]int32{{2}, {2, 1}} {
		c.must(placeTopic(c.newName(), replicas))
	}
	req := &kmsg.ControlledShutdownRequest{BrokerID: 2, BrokerEpoch: c.brokerEpoch(2)}
	c.askEveryVersion("", req)
	c.varyAlone(values{"BrokerID": {-1, 9}}, req)
}

func playUpdateMetadata(c *conn) {
	const beingDeleted = -2
	c = c.dial(c.second.Addr())
	c.vary(values{
		"ControllerEpoch": {0}, "IsKRaftController": {}, "Topic": {}, "Partition": {1}, "Leader": {beingDeleted, -1, 9},
		"ID": {}, "Host": {}, "Port": {}, "SecurityProtocol": {}, "Endpoints": {}, "TopicID": {[16]byte{}},
		"ControllerID": {-1, 9}, "LeaderEpoch": {0}, "ZKVersion": {}, "ISR": {9}, "Replicas": {1}, "OfflineReplicas": {7},
	}, func(try try) {
		t := c.inventTopic()
		c.must(c.updateMetadata(t, 8))
		try(c.updateMetadata(t, 7))
		c.ask("after UpdateMetadata", metadata(t.name))
		c.askAsIs("after UpdateMetadata", metadata(t.name)) // v0 leaves out the replicas that are down
	})
}
