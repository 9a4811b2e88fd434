//go:build integration

package differential

import (
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var groupScenarios = []scenario{
	{"join", []kmsg.Key{kmsg.JoinGroup}, playJoinGroup},
	{"members", []kmsg.Key{kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup}, playMembers},
	{"rebalance", []kmsg.Key{kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.DescribeGroups, kmsg.OffsetCommit}, playRebalance},
	{"static", []kmsg.Key{kmsg.JoinGroup}, playStaticMembers},
	{"commit", []kmsg.Key{kmsg.OffsetCommit, kmsg.OffsetFetch}, playCommits},
	{"groups", []kmsg.Key{kmsg.DescribeGroups, kmsg.ListGroups, kmsg.DeleteGroups, kmsg.OffsetDelete}, playGroupAdministration},
}

// member is what a consumer knows of its place in a group.
type member struct {
	group, id  string
	instance   *string
	generation int32
	topics     []string
}

const sessionMs = 600_000

func (m *member) join() *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: m.topics}
	return &kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, SessionTimeoutMillis: sessionMs, RebalanceTimeoutMillis: sessionMs,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
}

// learn takes the id and the generation from a JoinGroup reply.
func (m *member) learn(resp kmsg.Response) {
	if joined, ok := resp.(*kmsg.JoinGroupResponse); ok && (joined.ErrorCode == 0 || joined.ErrorCode == kerr.MemberIDRequired.Code) {
		m.id, m.generation = joined.MemberID, joined.Generation
	}
}

func (m *member) sync(assignees ...*member) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation, ProtocolType: new("consumer"), Protocol: new("range"),
	}
	for i, assignee := range assignees {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: assignee.id, MemberAssignment: []byte{byte(i)}})
	}
	return req
}

func (m *member) heartbeat() *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation}
}

func (m *member) leave() *kmsg.LeaveGroupRequest {
	return &kmsg.LeaveGroupRequest{Group: m.group, MemberID: m.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}}}
}

func (m *member) commit(t topic, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{
			{Offset: offset, Timestamp: -1, LeaderEpoch: 3, Metadata: new("note")},
		}}},
	}
}

// outsider commits offsets without joining.
func outsider(group string) *member { return &member{group: group, generation: -1} }

func fetchOffsets(group string, t topic, partitions ...int32) *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{
		Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: t.name, Partitions: partitions}},
		Groups: []kmsg.OffsetFetchRequestGroup{{
			Group: group, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: t.name, TopicID: t.id, Partitions: partitions}},
		}},
	}
}

func deleteOffsets(group string, t topic) *kmsg.OffsetDeleteRequest {
	return &kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{{
		Topic: t.name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: 0}},
	}}}
}

func describeGroups(groups ...string) *kmsg.DescribeGroupsRequest {
	return &kmsg.DescribeGroupsRequest{Groups: groups}
}

// introduce gets a member its id, in the versions that ask for that first.
func (c *conn) introduce(m *member) {
	if m.instance == nil && c.version(kmsg.JoinGroup) >= 4 {
		m.learn(c.ask("asks for an id", m.join()))
	}
}

// foundGroup returns the only member of a new group, which has yet to sync.
func (c *conn) foundGroup(topics ...string) *member {
	m := &member{group: c.newName(), topics: topics}
	c.introduce(m)
	m.learn(c.ask("founds a group", m.join()))
	return m
}

func (c *conn) stableGroup(topics ...string) *member {
	m := c.foundGroup(topics...)
	c.must(m.sync(m))
	return m
}

func (c *conn) awaitGroup(group, state string) {
	await(c, describeGroups(group), func(resp *kmsg.DescribeGroupsResponse) bool { return resp.Groups[0].State == state })
}

func playJoinGroup(c *conn) {
	special := values{"SessionTimeoutMillis": {-1, 5999, 1_800_000, 1_800_001}, "Group": {""}, "InstanceID": {"", "instance"}}
	c.vary(special, func(try try) {
		m := &member{group: c.newName()}
		try(m.join())
		c.ask("the outcome", describeGroups(m.group))
	})
	c.variation = "rejoining"
	c.vary(special, func(try try) {
		m := c.stableGroup()
		req := m.join()
		if strings.Contains(c.variation, "MemberID=") { // a newcomer would wait for m
			req.ProtocolType = "connect"
		}
		try(req)
		c.ask("the outcome", describeGroups(m.group))
	})
}

func playMembers(c *conn) {
	special := values{"Generation": {-1, 0, 2}}
	c.vary(special, func(try try) {
		m := c.foundGroup()
		try(m.sync(m))
		c.ask("the outcome", describeGroups(m.group))
	})
	m := c.stableGroup()
	c.variation = "stable"
	c.varyAlone(special, m.sync(m))
	c.varyAlone(special, m.heartbeat())
	c.variation = ""
	c.vary(nil, func(try try) {
		m := c.stableGroup()
		try(m.leave())
		c.ask("the outcome", describeGroups(m.group))
	})
}

