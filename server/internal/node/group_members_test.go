package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	protocol "github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

func TestFindCoordinator(t *testing.T) {
	b := startBroker(t)
	conn := b.connect()
	find := func(version int16, kind int8) (int16, string) {
		req := &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKey: "k", CoordinatorKeys: []string{"other", "k"}}
		resp := ask[*kmsg.FindCoordinatorResponse](t, conn, version, req)
		if version < 4 {
			return resp.ErrorCode, fmt.Sprintf("%s:%d", resp.Host, resp.Port)
		}
		found := resp.Coordinators[1]
		wantEqual(t, "key", found.Key, "k")
		return found.ErrorCode, fmt.Sprintf("%s:%d", found.Host, found.Port)
	}
	for kind, topic := range []string{metadata.OffsetsTopic, metadata.TransactionsTopic} {
		code, address := find(3, int8(kind))
		wantCode(t, code, kerr.CoordinatorNotAvailable)
		wantEqual(t, "address", address, ":-1")
		eventually(t, topic, func() bool { return b.cluster.Topic(topic) != nil })
		for version := range int16(7) {
			eventually(t, "a coordinator", func() bool { code, address = find(version, int8(kind)); return code == 0 })
			wantEqual(t, "address", address, b.Addr())
		}
	}
	code, _ := find(6, 9)
	wantCode(t, code, kerr.InvalidRequest)
}

func TestGroupLifeAtEveryVersion(t *testing.T) {
	b := startGroupBroker(t)
	for version := range int16(10) {
		g := b.groupClient(fmt.Sprint("v", version), "a")
		joined, err := g.tryJoin(version)
		must(t, err)
		wantEqual(t, "leader", joined.LeaderID, g.id)
		must(t, g.trySync(min(version, 5), joined))
		wantCode(t, g.heartbeat(min(version, 4)), nil)

		described := g.describe(min(version, 5))
		wantEqual(t, "group", []string{described.State, described.ProtocolType, described.Protocol}, []string{"Stable", "consumer", "range"})
		m := described.Members[0]
		wantEqual(t, "member", []string{m.MemberID, m.ClientID, m.ClientHost, string(m.ProtocolMetadata), string(m.MemberAssignment)},
			[]string{g.id, "test", "/127.0.0.1", string(g.subscription()), g.id})
		listed := ask[*kmsg.ListGroupsResponse](t, g.conn, min(version, 5), &kmsg.ListGroupsRequest{}).Groups
		if len(listed) != 1 || listed[0].Group != g.group || listed[0].ProtocolType != "consumer" {
			t.Errorf("listed %+v", listed)
		}

		deleteGroup := func() int16 {
			return ask[*kmsg.DeleteGroupsResponse](t, g.conn, min(version, 2), &kmsg.DeleteGroupsRequest{Groups: []string{g.group}}).Groups[0].ErrorCode
		}
		g.commit("a", 1)
		wantCode(t, deleteGroup(), kerr.NonEmptyGroup)
		wantCode(t, g.leave(min(version, 5)), nil)
		wantCode(t, g.leave(min(version, 5)), kerr.UnknownMemberID)
		wantCode(t, deleteGroup(), nil)
		wantCode(t, deleteGroup(), kerr.GroupIDNotFound)
		wantEqual(t, "state", g.describe(5).State, "Dead")
		g.wantOffsets(true)
	}
	b.reloadGroups()
	wantEqual(t, "groups after a load", len(ask[*kmsg.ListGroupsResponse](t, b.connect(), 5, &kmsg.ListGroupsRequest{}).Groups), 0)
}

func TestListGroupsFilters(t *testing.T) {
	b := startGroupBroker(t)
	b.groupClient("stable", "a").enter()
	b.groupClient("empty").commit("a", 1)
	list := func(states, types []string) (ids []string) {
		for _, g := range ask[*kmsg.ListGroupsResponse](t, b.connect(), 5, &kmsg.ListGroupsRequest{StatesFilter: states, TypesFilter: types}).Groups {
			ids = append(ids, g.Group+" "+g.GroupState+" "+g.GroupType)
		}
		slices.Sort(ids)
		return ids
	}
	wantEqual(t, "all", list(nil, []string{"Classic"}), []string{"empty Empty classic", "stable Stable classic"})
	wantEqual(t, "stable", list([]string{"STABLE", "nonsense"}, nil), []string{"stable Stable classic"})
	wantEqual(t, "of the newer protocol", list(nil, []string{"consumer"}), nil)
}

