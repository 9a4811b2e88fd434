package node

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
)

// briskGroups has members of the new protocols heartbeat often.
var briskGroups = []string{
	"group.consumer.heartbeat.interval.ms=20", "group.consumer.min.heartbeat.interval.ms=20", "group.consumer.assignment.interval.ms=0",
	"group.share.heartbeat.interval.ms=20", "group.share.min.heartbeat.interval.ms=20", "group.share.assignment.interval.ms=0",
}

// consumerMember speaks the consumer protocol by hand, in the group g.
type consumerMember struct {
	tb       testing.TB
	conn     *wire.Client
	id       string
	epoch    int32
	assigned []kmsg.ConsumerGroupHeartbeatRequestTopic
}

func (b *testBroker) consumerMember(id string) *consumerMember {
	return &consumerMember{tb: b.t, conn: b.connect(), id: id}
}

// request says that the member owns what it was last assigned.
func (m *consumerMember) request(topics ...string) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Group: "g", MemberID: m.id, MemberEpoch: m.epoch, RebalanceTimeoutMillis: 60_000, SubscribedTopicNames: topics,
		Topics: append([]kmsg.ConsumerGroupHeartbeatRequestTopic{}, m.assigned...),
	}
}

func (m *consumerMember) send(req *kmsg.ConsumerGroupHeartbeatRequest) int16 {
	m.tb.Helper()
	resp := ask[*kmsg.ConsumerGroupHeartbeatResponse](m.tb, m.conn, 1, req)
	if resp.ErrorCode == 0 {
		m.epoch = resp.MemberEpoch
	}
	if resp.Assignment != nil {
		m.assigned = nil
		for _, topic := range resp.Assignment.Topics {
			m.assigned = append(m.assigned, kmsg.ConsumerGroupHeartbeatRequestTopic(topic))
		}
	}
	return resp.ErrorCode
}

// beat returns how many partitions the member has afterwards.
func (m *consumerMember) beat(topics ...string) (partitions int) {
	m.tb.Helper()
	wantCode(m.tb, m.send(m.request(topics...)), nil)
	for _, topic := range m.assigned {
		partitions += len(topic.Partitions)
	}
	return partitions
}

func (m *consumerMember) leave() {
	m.tb.Helper()
	m.epoch = -1
	m.beat()
}

func (b *testBroker) wantGroups(want ...string) {
	b.t.Helper()
	var got []string
	for _, g := range ask[*kmsg.ListGroupsResponse](b.t, b.connect(), 5, &kmsg.ListGroupsRequest{}).Groups {
		got = append(got, fmt.Sprint(g.Group, " ", g.GroupType, " ", g.GroupState))
	}
	wantEqual(b.t, "the groups", fmt.Sprint(got), fmt.Sprint(want))
}

func (b *testBroker) deleteGroup() int16 {
	return ask[*kmsg.DeleteGroupsResponse](b.t, b.connect(), 3, &kmsg.DeleteGroupsRequest{Groups: []string{"g"}}).Groups[0].ErrorCode
}