// playRebalance takes a group through each of its states, and tries the same requests in each.
func playRebalance(c *conn) {
	t := c.createTopic(1)
	leader := c.foundGroup(t.name)
	probe := func(state string) {
		c.variation = state
		c.ask("", describeGroups(leader.group))
		c.ask("", leader.heartbeat())
		c.ask("by the leader", leader.commit(t, 1))
		c.ask("by an outsider", outsider(leader.group).commit(t, 2))
		c.ask("", fetchOffsets(leader.group, t, 0))
		c.ask("", deleteOffsets(leader.group, t))
		c.ask("", &kmsg.ListGroupsRequest{})
		c.ask("", &kmsg.DeleteGroupsRequest{Groups: []string{leader.group}})
		c.variation = ""
	}
	probe("completing")
	c.ask("alone", leader.sync(leader))
	probe("stable")

	follower, other := &member{group: leader.group}, c.dial(c.addr)
	other.introduce(follower)
	joined := other.begin("the follower joins", follower.join())
	c.awaitGroup(leader.group, "PreparingRebalance")
	probe("preparing")
	c.ask("too late", leader.sync(leader))
	leader.learn(c.ask("the leader joins again", leader.join()))
	follower.learn(joined())
	other.ask("the follower repeats itself", follower.join())
	synced := other.begin("the follower", follower.sync())
	c.ask("the leader", leader.sync(leader, follower))
	synced()
	probe("stable with two")
	other.ask("the follower has no news", follower.join())

	other.ask("the follower", follower.leave())
	other.ask("has left", follower.heartbeat())
	probe("after the follower")
	c.ask("the leader", leader.leave())
	probe("empty")
	probe("deleted")
}

func playStaticMembers(c *conn) {
	if c.round < 5 {
		return
	}
	t := c.createTopic(1)
	old := &member{group: c.newName(), instance: new("instance")}
	old.learn(c.ask("joins", old.join()))
	c.ask("", old.sync(old))
	restarted := &member{group: old.group, instance: old.instance}
	restarted.learn(c.ask("restarts", restarted.join()))
	c.ask("keeps its assignment", restarted.sync())
	c.ask("", describeGroups(old.group))
	for _, req := range []kmsg.Request{old.join(), old.sync(), old.heartbeat(), old.commit(t, 1), old.leave()} {
		c.ask("fenced", req)
	}
	c.ask("by its instance alone", (&member{group: old.group, instance: old.instance}).leave())
	c.ask("has left", restarted.heartbeat())
}

func playCommits(c *conn) {
	t := c.createTopic(2)
	special := values{
		"Group": {}, "Generation": {-1, 0, 2}, "Offset": {-2, -1, 0, math.MaxInt64},
		"Metadata":  {nil, "", strings.Repeat("x", 4096), strings.Repeat("y", 4097)},
		"Timestamp": {math.MaxInt64 / 2}, "RetentionTimeMillis": {math.MaxInt32}, // so that nothing expires meanwhile
	}
	for _, who := range []string{"an outsider", "a member"} {
		c.variation = who
		c.vary(special, func(try try) {
			m := outsider(c.newName())
			if who == "a member" {
				m = c.stableGroup()
			}
			try(m.commit(t, 5))
			c.ask("the outcome", fetchOffsets(m.group, t, 0, 1))
			c.ask("the outcome", describeGroups(m.group))
		})
	}
	c.variation = ""
	m := outsider(c.newName())
	c.ask("", m.commit(t, 5))
	c.varyAlone(nil, fetchOffsets(m.group, t, 0, 1))
	c.ask("a group without a name", outsider("").commit(t, 5))
	c.ask("a group without a name", fetchOffsets("", t, 0))
	c.ask("a group without a name", &kmsg.DeleteGroupsRequest{Groups: []string{""}})
}

func playGroupAdministration(c *conn) {
	t := c.createTopic(2)
	idle := func() string {
		m := outsider(c.newName())
		c.must(m.commit(t, 5))
		return m.group
	}
	stable := c.stableGroup(t.name)
	groups := []string{stable.group, c.foundGroup().group, idle()}
	c.varyAlone(nil, describeGroups(groups...))
	c.ask("all", &kmsg.ListGroupsRequest{})
	c.varyAlone(values{"StatesFilter": {"", "stable", "EMPTY", " Stable ", unknownName}, "TypesFilter": {"", "CLASSIC", "consumer", unknownName}},
		&kmsg.ListGroupsRequest{StatesFilter: []string{"Stable"}, TypesFilter: []string{"classic"}})
	c.vary(nil, func(try try) {
		group := idle()
		try(&kmsg.DeleteGroupsRequest{Groups: slices.Concat([]string{group}, groups[:2])})
		c.ask("the outcome", fetchOffsets(group, t, 0))
	})
	c.vary(nil, func(try try) {
		group := idle()
		try(deleteOffsets(group, t))
		c.ask("the outcome", fetchOffsets(group, t, 0))
	})
	c.ask("not subscribed", deleteOffsets(c.stableGroup("other").group, t))

	connector := &member{group: c.newName(), instance: new("instance")}
	join := connector.join()
	join.ProtocolType = "connect"
	c.ask("not a consumer", join)
	c.ask("not a consumer", deleteOffsets(connector.group, t))
}
