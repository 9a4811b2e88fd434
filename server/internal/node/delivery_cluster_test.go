package node

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/control"
	"github.com/millrace-broker/millrace/server/internal/delivery/window"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// placeQueue puts the partition on three brokers, with its leader apart from its share coordinator.
func placeQueue(t *testing.T, settings ...string) (c testCluster, leader, heir, coordinator *testBroker) {
	t.Helper()
	c = startCluster(t, 3, queueSettings(3, slices.Concat(quickFollowers, settings)...)...)
	c.createTopic(metadata.ShareStateTopic, 1, 3)
	home := c[0].cluster.Partition(kafka.Partition{Topic: metadata.ShareStateTopic}).Leader
	coordinator, leader, heir = c[home-1], c[home%3], c[(home+1)%3]
	c.place(leader.id, heir.id, coordinator.id)
	leader.initializeQueue(placed.Topic, 1, 0)
	return c, leader, heir, coordinator
}

// awaitValues asks until the broker knows that it leads. It leaves out the
// counts of deliveries, as a leader that goes may or may not store its releases.
func (w *worker) awaitValues() (values []string) {
	w.t.Helper()
	eventually(w.t, "records", func() bool {
		resp := w.send(w.request(9))
		if resp.Topics[0].Partitions[0].ErrorCode != kerr.NotLeaderForPartition.Code {
			for _, record := range given(w.t, resp) {
				value, _, _ := strings.Cut(record, "/")
				values = append(values, value)
			}
		}
		return values != nil
	})
	return values
}

func TestAcceptedRecordsStayAcceptedWhenLeaderAndCoordinatorChange(t *testing.T) {
	c, leader, heir, coordinator := placeQueue(t)
	leader.writePlaced("a", "b", "c", "d")
	astray := heir.worker("one")
	resp := astray.send(astray.request(9))
	wantCode(t, resp.Topics[0].Partitions[0].ErrorCode, kerr.NotLeaderForPartition)
	wantEqual(t, "leader", resp.Topics[0].Partitions[0].CurrentLeader.LeaderID, leader.id)
	wantEqual(t, "its address", fmt.Sprint(resp.NodeEndpoints[0].Host, ":", resp.NodeEndpoints[0].Port), leader.Addr())

	w := leader.worker("one")
	w.wantGiven(9, "a/1", "b/1", "c/1", "d/1")
	w.ack(acks(window.Accept, 1, 1), acks(window.Release, 2, 2))
	leader.crash()
	c.awaitPlaced(heir.id, heir.id, coordinator.id)
	wantEqual(t, "given by the heir", astray.awaitValues(), []string{"a", "c", "d"})
	astray.ack(acks(window.Accept, 0, 0))

	leader.start()
	c.awaitPlaced(heir.id, 1, 2, 3)
	eventually(t, "the state to have three replicas", func() bool {
		return len(heir.cluster.Partition(kafka.Partition{Topic: metadata.ShareStateTopic}).ISR) == 3
	})
	coordinator.crash()
	c.awaitPlaced(heir.id, heir.id, leader.id)
	wantEqual(t, "start", leader.queueSummary().StartOffset, 2)
	astray.link.Close()
	heir.awaitShareSessions(0)
	wantEqual(t, "given with a new coordinator", heir.worker("two").awaitValues(), []string{"c", "d"})
}

func TestAnAcknowledgementWaitsForItsReplicas(t *testing.T) {
	c := startCluster(t, 2, queueSettings(2, append(slices.Clone(quickFollowers), "share.coordinator.write.timeout.ms=300")...)...)
	c.place(1)
	c[0].initializeQueue(placed.Topic, 1, 0)
	c[0].writePlaced("a")
	w := c[0].worker("one")
	w.wantGiven(9, "a/1")
	c[1].stop()
	c.awaitMembers()
	wantCode(t, w.tryAck(acks(window.Accept, 0, 0)), kerr.CoordinatorNotAvailable)
	c[1].start()
	eventually(t, "a repeat to succeed", func() bool { return w.tryAck(acks(window.Accept, 0, 0)) == 0 })
	wantEqual(t, "start", c[0].queueSummary().StartOffset, 1)
}

