package node

import (
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// quickFollowers learn the high watermark soon, and leadership moves only when a test says so.
var quickFollowers = []string{"replica.fetch.wait.max.ms=20", "auto.leader.rebalance.enable=false"}

func TestACrashedLeaderComesBackAsAFollowerAndIsElectedAgain(t *testing.T) {
	c := startCluster(t, 3, quickFollowers...)
	c.place(1, 2, 3)
	c[0].writePlaced("a")
	c[0].crash()
	c.awaitPlaced(2, 2, 3)
	c[1].writePlaced("b")
	wantCode(t, c.elect(preferredElection), kerr.PreferredLeaderNotAvailable)

	c[0].start()
	c.awaitPlaced(2, 1, 2, 3)
	wantCode(t, c.elect(preferredElection), nil)
	c.awaitPlaced(1, 1, 2, 3)
	wantCode(t, produce(t, c[1].connect(), placed.Topic, 0, plainBatch("misdirected")).ErrorCode, kerr.NotLeaderForPartition)
	c[0].writePlaced("c")
	for _, b := range c {
		b.awaitServed(0, "a", "b", "c")
	}
}

func TestAnUncleanElectionHappensOnlyOnRequestAndCutsTheOldLeader(t *testing.T) {
	c := startCluster(t, 2, quickFollowers...)
	c.place(1, 2)
	c[0].writePlaced("shared")
	c[1].stop()
	c[0].writePlaced("lost")
	c[0].awaitServed(0, "shared", "lost")
	c[0].stop()
	c[1].start()
	c.awaitPlaced(metadata.NoBroker, 1)

	wantCode(t, c.elect(uncleanElection), nil)
	c.awaitPlaced(2, 2)
	c[1].writePlaced("new")
	c[0].start()
	c.awaitPlaced(2, 1, 2)
	c[0].awaitServed(0, "shared", "new")
	c[0].awaitLog("dropped committed records")
}

func TestTheLastBrokerDoesNotWaitForAnHeir(t *testing.T) {
	c := startCluster(t, 2, "controlled.shutdown.max.retries=3", "controlled.shutdown.retry.backoff.ms=1")
	c.place(1, 2)
	c[1].stop()
	c[0].stop()
	if strings.Contains(c[0].logged.String(), "did not finish") {
		t.Error("it tried again, with no other replica online")
	}
}

func TestDeletedRecordsAreGoneFromEveryReplica(t *testing.T) {
	c := startCluster(t, 3, quickFollowers...)
	c.place(1, 2, 3)
	c[0].writePlaced("a")
	c[2].stop()
	c.awaitMembers()
	c[0].writePlaced("b", "c")
	req := kmsg.NewPtrDeleteRecordsRequest()
	req.TimeoutMillis = int32(testPatience.Milliseconds())
	req.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: placed.Topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 2}}}}
	deleted := ask[*kmsg.DeleteRecordsResponse](t, c[0].connect(), 2, req).Topics[0].Partitions[0]
	wantCode(t, deleted.ErrorCode, nil)
	wantEqual(t, "low watermark", deleted.LowWatermark, 2)
	wantCode(t, c[1].fetchPlaced(fetchRequest(placed.Topic, 1)).ErrorCode, kerr.OffsetOutOfRange)

	c[2].start() // its log ends before the leader's starts
	c[2].awaitServed(2, "c")
	wantCode(t, c[2].fetchPlaced(fetchRequest(placed.Topic, 0)).ErrorCode, kerr.OffsetOutOfRange)
}