func TestAConsumerGroupOutlastsItsCoordinatorUntilItIsDeleted(t *testing.T) {
	t.Parallel()
	b := startGroupBroker(t, briskGroups...)
	m, n := b.consumerMember("m"), b.consumerMember("n")
	wantEqual(t, "partitions", m.beat("a"), 2)
	wantEqual(t, "partitions", n.beat("a"), 0)
	wantEqual(t, "partitions", m.beat(), 1)
	b.reloadGroups()
	wantEqual(t, "partitions before the other has given one up", n.beat(), 0)
	b.wantGroups("g consumer Reconciling")
	m.beat()
	wantEqual(t, "partitions", n.beat(), 1)

	tool := b.groupClient("g")
	wantEqual(t, "state for a classic tool", tool.describe(5).State, "Dead")
	wantCode(t, tool.describe(6).ErrorCode, kerr.GroupIDNotFound)
	committer := b.groupClient("g")
	committer.id, committer.generation = m.id, m.epoch
	commit := func(version int16, from *groupClient) int16 {
		return ask[*kmsg.OffsetCommitResponse](t, from.conn, version, from.commitRequest("a", 5)).Topics[0].Partitions[0].ErrorCode
	}
	wantCode(t, commit(9, tool), kerr.UnknownMemberID)
	wantCode(t, commit(8, committer), kerr.UnsupportedVersion)
	wantCode(t, commit(9, committer), nil)
	fetch := &kmsg.OffsetFetchRequest{Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g", MemberID: &m.id, MemberEpoch: m.epoch + 1}}}
	wantCode(t, ask[*kmsg.OffsetFetchResponse](t, m.conn, 9, fetch).Groups[0].ErrorCode, kerr.StaleMemberEpoch)

	wantCode(t, b.deleteGroup(), kerr.NonEmptyGroup)
	m.leave()
	n.leave()
	b.reloadGroups()
	b.wantGroups("g consumer Empty")
	wantCode(t, b.deleteGroup(), nil)
	b.reloadGroups()
	b.wantGroups()
}

func TestAHeartbeatThatMayBeLateFreesNoPartition(t *testing.T) {
	t.Parallel()
	b := startGroupBroker(t, briskGroups...)
	m, n := b.consumerMember("m"), b.consumerMember("n")
	held, abandoned := m.request("a"), *m
	abandoned.send(&kmsg.ConsumerGroupHeartbeatRequest{}) // so that its connection is the older
	m.conn = b.connect()
	m.beat("a")
	n.beat("a")
	wantCode(t, abandoned.send(held), kerr.CoordinatorLoadInProgress)
	wantEqual(t, "partitions", n.beat(), 0)
}

func TestAGroupMovesToTheConsumerProtocolAndBackWhileItReads(t *testing.T) {
	for _, balancer := range []kgo.GroupBalancer{kgo.RangeBalancer(), kgo.CooperativeStickyBalancer()} {
		t.Run(balancer.ProtocolName(), func(t *testing.T) {
			t.Parallel()
			b := startGroupBroker(t, briskGroups...)
			b.createTopic("t", 6)
			owners := &partitionOwners{t: t, owners: map[int32]int{}}
			consumer := func(n int, more ...kgo.Opt) *kgo.Client {
				return b.client(slices.Concat(owners.track(n), more, []kgo.Opt{
					kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.Balancers(balancer),
					kgo.HeartbeatInterval(20 * time.Millisecond), kgo.DisableAutoCommit(),
				})...)
			}
			send := func(value string) {
				for p := range int32(6) {
					mustProduce(t, b.connect(), "t", p, value)
				}
			}
			send("early")
			first := consumer(1)
			must(t, first.CommitRecords(t.Context(), consume(t, first, 6)...))
			newer := consumer(2, kgo.ServerSideBalancer())
			owners.await(1, 1, 1, 2, 2, 2)
			b.reloadGroups()
			third := consumer(3)
			owners.await(1, 1, 2, 2, 3, 3)
			b.wantGroups("g consumer Stable")

			newer.Close()
			owners.await(1, 1, 1, 3, 3, 3)
			b.reloadGroups()
			b.wantGroups("g classic Stable")
			third.Close()
			owners.await(1, 1, 1, 1, 1, 1)
			send("late")
			for _, record := range consume(t, first, 6) {
				wantEqual(t, "value", string(record.Value), "late")
			}
		})
	}
}

func TestARegularExpressionMatchesWholeNames(t *testing.T) {
	t.Parallel()
	b := startGroupBroker(t, briskGroups...)
	b.createTopic("ab", 1)
	m := b.consumerMember("m")
	req := m.request()
	req.SubscribedTopicRegex = new("(")
	wantCode(t, m.send(req), kerr.InvalidRegularExpression)
	b.wantGroups()
	req.SubscribedTopicRegex = new("a|c")
	wantCode(t, m.send(req), nil)
	wantEqual(t, "partitions", m.beat(), 2)
	b.createTopic("c", 3)
	wantEqual(t, "partitions", m.beat(), 5)
}

func TestAShareGroupIsAdministeredOnlyWhileItIsEmpty(t *testing.T) {
	t.Parallel()
	b := startGroupBroker(t, append([]string{"share.coordinator.state.topic.num.partitions=1"}, briskGroups...)...)
	conn := b.connect()
	mustProduce(t, conn, "a", 0, "one", "two", "three")
	alter := func() int16 {
		return ask[*kmsg.AlterShareGroupOffsetsResponse](t, conn, 0, &kmsg.AlterShareGroupOffsetsRequest{
			GroupID: "g", Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{
				{Topic: "a", Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{StartOffset: 1}}},
			},
		}).ErrorCode
	}
	starts := func(topics ...kmsg.DescribeShareGroupOffsetsRequestGroupTopic) (text string) {
		req := &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: "g", Topics: topics}}}
		for _, topic := range ask[*kmsg.DescribeShareGroupOffsetsResponse](t, conn, 1, req).Groups[0].Topics {
			for _, p := range topic.Partitions {
				text += fmt.Sprintf("%s-%d at %d, lag %d; ", topic.Topic, p.Partition, p.StartOffset, p.Lag)
			}
		}
		return text
	}
	wantCode(t, alter(), nil)
	b.reloadGroups()
	wantEqual(t, "start offsets", starts(), "a-0 at 1, lag 2; a-1 at -1, lag -1; ")
	positions, _ := b.groups.Positions(10)
	eventually(t, "the lag in the metrics", func() bool { return b.lag.Measure(positions)[0].Partitions[0].Records == 2 })

	member := b.client(kgo.ShareGroup("g"), kgo.ConsumeTopics("a"))
	records := consume(t, member, 2)
	wantEqual(t, "first value", string(records[0].Value), "two")
	b.wantGroups("g share Stable")
	wantCode(t, alter(), kerr.NonEmptyGroup)
	wantCode(t, b.deleteGroup(), kerr.NonEmptyGroup)
	other := b.consumerMember("m")
	wantCode(t, other.send(other.request("a")), kerr.GroupIDNotFound)
	member.Close()

	wantCode(t, b.deleteGroup(), nil)
	b.reloadGroups()
	b.wantGroups()
	wantEqual(t, "start offsets", starts(kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: "a", Partitions: []int32{0}}), "a-0 at -1, lag -1; ")
}

