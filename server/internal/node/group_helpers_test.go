package node

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// groupCoordinator returns the broker that has loaded a group, creating the offsets topic if need be.
func (c testCluster) groupCoordinator(group string) (found *testBroker) {
	tb := c[0].t
	tb.Helper()
	conn := c.running()[0].connect()
	defer conn.Close()
	eventually(tb, "a coordinator for "+group, func() bool {
		resp := ask[*kmsg.FindCoordinatorResponse](tb, conn, 3, &kmsg.FindCoordinatorRequest{CoordinatorKey: group})
		for _, b := range c.running() {
			if _, err := b.groups.List(); err == nil && resp.ErrorCode == 0 && b.id == resp.NodeID {
				if _, err := b.groups.Describe(group); err == nil {
					found = b
				}
			}
		}
		return found != nil
	})
	return found
}

// startGroupBroker runs a lone broker that coordinates every group, with topics a and b of two partitions each.
func startGroupBroker(tb testing.TB, settings ...string) *testBroker {
	tb.Helper()
	b := startBroker(tb, append([]string{"offsets.topic.num.partitions=1", "group.min.session.timeout.ms=1"}, settings...)...)
	b.createTopic("a", 2)
	b.createTopic("b", 2)
	testCluster{b}.groupCoordinator("")
	return b
}

// reloadGroups makes the coordinator forget partition 0 of the offsets topic, and read it again.
func (b *testBroker) reloadGroups() {
	b.t.Helper()
	p, err := b.replicas.Partition(kafka.Partition{Topic: metadata.OffsetsTopic})
	must(b.t, err)
	b.groups.Elected(p, b.cluster.Partition(kafka.Partition{Topic: metadata.OffsetsTopic, Index: 0}).LeaderEpoch)
	eventually(b.t, "the load", func() bool {
		b.groups.CompleteTransaction(b.t.Context(), 0, -1, false, 0) // of no producer; it waits for the load without polling
		_, err := b.groups.Describe("")
		return err == nil
	})
}

// groupClient speaks the group protocol by hand, on a connection of its own. Until it joins, it is an operator's tool.
type groupClient struct {
	tb         testing.TB
	conn       *wire.Client
	group, id  string
	instance   *string
	generation int32
	sessionMs  int32
	// protocolType is "consumer" unless it is set.
	protocolType string
	topics       []string
}

func (b *testBroker) groupClient(group string, topics ...string) *groupClient {
	return &groupClient{tb: b.t, conn: b.connect(), group: group, generation: -1, sessionMs: 60_000, topics: topics}
}

func (g *groupClient) subscription() []byte {
	return (&kmsg.ConsumerMemberMetadata{Topics: g.topics}).AppendTo(nil)
}

func (g *groupClient) joinRequest(version int16) *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: version, Group: g.group, MemberID: g.id, InstanceID: g.instance, SessionTimeoutMillis: g.sessionMs, RebalanceTimeoutMillis: 60_000,
		ProtocolType: cmp.Or(g.protocolType, "consumer"), Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: g.subscription()}},
	}
}

// tryJoin and trySync may run on any goroutine.
func (g *groupClient) tryJoin(version int16) (*kmsg.JoinGroupResponse, error) {
	resp, err := g.joinRequest(version).RequestWith(g.tb.Context(), g.conn)
	if err != nil {
		return nil, err
	}
	if g.id, g.generation = resp.MemberID, resp.Generation; resp.ErrorCode == kerr.MemberIDRequired.Code {
		return g.tryJoin(version)
	}
	return resp, kerr.ErrorForCode(resp.ErrorCode)
}