func TestRecordsThatTakeTheOffsetsOfLostOnesAreDelivered(t *testing.T) {
	c := startCluster(t, 3, queueSettings(1, quickFollowers...)...)
	c.createTopic(metadata.ShareStateTopic, 1, 1)
	home := c[0].cluster.Partition(kafka.Partition{Topic: metadata.ShareStateTopic}).Leader
	first, second := c[home%3], c[(home+1)%3]
	c.place(first.id, second.id)
	first.initializeQueue(placed.Topic, 1, 0)
	first.writePlaced("open", "done")
	second.stop()
	c.awaitPlaced(first.id, first.id)
	first.writePlaced("lost", "lost")
	w := first.worker("one")
	w.wantGiven(9, "open/1", "done/1", "lost/1", "lost/1")
	w.ack(acks(window.Accept, 1, 3))
	first.crash()
	second.start()
	c.awaitPlaced(metadata.NoBroker, first.id)
	wantCode(t, c.elect(uncleanElection), nil)
	c.awaitPlaced(second.id, second.id)
	second.writePlaced("x", "y", "z")
	wantEqual(t, "given", second.worker("one").awaitValues(), []string{"open", "x", "y", "z"})
}

// usurp makes a broker the leader of a partition, and tells no other.
func (b *testBroker) usurp(id kafka.Partition) {
	b.t.Helper()
	laterController := control.Origin{ControllerEpoch: 100, BrokerEpoch: control.AnyBrokerEpoch}
	state, alone := b.cluster.Partition(id), []int32{b.id}
	must(b.t, b.control.LeaderAndISR(b.t.Context(), laterController, []replica.Role{{LeaderAndISRRequestTopicPartition: kmsg.LeaderAndISRRequestTopicPartition{
		Topic: id.Topic, Leader: b.id, LeaderEpoch: state.LeaderEpoch + 1, Replicas: state.Replicas, ISR: alone,
	}}}, nil))
	must(b.t, b.control.UpdateMetadata(laterController, &kmsg.UpdateMetadataRequest{Version: 8, TopicStates: []kmsg.UpdateMetadataRequestTopicState{{
		Topic: id.Topic, TopicID: b.cluster.Topic(id.Topic).ID, PartitionStates: []kmsg.UpdateMetadataRequestTopicPartition{{
			Topic: id.Topic, Leader: b.id, LeaderEpoch: state.LeaderEpoch + 1, Replicas: state.Replicas, ISR: alone,
		}},
	}}, LiveBrokers: []kmsg.UpdateMetadataRequestLiveBroker{{ID: b.id}}}))
}

// The deposed leader is the share coordinator too, and so would vouch for itself if it were cut off.
func TestADeposedLeaderDoesNotDeliverWhatItsSuccessorHasHadAccepted(t *testing.T) {
	c := startCluster(t, 2, queueSettings(2, "share.coordinator.state.topic.min.isr=1", "replica.lag.time.max.ms=3600000")...)
	c.createTopic(metadata.ShareStateTopic, 1, 2)
	states := kafka.Partition{Topic: metadata.ShareStateTopic}
	home := c[0].cluster.Partition(states).Leader
	deposed, successor := c[home-1], c[home%2]
	c.place(deposed.id, successor.id)
	deposed.initializeQueue(placed.Topic, 1, 0)
	deposed.writePlaced("a", "b")
	stale := deposed.worker("one")
	stale.wantGiven(1, "a/1")

	successor.usurp(placed)
	successor.usurp(states)
	w := successor.worker("two")
	wantEqual(t, "given by the successor", w.awaitValues(), []string{"a", "b"})
	w.ack(acks(window.Accept, 0, 1))
	stale.wantGiven(9)
}