func TestTheNewGroupsShowAndChangeOnlyTheTopicsOfTheirCaller(t *testing.T) {
	t.Parallel()
	b := startGroupBroker(t, slices.Concat(guardedSettings, briskGroups, []string{"share.coordinator.state.topic.num.partitions=1"})...)
	b.grantOnly(rightTo(kmsg.ACLOperationAll, kmsg.ACLResourceTypeGroup, "*"), rightTo(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, "a"))
	alice := &consumerMember{tb: t, conn: b.connectAsUser("alice"), id: "alice"}
	req := alice.request()
	req.SubscribedTopicRegex = new(".*")
	wantCode(t, alice.send(req), nil)
	wantEqual(t, "partitions", alice.beat(), 2)
	describe := &kmsg.ConsumerGroupDescribeRequest{Groups: []string{"g"}}
	wantCode(t, ask[*kmsg.ConsumerGroupDescribeResponse](t, alice.conn, 1, describe).Groups[0].ErrorCode, nil)
	b.consumerMember("admin").beat("b")
	wantCode(t, ask[*kmsg.ConsumerGroupDescribeResponse](t, alice.conn, 1, describe).Groups[0].ErrorCode, kerr.TopicAuthorizationFailed)

	alter := &kmsg.AlterShareGroupOffsetsRequest{GroupID: "s"}
	for _, name := range []string{"a", "b"} {
		alter.Topics = append(alter.Topics, kmsg.AlterShareGroupOffsetsRequestTopic{Topic: name, Partitions: make([]kmsg.AlterShareGroupOffsetsRequestTopicPartition, 1)})
	}
	wantCode(t, ask[*kmsg.AlterShareGroupOffsetsResponse](t, b.connect(), 0, alter).ErrorCode, nil)
	wantCode(t, ask[*kmsg.AlterShareGroupOffsetsResponse](t, alice.conn, 0, alter).Topics[0].Partitions[0].ErrorCode, kerr.TopicAuthorizationFailed)
	deletion := &kmsg.DeleteShareGroupOffsetsRequest{GroupID: "s", Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: "a"}}}
	wantCode(t, ask[*kmsg.DeleteShareGroupOffsetsResponse](t, alice.conn, 0, deletion).Topics[0].ErrorCode, kerr.TopicAuthorizationFailed)
	all := &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: "s"}}}
	listed := ask[*kmsg.DescribeShareGroupOffsetsResponse](t, alice.conn, 1, all).Groups[0].Topics
	wantEqual(t, "the topics listed", fmt.Sprint(len(listed), listed[0].Topic), "1a")
}