func TestAConsumerIsSentToTheFollowerInItsRack(t *testing.T) {
	// A follower must hear of the high watermark at once, not when its fetch times out.
	c := startCluster(t, 3, "replica.selector.class="+config.RackAwareSelector, "broker.rack=east",
		"replica.fetch.wait.max.ms=100000", "replica.socket.timeout.ms=200000", "replica.lag.time.max.ms=200000")
	c[2].restartWith("broker.rack=west")
	c.place(1, 2, 3)
	c[0].writePlaced("a")
	preferred := func(rack string) int32 {
		req := fetchRequest(placed.Topic, 0)
		req.Rack = rack
		return c[0].fetchPlaced(req).PreferredReadReplica
	}
	wantEqual(t, "replicas for west, east and north", []int32{preferred("west"), preferred("east"), preferred("north")}, []int32{3, -1, -1})
	c[2].awaitServed(0, "a")

	consumer := c.client(kgo.Rack("west"), kgo.ConsumeTopics(placed.Topic))
	c[0].writePlaced("b")
	wantEqual(t, "the second record", string(consume(t, consumer, 2)[1].Value), "b")

	c[2].stop()
	wantEqual(t, "once the follower is out of sync", preferred("west"), -1)
}

// The reader named its epoch only when the session began, and the leader stays the same (KAFKA-9338).
func TestAnIdleFetchSessionIsFencedByANewLeaderEpoch(t *testing.T) {
	c := startCluster(t, 2, quickFollowers...)
	c.place(1, 2)
	conn, req := c[0].connect(), fetchRequest(placed.Topic, 0)
	req.SessionEpoch, req.Topics[0].Partitions[0].CurrentLeaderEpoch = 0, 0
	req.SessionID = ask[*kmsg.FetchResponse](t, conn, 12, req).SessionID
	req.Topics = nil
	next := func() []kmsg.FetchResponseTopic {
		req.SessionEpoch++
		resp := ask[*kmsg.FetchResponse](t, conn, 12, req)
		wantCode(t, resp.ErrorCode, nil)
		return resp.Topics
	}
	wantEqual(t, "topics with news", len(next()), 0)
	c[1].stop()
	c.awaitPlaced(1, 1)
	news := next()
	if len(news) != 1 {
		t.Fatalf("the session reports %+v", news)
	}
	wantCode(t, news[0].Partitions[0].ErrorCode, kerr.FencedLeaderEpoch)
}

func TestAReassignmentIsCancelledOrCarriedOut(t *testing.T) {
	c := startCluster(t, 4, quickFollowers...)
	c.place(1, 2)
	c[0].writePlaced("a")
	c[3].replicas.Leave() // so it does not catch up, and the move cannot end
	wantCode(t, c.reassign(3, 4), nil)
	c.awaitPlaced(1, 1, 2, 3)
	listed := ask[*kmsg.ListPartitionReassignmentsResponse](t, c.controller().connect(), 0, kmsg.NewPtrListPartitionReassignmentsRequest())
	move := listed.Topics[0].Partitions[0]
	wantEqual(t, "adding and removing", [][]int32{move.AddingReplicas, move.RemovingReplicas}, [][]int32{{3, 4}, {1, 2}})

	wantCode(t, c.reassign(), nil)
	c.awaitPlaced(1, 1, 2)
	c[2].awaitNoReplica()
	wantCode(t, c.reassign(), kerr.NoReassignmentInProgress)
	c[0].writePlaced("b")

	c[3].restartWith()
	c.awaitMembers()
	wantCode(t, c.reassign(3, 4), nil)
	c.awaitPlaced(3, 3, 4)
	c[2].writePlaced("c")
	c[3].awaitServed(0, "a", "b", "c")
	c[0].awaitNoReplica()
	c[1].awaitNoReplica()
}

func TestALogReassignedAwayIsDeletedWhenItsBrokerReturns(t *testing.T) {
	c := startCluster(t, 2, quickFollowers...)
	c.place(1, 2)
	c[1].stop()
	wantCode(t, c.reassign(1), nil)
	c[1].start()
	c[1].awaitNoReplica()
}

func (c testCluster) deletePlaced() {
	b := c.running()[0]
	b.t.Helper()
	must(b.t, znode.MarkForDeletion(b.t.Context(), b.store, placed.Topic)[0])
	eventually(b.t, "the deletion to end", func() bool {
		marked, err := znode.MarkedForDeletion(b.t.Context(), b.store)
		return err == nil && len(marked) == 0
	})
}