// trySync assigns each member its own id, if it leads.
func (g *groupClient) trySync(version int16, joined *kmsg.JoinGroupResponse) error {
	req := &kmsg.SyncGroupRequest{
		Version: version, Group: g.group, Generation: g.generation, MemberID: g.id, InstanceID: g.instance,
		ProtocolType: new(cmp.Or(g.protocolType, "consumer")), Protocol: joined.Protocol,
	}
	for _, m := range joined.Members {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.MemberID, MemberAssignment: []byte(m.MemberID)})
	}
	resp, err := req.RequestWith(g.tb.Context(), g.conn)
	if err == nil && resp.ErrorCode == 0 && g.instance == nil && string(resp.MemberAssignment) != g.id {
		return fmt.Errorf("%s was assigned %q", g.id, resp.MemberAssignment)
	}
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

func (g *groupClient) tryEnter() error {
	joined, err := g.tryJoin(9)
	if err != nil {
		return err
	}
	return g.trySync(5, joined)
}

func (g *groupClient) enter() *groupClient {
	g.tb.Helper()
	must(g.tb, g.tryEnter())
	return g
}

// enterLater is for a join that will be parked.
func (g *groupClient) enterLater() <-chan error {
	done := make(chan error, 1)
	go func() { done <- g.tryEnter() }()
	return done
}

func (g *groupClient) heartbeat(version int16) int16 {
	req := &kmsg.HeartbeatRequest{Group: g.group, Generation: g.generation, MemberID: g.id, InstanceID: g.instance}
	return ask[*kmsg.HeartbeatResponse](g.tb, g.conn, version, req).ErrorCode
}

func (g *groupClient) leave(version int16) int16 {
	req := &kmsg.LeaveGroupRequest{Group: g.group, MemberID: g.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: g.id}}}
	resp := ask[*kmsg.LeaveGroupResponse](g.tb, g.conn, version, req)
	if len(resp.Members) > 0 {
		return resp.Members[0].ErrorCode
	}
	return resp.ErrorCode
}

func (g *groupClient) describe(version int16) kmsg.DescribeGroupsResponseGroup {
	return ask[*kmsg.DescribeGroupsResponse](g.tb, g.conn, version, &kmsg.DescribeGroupsRequest{Groups: []string{g.group}}).Groups[0]
}

func (g *groupClient) awaitState(state string) {
	g.tb.Helper()
	eventually(g.tb, "the group to be "+state, func() bool { return g.describe(5).State == state })
}

// commitRequest has an offset for each of a topic's partitions 0, 1, ...
func (g *groupClient) commitRequest(topic string, offsets ...int64) *kmsg.OffsetCommitRequest {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Version, req.Group, req.Generation, req.MemberID, req.InstanceID = 9, g.group, g.generation, g.id, g.instance
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: topic}}
	for i, offset := range offsets {
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset = int32(i), offset
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

// tryCommit returns the first partition's error, and may run on any goroutine.
func (g *groupClient) tryCommit(req *kmsg.OffsetCommitRequest) error {
	resp, err := req.RequestWith(g.tb.Context(), g.conn)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

func (g *groupClient) commit(topic string, offsets ...int64) {
	g.tb.Helper()
	must(g.tb, g.tryCommit(g.commitRequest(topic, offsets...)))
}

// wantOffsets compares all that the group has, each as "topic-partition=offset" or with its error.
func (g *groupClient) wantOffsets(requireStable bool, want ...string) {
	g.tb.Helper()
	wantEqual(g.tb, "offsets of "+g.group, g.offsets(requireStable), want)
}

func (g *groupClient) offsets(requireStable bool) (got []string) {
	g.tb.Helper()
	resp := ask[*kmsg.OffsetFetchResponse](g.tb, g.conn, 7, &kmsg.OffsetFetchRequest{Group: g.group, RequireStable: requireStable})
	must(g.tb, kerr.ErrorForCode(resp.ErrorCode))
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			outcome := fmt.Sprint(p.Offset)
			if p.ErrorCode != 0 {
				outcome = kerr.TypedErrorForCode(p.ErrorCode).Message
			}
			got = append(got, fmt.Sprintf("%s-%d=%s", topic.Topic, p.Partition, outcome))
		}
	}
	return got
}
