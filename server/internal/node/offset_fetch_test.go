package node

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/control"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// startReplicatedGroup returns a group that has committed offset 1 of a-0, with its coordinator and that one's follower.
func startReplicatedGroup(t *testing.T, settings ...string) (g *groupClient, leader, follower *testBroker) {
	t.Helper()
	cluster := startCluster(t, 2, append(settings, "offsets.topic.num.partitions=1")...)
	cluster.createTopic("a", 1, 2)
	leader = cluster.groupCoordinator("g")
	g = leader.groupClient("g")
	eventually(t, "a commit in time", func() bool { return g.tryCommit(g.commitRequest("a", 1)) == nil })
	return g, leader, cluster[1-slices.Index(cluster, leader)]
}

func (g *groupClient) offsetFetchCode() int16 {
	g.tb.Helper()
	return ask[*kmsg.OffsetFetchResponse](g.tb, g.conn, 7, &kmsg.OffsetFetchRequest{Group: g.group}).ErrorCode
}

func TestDeposedCoordinatorServesNoOffsets(t *testing.T) {
	stale, deposed, successor := startReplicatedGroup(t, "offsets.commit.timeout.ms=100")
	laterController := control.Origin{ControllerEpoch: 100, BrokerEpoch: control.AnyBrokerEpoch}
	state := deposed.cluster.Partition(kafka.Partition{Topic: metadata.OffsetsTopic, Index: 0})
	roles := []replica.Role{{LeaderAndISRRequestTopicPartition: kmsg.LeaderAndISRRequestTopicPartition{
		Topic: metadata.OffsetsTopic, Leader: successor.id, LeaderEpoch: state.LeaderEpoch + 1, Replicas: state.Replicas, ISR: []int32{successor.id},
	}}}
	must(t, successor.control.LeaderAndISR(t.Context(), laterController, roles, nil))
	g := successor.groupClient("g")
	eventually(t, "a commit at the successor", func() bool { return g.tryCommit(g.commitRequest("a", 2)) == nil })
	g.wantOffsets(false, "a-0=2")

	wantCode(t, stale.offsetFetchCode(), kerr.CoordinatorLoadInProgress)
}

// A paused broker finds fetches in its sockets that were sent long before it was succeeded.
func TestOnlyAFetchThatFollowsAReplyAnswersARollCall(t *testing.T) {
	_, leader, follower := startReplicatedGroup(t)
	follower.replicas.Close()
	id := kafka.Partition{Topic: metadata.OffsetsTopic}
	p, err := leader.replicas.Partition(id)
	must(t, err)
	epoch := leader.cluster.Partition(id).LeaderEpoch
	log, err := p.Log(epoch)
	must(t, err)
	fetch, link := fetchRequest(id.Topic, log.Bounds().End), leader.connect()
	fetch.ReplicaID = follower.id
	ask[*kmsg.FetchResponse](t, link, 12, fetch)

	roll := leader.replicas.NewRollCall(0)
	for fetches, want := range []error{kerr.RequestTimedOut, kerr.RequestTimedOut, nil} {
		if err := roll.Confirm(t.Context(), p, epoch); !errors.Is(err, want) {
			t.Errorf("after %d fetches the roll call gave %v, want %v", fetches, err, want)
		}
		ask[*kmsg.FetchResponse](t, link, 12, fetch)
	}
}

func TestLargeOffsetFetchDoesNotKeepItsMemoryForASilentFollower(t *testing.T) {
	t.Parallel() // it waits a second
	g, _, follower := startReplicatedGroup(t, "offsets.commit.timeout.ms=3600000", "replica.lag.time.max.ms=3600000")
	follower.replicas.Close()
	large := &kmsg.OffsetFetchRequest{Group: g.group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "a", Partitions: make([]int32, 4096)}}}
	wantCode(t, ask[*kmsg.OffsetFetchResponse](t, g.conn, 7, large).ErrorCode, kerr.CoordinatorLoadInProgress)
}

func TestOffsetFetchDoesNotSitOutTheFollowersLongPoll(t *testing.T) {
	g, _, _ := startReplicatedGroup(t, "replica.fetch.wait.max.ms=25000", "offsets.commit.timeout.ms=10000")
	for offset := range int64(20) {
		g.commit("a", offset)
		g.wantOffsets(false, fmt.Sprint("a-0=", offset))
		g.wantOffsets(true, fmt.Sprint("a-0=", offset))
	}
}

// The follower has every record, so nothing but the OffsetFetch can show that it is gone.
func TestOffsetsAreServedAgainOnceASilentFollowerIsDropped(t *testing.T) {
	g, _, follower := startReplicatedGroup(t, "offsets.commit.timeout.ms=30000", "replica.lag.time.max.ms=500", "replica.fetch.wait.max.ms=100")
	follower.replicas.Close() // it stays registered
	g.wantOffsets(true, "a-0=1")
}

func TestOffsetFetchWaitsForNoFollowerIfCommitsDoNot(t *testing.T) {
	g, _, follower := startReplicatedGroup(t, "offsets.commit.required.acks=1")
	follower.replicas.Close()
	g.wantOffsets(true, "a-0=1")
}