// leaveOldLog returns a cluster whose broker 2 has the log of a deleted topic.
func leaveOldLog(t *testing.T) testCluster {
	t.Helper()
	c := startCluster(t, 2, quickFollowers...)
	c.place(1, 2)
	c[0].writePlaced("old")
	c[1].stop()
	wantCode(t, c.reassign(1), nil) // so the deletion does not wait for broker 2
	c.deletePlaced()
	c[1].start()
	return c
}

func TestATopicRemadeWhileAFormerReplicaWasDownDoesNotGetItsRecords(t *testing.T) {
	c := leaveOldLog(t)
	c.create(2)
	c.awaitPlaced(metadata.NoBroker, 2)
	wantCode(t, c[1].fetchPlaced(fetchRequest(placed.Topic, 0)).ErrorCode, kerr.NotLeaderForPartition)
	c[0].awaitLog("holds the log of an earlier topic")
}

func TestTheLogOfAnEarlierTopicMakesWayOnceAnotherReplicaLeads(t *testing.T) {
	c := leaveOldLog(t)
	c.create(2, 1)
	c.awaitPlaced(1, 1, 2)
	c[0].writePlaced("new")
	c[1].awaitServed(0, "new")
	kept, err := filepath.Glob(filepath.Join(c[1].dir, "placed-0.*-stray"))
	must(t, err)
	wantEqual(t, "logs set aside", len(kept), 1)
}

func TestATopicDeletedWhileABrokerWasCutOffIsForgotten(t *testing.T) {
	c := startCluster(t, 2, quickFollowers...)
	c.place(2)
	c.createTopic("kept", 1, 2)
	c[1].session.OnSession(func(event store.SessionEvent) {
		if event == store.Expired { // the next session waits for this
			c[:1].awaitMembers()
			must(t, store.DeleteTree(t.Context(), c[0].store, znode.TopicPath(placed.Topic)))
			eventually(t, "the topic to go", func() bool { return c[0].cluster.Topic(placed.Topic) == nil })
		}
	})
	c[1].session.Expire()
	eventually(t, "the topic to be refused", func() bool {
		return c[1].fetchPlaced(fetchRequest(placed.Topic, 0)).ErrorCode == kerr.UnknownTopicOrPartition.Code
	})
	wantEqual(t, "partitions known", c[1].cluster.PartitionCount(), 1)
}

func TestABrokerRegistersAgainAfterItsSessionExpires(t *testing.T) {
	c := startCluster(t, 3, slices.Concat(quickFollowers, []string{withHTTP})...)
	c.place(1, 2, 3)
	c[0].writePlaced("a")
	before := c[0].epoch.Load()
	c[0].session.OnSession(func(event store.SessionEvent) {
		if event == store.Expired { // the next session waits for this
			c[1:].awaitPlaced(2, 2, 3)
		}
	})
	c[0].session.Expire() // it is the controller too
	if c[0].epoch.Load() <= before {
		t.Fatalf("the broker epoch went from %d to %d", before, c[0].epoch.Load())
	}
	c.awaitPlaced(2, 1, 2, 3)
	c[1].writePlaced("b")
	c[0].awaitServed(0, "a", "b")
	c[0].awaitMetrics(series{"kafka_server_sessionexpirelistener_zookeeperexpires_total": 1})

	// Its watches work in the new session.
	must(t, znode.SetConfig(t.Context(), c[1].store, znode.TopicEntity(placed.Topic), map[string]string{"min.insync.replicas": "3"}))
	eventually(t, "the new setting", func() bool { return c[0].topics.Get(placed.Topic).MinISR == 3 })
}

