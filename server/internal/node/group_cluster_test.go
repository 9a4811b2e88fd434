package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
)

// The coordinator goes there and back, so that one which kept its old state would be found out (KAFKA-5600).
func TestGroupFollowsItsPartitionFromBrokerToBroker(t *testing.T) {
	cluster := startCluster(t, 2, "offsets.topic.num.partitions=1")
	cluster.createTopic("a", 1, 2)
	first := cluster.groupCoordinator("g")
	g := first.groupClient("g", "a").enter()
	g.commit("a", 1)

	first.crash()
	second := cluster.groupCoordinator("g")
	g.conn = second.connect()
	wantCode(t, g.heartbeat(4), nil)
	g.wantOffsets(true, "a-0=1")
	g.commit("a", 2)

	first.start()
	eventually(t, "both replicas to be in sync", func() bool {
		return len(second.cluster.Partition(kafka.Partition{Topic: "__consumer_offsets", Index: 0}).ISR) == 2
	})
	g.conn = first.connect()
	wantCode(t, g.heartbeat(4), kerr.NotCoordinator)
	second.crash()
	cluster.groupCoordinator("g")
	wantCode(t, g.heartbeat(4), nil)
	g.wantOffsets(true, "a-0=2")
}

func TestGroupWritesWaitForReplicasButRequestsDoNotForEver(t *testing.T) {
	g, leader, follower := startReplicatedGroup(t, "offsets.commit.timeout.ms=100")
	follower.replicas.Close() // it stays registered, and so in sync

	if err := g.tryCommit(g.commitRequest("a", 2)); !errors.Is(err, kerr.RequestTimedOut) {
		t.Errorf("the commit got %v", err)
	}
	wantCode(t, g.offsetFetchCode(), kerr.CoordinatorLoadInProgress)
	if offsets, err := leader.groups.Fetch("g", nil, false); err != nil || offsets[0].Offset.Offset != 1 {
		t.Errorf("the coordinator holds %v, %v", offsets, err)
	}
	if offsets, err := leader.groups.Fetch("g", nil, true); err != nil || !errors.Is(offsets[0].Err, kerr.UnstableOffsetCommit) {
		t.Errorf("the stable offsets are %v, %v", offsets, err)
	}
	if err := leader.groupClient("other", "a").tryEnter(); !errors.Is(err, kerr.RebalanceInProgress) {
		t.Errorf("the sync got %v", err)
	}

	// The commit is in the log, so the coordinator must come to say what a load would.
	follower.crash()
	eventually(t, "the commit to take effect", func() bool {
		offsets, err := leader.groups.Fetch("g", nil, true)
		return err == nil && offsets[0].Offset.Offset == 2
	})
}

// Followers' fetches complete writes of many groups while those groups are starting others (KAFKA-6042).
func TestBusyGroupsOnOneReplicatedPartitionAllFinish(t *testing.T) {
	cluster := startCluster(t, 2, "offsets.topic.num.partitions=1", "offsets.commit.timeout.ms=30000")
	cluster.createTopic("a", 1, 2)
	b := cluster.groupCoordinator("")
	const rounds = 20
	var members []*groupClient
	var work errgroup.Group
	for i := range 16 {
		g := b.groupClient(fmt.Sprint("g", i), "a")
		members = append(members, g)
		work.Go(func() error {
			for round := range int64(rounds) {
				if err := errors.Join(g.tryEnter(), g.tryCommit(g.commitRequest("a", round+1))); err != nil {
					return err
				}
			}
			return nil
		})
	}
	must(t, work.Wait())
	b.reloadGroups()
	for _, g := range members {
		wantCode(t, g.heartbeat(4), nil)
		g.wantOffsets(true, fmt.Sprint("a-0=", rounds))
	}
}

func TestStateLogLoadsAgainAfterAFailureAndCompletesInOrderWithoutLocks(t *testing.T) {
	t.Parallel() // it waits a second between the loads
	b := startBroker(t)
	b.createTopic("state", 1)
	p, err := b.replicas.Partition(kafka.Partition{Topic: "state"})
	must(t, err)
	loads, replayed := make(chan error), 0
	registry := statelog.NewRegistry(statelog.Options[*statelog.Log]{
		Settings: statelog.Settings{Topic: "state", Partitions: 1, LoadBytes: 1, AwaitReplication: true},
		Metadata: b.cluster, Logger: slog.New(slog.DiscardHandler), Unload: func(*statelog.Log) {},
		Load: func(ctx context.Context, log *statelog.Log) (*statelog.Log, error) {
			return log, errors.Join(<-loads, log.Replay(ctx, func(batch.Batch) error { replayed++; return nil }))
		},
	})
	defer registry.Close()
	await := func(want error) (log *statelog.Log) {
		eventually(t, fmt.Sprint("the registry to answer ", want), func() bool { log, err = registry.For("id"); return errors.Is(err, want) })
		return log
	}
	await(kerr.NotCoordinator)
	registry.Elected(p, 0)
	await(kerr.CoordinatorLoadInProgress)
	loads <- errors.New("out of descriptors")
	await(kerr.CoordinatorNotAvailable)
	loads <- nil
	log := await(nil)

	// The first completion uses the log, the registry and the partition, as a coordinator's does.
	completions := make(chan string, 4)
	var entry func(name string, then ...string) statelog.Entry
	entry = func(name string, then ...string) statelog.Entry {
		return statelog.Entry{Records: []statelog.Record{{Key: []byte(name)}}, Done: func(offset int64, err error) {
			for _, next := range then {
				_, lookUpErr := registry.For("id")
				_, partitionErr := p.Log(0)
				err = errors.Join(err, lookUpErr, partitionErr, log.Append(entry(next)))
			}
			completions <- fmt.Sprint(name, " ", offset, err)
		}}
	}
	must(t, log.Append(entry("a", "b", "c")))
	wantEqual(t, "completions", []string{<-completions, <-completions, <-completions}, []string{"a 0 <nil>", "b 1 <nil>", "c 2 <nil>"})

	registry.Elected(p, 0)
	loads <- nil
	await(nil)
	wantEqual(t, "batches replayed", replayed, 3)
	if err := log.Append(entry("late")); !errors.Is(err, kerr.NotCoordinator) {
		t.Errorf("an append to the log of an earlier epoch got %v", err)
	}
}