func TestGroupRefusesWhatItCouldNotStoreOrDescribe(t *testing.T) {
	b := startGroupBroker(t)
	long := strings.Repeat("x", 40_000)
	// Flexible versions can carry such strings, though kmsg will not encode them.
	for name, c := range map[string]struct {
		group  string
		change func(*protocol.Join)
		want   error
	}{
		"no group id":    {"", func(*protocol.Join) {}, kerr.InvalidGroupID},
		"long group id":  {long, func(*protocol.Join) {}, kerr.InvalidGroupID},
		"long instance":  {"g", func(j *protocol.Join) { j.InstanceID = &long }, kerr.InvalidRequest},
		"long type":      {"g", func(j *protocol.Join) { j.ProtocolType = long }, kerr.InvalidRequest},
		"long protocol":  {"g", func(j *protocol.Join) { j.Protocols[0].Name = long }, kerr.InvalidRequest},
		"many protocols": {"g", func(j *protocol.Join) { j.Protocols = make([]protocol.Protocol, 65) }, kerr.InvalidRequest},
		"no protocol":    {"g", func(j *protocol.Join) { j.Protocols = nil }, kerr.InconsistentGroupProtocol},
	} {
		join := protocol.Join{ProtocolType: "consumer", Profile: protocol.Profile{Session: time.Minute, Protocols: []protocol.Protocol{{Name: "range"}}}}
		c.change(&join)
		if err := b.groups.Join(t.Context(), c.group, join).Err; !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	wantEqual(t, "state", b.groupClient("g").describe(5).State, "Dead")
	b.awaitLog("over the limit of 64 protocols")

	huge := b.groupClient("huge", slices.Repeat([]string{long[:20_000]}, 60)...)
	if err := huge.tryEnter(); !errors.Is(err, kerr.UnknownServerError) {
		t.Errorf("a group above max.message.bytes got %v", err)
	}
	b.awaitLog("too large for one batch")
}

func TestSilentMemberIsDroppedAndTheParkedJoinAnswered(t *testing.T) {
	b := startGroupBroker(t)
	silent := b.groupClient("g", "a").enter()
	parked := b.groupClient("g", "a").enterLater()
	silent.awaitState("PreparingRebalance")
	silent.sessionMs = 20
	_, err := silent.tryJoin(9) // it leads, and never syncs
	must(t, err)
	if err := <-parked; !errors.Is(err, kerr.RebalanceInProgress) {
		t.Errorf("the other member got %v", err)
	}
	wantCode(t, silent.heartbeat(4), kerr.UnknownMemberID)
}

func TestParkedJoinIsAnsweredWhenTheCoordinatorMoves(t *testing.T) {
	b := startGroupBroker(t)
	first := b.groupClient("g", "a").enter()
	parked := b.groupClient("g", "a").enterLater()
	first.awaitState("PreparingRebalance")
	b.groups.Resigned(0)
	if err := <-parked; !errors.Is(err, kerr.NotCoordinator) {
		t.Errorf("the parked join got %v", err)
	}
	wantCode(t, first.heartbeat(4), kerr.NotCoordinator)
	old := ask[*kmsg.OffsetFetchResponse](t, first.conn, 1, &kmsg.OffsetFetchRequest{
		Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "a", Partitions: []int32{0}}},
	})
	wantCode(t, old.Topics[0].Partitions[0].ErrorCode, kerr.NotCoordinator)

	b.reloadGroups()
	wantCode(t, first.heartbeat(4), nil)
}

func TestStopDoesNotWaitForAParkedJoin(t *testing.T) {
	b := startGroupBroker(t)
	first := b.groupClient("g", "a").enter()
	parked := b.groupClient("g", "a").enterLater()
	first.awaitState("PreparingRebalance")
	b.stop()
	if <-parked == nil {
		t.Error("the join succeeded")
	}
}

func TestStaticMemberKeepsItsPlaceAcrossItsOwnRestartAndTheBrokers(t *testing.T) {
	b := startGroupBroker(t)
	old, restarted := b.groupClient("g", "a"), b.groupClient("g", "a")
	old.instance, restarted.instance = new("i"), new("i")
	old.enter()
	joined, err := restarted.tryJoin(9)
	must(t, err)
	if !joined.SkipAssignment || restarted.generation != old.generation {
		t.Errorf("the restart joined as %+v", joined)
	}
	b.crash()
	b.start()
	testCluster{b}.groupCoordinator("g")
	old.conn, restarted.conn = b.connect(), b.connect()
	wantCode(t, old.heartbeat(4), kerr.FencedInstanceID)
	wantCode(t, restarted.heartbeat(4), nil)
	wantEqual(t, "assignment", string(restarted.describe(5).Members[0].MemberAssignment), old.id)
}

// partitionOwners follows which of several consumers owns each partition.
type partitionOwners struct {
	t      *testing.T
	mu     sync.Mutex
	owners map[int32]int
}

func (o *partitionOwners) track(consumer int) []kgo.Opt {
	release := func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, p := range lost["t"] {
			delete(o.owners, p)
		}
	}
	return []kgo.Opt{kgo.OnPartitionsRevoked(release), kgo.OnPartitionsLost(release),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
			o.mu.Lock()
			defer o.mu.Unlock()
			for _, p := range assigned["t"] {
				if other, taken := o.owners[p]; taken {
					o.t.Errorf("partition %d went to consumer %d while %d had it", p, consumer, other)
				}
				o.owners[p] = consumer
			}
		})}
}

func (o *partitionOwners) await(want ...int) {
	o.t.Helper()
	eventually(o.t, fmt.Sprint("the owners to be ", want), func() bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		return slices.Equal(slices.Sorted(maps.Values(o.owners)), want)
	})
}

func TestConsumersShareATopicAndResumeFromCommits(t *testing.T) {
	for _, balancer := range []kgo.GroupBalancer{kgo.RangeBalancer(), kgo.CooperativeStickyBalancer()} {
		t.Run(balancer.ProtocolName(), func(t *testing.T) {
			t.Parallel()
			b := startGroupBroker(t)
			b.createTopic("t", 4)
			owners := &partitionOwners{t: t, owners: map[int32]int{}}
			consumer := func(n int) *kgo.Client {
				return b.client(append(owners.track(n), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.Balancers(balancer),
					kgo.HeartbeatInterval(20*time.Millisecond), kgo.DisableAutoCommit())...)
			}
			send := func(value string) {
				for p := range int32(4) {
					mustProduce(t, b.connect(), "t", p, value)
				}
			}
			send("early")
			first := consumer(1)
			must(t, first.CommitRecords(t.Context(), consume(t, first, 4)...))
			second := consumer(2)
			owners.await(1, 1, 2, 2)
			first.Close()
			owners.await(2, 2, 2, 2)
			send("late")
			for _, record := range consume(t, second, 4) {
				wantEqual(t, "value", string(record.Value), "late")
			}
		})
	}
}
