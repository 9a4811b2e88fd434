package node

import (
	"errors"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/metadata"
)

func TestALateTxnOffsetCommitCannotJoinTheNextTransaction(t *testing.T) {
	b := startGroupBroker(t)
	x := b.offsetTransaction("late")
	givenUp, current := b.greet(), b.greet()
	x.conn = current
	x.begin()
	wantCode(t, x.stage(4, 1), nil)
	x.end(true, "a-0=1")
	x.begin()
	wantCode(t, x.stage(4, 2), nil)
	x.conn = givenUp
	wantCode(t, x.stage(4, 1), kerr.CoordinatorLoadInProgress)
	x.end(true, "a-0=2")
}

func TestALateOffsetCommitCannotMoveAGroupBack(t *testing.T) {
	b := startGroupBroker(t)
	g := b.groupClient("g", "a").enter()
	givenUp, current := g.conn, b.greet()
	g.conn = current
	g.commit("a", 10)
	g.commit("a", 20)
	g.conn = givenUp
	if err := g.tryCommit(g.commitRequest("a", 10)); !errors.Is(err, kerr.CoordinatorLoadInProgress) {
		t.Errorf("the late commit got %v", err)
	}
	g.wantOffsets(true, "a-0=20")

	// A pool of connections moves forward on any of them, and back on the newest or on one that it dials anew.
	g.commit("a", 30)
	g.conn = current
	g.commit("a", 5)
	g.conn = givenUp
	eventually(t, "a live connection to be heard", func() bool { return g.tryCommit(g.commitRequest("a", 1)) == nil })
	g.wantOffsets(true, "a-0=1")
}

func TestALateOffsetCommitIsRefusedByACoordinatorThatHasReturned(t *testing.T) {
	brokers := startCluster(t, 2, "offsets.topic.num.partitions=1")
	brokers.createTopic("a", 1, 2)
	state, first := kafka.Partition{Topic: metadata.OffsetsTopic}, brokers.groupCoordinator("g")
	g := first.groupClient("g", "a").enter()
	g.commit("a", 1)
	givenUp := g.conn
	brokers.moveLeader(state, brokers.otherThan(first))
	g.conn = brokers.groupCoordinator("g").greet()
	g.commit("a", 20)
	brokers.moveLeader(state, first)
	brokers.groupCoordinator("g")
	g.conn = givenUp
	if err := g.tryCommit(g.commitRequest("a", 10)); !errors.Is(err, kerr.CoordinatorLoadInProgress) {
		t.Errorf("the late commit got %v", err)
	}
	// A consumer that commits without waiting has several on their way.
	if g.tryCommit(g.commitRequest("a", 11)) == nil {
		t.Error("the second late commit was stored")
	}
	g.wantOffsets(true, "a-0=20")
	g.commit("a", 10) // only a live client dials again
}

func TestLateOffsetCommitsThatTrickleInCannotMoveAGroupBack(t *testing.T) {
	b := startGroupBroker(t)
	g := b.groupClient("g", "a").enter()
	givenUp := g.conn
	g.conn = b.greet()
	g.commit("a", 20)
	sendUntilClosed(t, givenUp, g.commitRequest("a", 10), func(resp kmsg.Response) bool {
		return resp.(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode == kerr.CoordinatorLoadInProgress.Code
	})
	g.wantOffsets(true, "a-0=20")
}

func TestALateOffsetCommitIsRefusedByACoordinatorThatHasRestarted(t *testing.T) {
	brokers := startCluster(t, 2, "offsets.topic.num.partitions=1")
	brokers.createTopic("a", 1, 2)
	first := brokers.groupCoordinator("g")
	first.stop()
	first.start()
	givenUp := first.greet() // by a client that has yet to learn of the move
	g := brokers.groupCoordinator("g").groupClient("g", "a").enter()
	g.commit("a", 20)
	brokers.moveLeader(kafka.Partition{Topic: metadata.OffsetsTopic}, first)
	brokers.groupCoordinator("g")
	g.conn = givenUp
	if err := g.tryCommit(g.commitRequest("a", 10)); !errors.Is(err, kerr.CoordinatorLoadInProgress) {
		t.Errorf("the late commit got %v", err)
	}
}
