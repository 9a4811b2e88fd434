package node

import (
	"context"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func TestAFullCoordinatorRefusesOnlyNewTransactionalIDs(t *testing.T) {
	b := startBroker(t, "millrace.max.transactional.id.bytes=2000")
	known := startTxnProducer(testCluster{b}, strings.Repeat("k", 2000))
	wantCode(t, newTxnProducer(testCluster{b}, "new").init(5), kerr.CoordinatorNotAvailable)
	b.awaitLog("millrace.max.transactional.id.bytes")
	wantCode(t, known.init(5), nil)
}

func TestAFullCoordinatorRefusesOnlyWhatAddsToItsGroups(t *testing.T) {
	b := startGroupBroker(t, "millrace.max.group.state.bytes=2000")
	b.createTopic("wide", 2)
	known, stranger := b.groupClient(strings.Repeat("k", 500)), b.groupClient("new")
	known.commit("wide", 1)
	refused := func(err error) {
		t.Helper()
		wantCode(t, errcode.Of(err), kerr.CoordinatorNotAvailable)
	}
	annotated := known.commitRequest("wide", 2)
	annotated.Topics[0].Partitions[0].Metadata = new("a note")
	refused(known.tryCommit(annotated))
	refused(known.tryCommit(known.commitRequest("wide", 2, 2)))
	refused(stranger.tryCommit(stranger.commitRequest("wide", 1)))
	refused(stranger.tryEnter())
	b.awaitLog("millrace.max.group.state.bytes")
	known.commit("wide", 3)
	wantCode(t, known.enter().leave(3), nil)

	deleted := ask[*kmsg.DeleteGroupsResponse](t, known.conn, 2, &kmsg.DeleteGroupsRequest{Groups: []string{known.group}})
	wantCode(t, deleted.Groups[0].ErrorCode, nil)
	stranger.commit("wide", 1)
}

func TestASessionIsChargedForTheMostPartitionsItHasHad(t *testing.T) {
	b := startBroker(t, "millrace.max.fetch.session.partitions=3")
	b.createTopic("orders", 3)
	open := func(conn kmsg.Requestor, replica int32, offsets ...int64) int32 {
		req := fetchRequest("orders", offsets...)
		req.SessionEpoch, req.ReplicaID = 0, replica
		return ask[*kmsg.FetchResponse](t, conn, 12, req).SessionID
	}
	holder, forget := b.connect(), fetchRequest("orders")
	forget.SessionID, forget.SessionEpoch = open(holder, -1, 0, 0, 0), 1
	forget.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "orders", Partitions: []int32{1, 2}}}
	wantCode(t, ask[*kmsg.FetchResponse](t, holder, 12, forget).ErrorCode, nil)
	wantEqual(t, "a consumer's session", open(b.connect(), -1, 0), 0)

	follower := b.connect()
	wantEqual(t, "a follower has a session", open(follower, 7, 0) != 0, true)
	follower.Close()
	holder.Close()
	consumer := b.connect()
	eventually(t, "the room to come back", func() bool { return open(consumer, -1, 0, 0, 0) != 0 })
}

func TestAFullCoordinatorLetsOnlySmallTransactionsGrow(t *testing.T) {
	b := startBroker(t, "millrace.max.transactional.id.bytes=2000")
	b.createTopic("wide", 5)
	p := startTxnProducer(testCluster{b}, strings.Repeat("k", 2000))
	wantCode(t, p.tryAdd(3, "wide", 0, 1, 2, 3)[0], nil)
	wantCode(t, p.tryAdd(3, "wide", 4)[0], kerr.CoordinatorNotAvailable)
	b.awaitLog("refused a transaction more partitions")
	wantCode(t, p.tryAdd(3, "wide", 3)[0], nil)
}

func TestDescribeConfigsStopsAtTheMemoryForHandling(t *testing.T) {
	b := startBroker(t, "millrace.max.request.handling.bytes=1048576")
	b.createTopic("orders", 1, "leader.replication.throttled.replicas="+strings.Repeat("0:9,", 8000)+"0:9")
	req := kmsg.NewPtrDescribeConfigsRequest()
	for i := range 200 {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "orders",
			ConfigNames: []string{"leader.replication.throttled.replicas", fmt.Sprint(i)},
		})
	}
	for _, version := range []int16{0, 4} {
		resources := ask[*kmsg.DescribeConfigsResponse](t, b.connect(), version, req).Resources
		wantEqual(t, "settings", len(resources[1].Configs), 1)
		wantCode(t, resources[199].ErrorCode, kerr.PolicyViolation)
	}
}

func TestAFollowerDoesNotWaitBehindTheRequestsOfClients(t *testing.T) {
	b := startBroker(t, "millrace.max.request.handling.bytes=1048576")
	// This one takes most of the memory, and then waits for a broker that never comes.
	stuck := topicSpec("stuck", -1, -1)
	stuck.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{9}}}
	topics := append(slices.Repeat([]kmsg.CreateTopicsRequestTopic{topicSpec("again", 1, 1)}, 2000), stuck)
	hog, ended := b.connect(), make(chan error)
	go func() {
		_, err := hog.Request(t.Context(), &kmsg.CreateTopicsRequest{Version: 4, Topics: topics, TimeoutMillis: math.MaxInt32})
		ended <- err
	}()
	b.awaitLog("topic=stuck")

	dial := func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", b.Addr()) }
	follower := wire.NewClient(wire.ClientOptions{Dial: dial, ClientID: "broker-2-fetcher-0", Timeout: testPatience})
	defer follower.Close()
	wide := fetchRequest("none", make([]int64, 1000)...)
	wide.ReplicaID = 2
	ask[*kmsg.FetchResponse](t, follower, 12, wide)
	wantEqual(t, "the client was dropped first", strings.Contains(b.logged.String(), "request held memory"), false)
	b.stop()
	t.Log("the hog ended with:", <-ended)
}