func TestANewControllerDoesNotTakeANewSessionForARestart(t *testing.T) {
	c := startCluster(t, 2, slices.Concat(quickFollowers, []string{"zookeeper.session.timeout.ms=100"})...)
	b := c.controller()
	other, first := c[2-b.id], b.epoch.Load()
	c.place(b.id, other.id)
	other.controller.Resign() // so that no controller sees the other broker between sessions
	for round := range 2 {
		b.session.Expire()
		eventually(t, "the election", b.controller.Active)
		c.createTopic(fmt.Sprint("after", round), 1, 2) // by then the controller has judged the older partition
		state := other.cluster.Partition(placed)
		wantEqual(t, "the leader", state.Leader, b.id)
		wantEqual(t, "the leader epoch", state.LeaderEpoch, 0)
	}
	b.writePlaced("a")

	mustEdit(t, b.connect(), b.itself(), "advertised.listeners=PLAINTEXT://localhost:0")
	eventually(t, "the new address to be registered with the first epoch", func() bool {
		brokers, _, err := znode.Brokers(t.Context(), b.store)
		return err == nil && brokers[b.id-1].Endpoints[0].Host == "localhost" && brokers[b.id-1].FirstEpoch == first
	})
}

func TestABrokerWithANewSessionDoesNotStandForControllerAtOnce(t *testing.T) {
	c := startCluster(t, 2, "zookeeper.session.timeout.ms=3600000")
	b := c.controller()
	other := c[2-b.id]
	other.controller.Resign()
	b.session.Expire()
	other.restartWith() // which takes far longer than an election
	wantEqual(t, "the controller", c.controller().id, other.id)
}

func TestRequestsForABrokersEarlierLifeAreRefused(t *testing.T) {
	c := startCluster(t, 2, quickFollowers...)
	earlier := c[1].epoch.Load()
	c[1].restartWith()
	c.place(2)
	const latest = 1 << 20 // as a controller epoch, it would fence the real controller off
	link := c[1].connect()
	for _, code := range []int16{
		ask[*kmsg.LeaderAndISRResponse](t, link, 7, &kmsg.LeaderAndISRRequest{ControllerEpoch: latest, BrokerEpoch: earlier}).ErrorCode,
		ask[*kmsg.UpdateMetadataResponse](t, link, 8, &kmsg.UpdateMetadataRequest{ControllerEpoch: latest, BrokerEpoch: earlier}).ErrorCode,
		ask[*kmsg.StopReplicaResponse](t, link, 4, &kmsg.StopReplicaRequest{ControllerEpoch: latest, BrokerEpoch: earlier}).ErrorCode,
	} {
		wantCode(t, code, kerr.StaleBrokerEpoch)
	}
	wantCode(t, c.reassign(1, 2), nil)
	c.awaitPlaced(2, 1, 2)
}

func TestControlTrafficUsesTheControlPlaneListener(t *testing.T) {
	c := startCluster(t, 2, slices.Concat(quickFollowers, []string{
		"listeners=PLAINTEXT://127.0.0.1:0,CONTROL://127.0.0.1:0", "control.plane.listener.name=CONTROL",
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROL:PLAINTEXT",
		"controlled.shutdown.enable=false", // as in Kafka, that request goes to the inter-broker listener
	})...)
	// What is sent to the inter-broker listener of broker 2 comes here, and gets no answer.
	decoy, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, decoy.Close()) }()
	c[1].restartWith("advertised.listeners=CONTROL://127.0.0.1:0,PLAINTEXT://" + decoy.Addr().String())
	c.place(2, 1)
	eventually(t, "broker 2 to be told that it leads", func() bool { return c[1].fetchPlaced(fetchRequest(placed.Topic, 0)).ErrorCode == 0 })

	conn, err := decoy.Accept()
	must(t, err)
	var start [6]byte // of a frame: its size and its key
	_, err = io.ReadFull(conn, start[:])
	must(t, errors.Join(err, conn.Close()))
	wantEqual(t, "the request on the inter-broker listener", kmsg.Key(start[5]), kmsg.Fetch)

	// Broker 2 becomes the controller, and broker 1 asks it for producer ids.
	c[0].stop()
	wantEqual(t, "controller", c.controller().id, 2)
	c[0].start()
	c.awaitMembers()
	wantCode(t, ask[*kmsg.InitProducerIDResponse](t, c[0].connect(), 5, kmsg.NewPtrInitProducerIDRequest()).ErrorCode, nil)
}
