//go:build integration

package differential

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// Which member gets which partition is the assignor's choice, so subscriptions here leave it none.
var _ = againstKafka4(suite{
	settings: harness.Settings{ // so that a heartbeat's answer does not depend on time
		"group.consumer.assignment.interval.ms":  "0",
		"group.consumer.assignor.offload.enable": "false",
		"group.consumer.max.size":                "3",
	},
	scenarios: []scenario{
		{"beats", []kmsg.Key{kmsg.ConsumerGroupHeartbeat}, playConsumerHeartbeats},
		{"handover", []kmsg.Key{kmsg.ConsumerGroupDescribe}, playHandover},
		{"instances", nil, playStaticConsumers},
		{"regex", nil, playRegularExpressions},
		{"epochs", nil, playMemberEpochs},
		{"upgrade", nil, playUpgrade},
		{"kinds", nil, playKindsOfGroup},
		{"grouprights", nil, playGroupRights},
	},
	differences: []*difference{
		inOutcome("A blank member id", `^ConsumerGroup.*joining, MemberID=\t(, the outcome)?$`, `ErrorCode: 0 -> (INVALID_REQUEST|GROUP_ID_NOT_FOUND)$`),
		inField("When a group's epoch rises", `^ConsumerGroup.*(joining, SubscribedTopicNames empty|a member, ServerAssignor=uniform)`,
			`Epoch: (1 -> 2|2 -> 3)$`),
		inField("A heartbeat with the previous epoch", `GroupHeartbeat.*has missed the answer$`, `^\.Assignment.*: (null|absent) -> `),
		inField("A new regular expression", `^ConsumerGroupHeartbeat.*joins with `, `^\.Assignment\.Topics.*: (null|absent) -> |^\.MemberEpoch: 1 -> 2$`),
		inOutcome("OffsetFetch with an empty member id", `^OffsetFetch.*member "", epoch -1$`, `ErrorCode: UNKNOWN_MEMBER_ID -> 0$`),
		inField("A commit with a generation, to no group", `^OffsetCommit v9: no such group$`, `GROUP_ID_NOT_FOUND -> ILLEGAL_GENERATION$`),
		inOutcome("OffsetDelete of all that an empty group has", `^OffsetDelete.*(of offsets|empty consumer group)$`, `^\.ErrorCode: 0 -> GROUP_ID_NOT_FOUND$`),
		inField("The id of a classic member", `^(Join|Leave)Group.*a newcomer, `, `: member \S+ -> differential-member |^\.Members`+item+onOneSide),
		inField("The generation after a downgrade", `^JoinGroup.*rejoins at last$`, `^\.Generation: 5 -> 4$`),
		inField("DescribeGroups during a rebalance", `^DescribeGroups.*downgraded$`, `MemberAssignment: .* -> empty$`),
		inField("Fields beside an error", `^JoinGroup.*share group, with an id of its own$`, `^\.MemberID: empty -> unknown$`),
		inField("Fields beside an error", `^DeleteShareGroupOffsets.*an empty share group$`, `\.TopicID: 0+ -> id of`),
	},
})

// consumer is what a member of a consumer group knows. Its generation is its epoch.
type consumer struct {
	member
	owned []kmsg.ConsumerGroupHeartbeatRequestTopic
}

func newConsumer(group, id string, topics ...string) *consumer {
	return &consumer{member: member{group: group, id: id, topics: topics}}
}

// beat says only that the member is alive.
func (m *consumer) beat() *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{Group: m.group, MemberID: m.id, MemberEpoch: m.generation, InstanceID: m.instance, RebalanceTimeoutMillis: -1}
}

// report also says what it owns.
func (m *consumer) report() *kmsg.ConsumerGroupHeartbeatRequest {
	req := m.beat()
	req.Topics = append([]kmsg.ConsumerGroupHeartbeatRequestTopic{}, m.owned...)
	return req
}

// fullBeat says everything, and joins if the member is new.
func (m *consumer) fullBeat() *kmsg.ConsumerGroupHeartbeatRequest {
	req := m.report()
	req.RebalanceTimeoutMillis, req.SubscribedTopicNames = sessionMs, append([]string{}, m.topics...)
	return req
}

func (m *consumer) beatAt(epoch int32) *kmsg.ConsumerGroupHeartbeatRequest {
	req := m.beat()
	req.MemberEpoch = epoch
	return req
}

func (m *consumer) learn(resp kmsg.Response) {
	answer, ok := resp.(*kmsg.ConsumerGroupHeartbeatResponse)
	if !ok || answer.ErrorCode != 0 {
		return
	}
	m.generation = answer.MemberEpoch
	if answer.Assignment != nil {
		m.owned = nil
		for _, t := range answer.Assignment.Topics {
			m.owned = append(m.owned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.TopicID, Partitions: slices.Sorted(slices.Values(t.Partitions))})
		}
	}
}

func (m *consumer) fetchOffsets(t topic) *kmsg.OffsetFetchRequest {
	req := fetchOffsets(m.group, t, 0)
	req.Groups[0].MemberID, req.Groups[0].MemberEpoch = &m.id, m.generation
	return req
}

func describeConsumers(groups ...string) *kmsg.ConsumerGroupDescribeRequest {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: groups}
}

func deleteGroups(groups ...string) *kmsg.DeleteGroupsRequest {
	return &kmsg.DeleteGroupsRequest{Groups: groups}
}

// step compares a heartbeat's answer, and the group after it.
func (c *conn) step(label string, m *consumer, req *kmsg.ConsumerGroupHeartbeatRequest) {
	m.learn(c.ask(label, req))
	c.ask(label, describeConsumers(m.group))
}

// beatUntil is for what the coordinator learns of in the background.
func (c *conn) beatUntil(m *consumer, done func() bool) {
	req := m.beat()
	await(c, req, func(resp *kmsg.ConsumerGroupHeartbeatResponse) bool {
		m.learn(resp)
		req.MemberEpoch = m.generation
		return done()
	})
}

// awaitAssignable waits for the group coordinator, which in Kafka is the last to hear of a topic.
func (c *conn) awaitAssignable(t topic) topic {
	m := c.loneConsumer(t.name)
	c.disown(m.group)
	c.beatUntil(m, func() bool { return m.owned != nil })
	return t
}

func (c *conn) createAssignable(partitions int32) topic {
	return c.awaitAssignable(c.createTopic(partitions))
}

// loneConsumer returns the only member of a new group, which owns all of its topics.
func (c *conn) loneConsumer(topics ...string) *consumer {
	m := newConsumer(c.newName(), "a", topics...)
	m.learn(c.must(m.fullBeat()))
	return m
}

func playConsumerHeartbeats(c *conn) {
	t := c.createAssignable(2)
	special := values{
		"Group": {"", " "}, "MemberID": {"", "\t", unknownName}, "MemberEpoch": {-3, -2, -1, 0, 1, 3}, "RebalanceTimeoutMillis": {-2, -1, 0},
		"ServerAssignor": {"", "range", "uniform", "Range", unknownName}, "SubscribedTopicRegex": {"", "("},
		"SubscribedTopicNames": {"", unknownName, "not legal"},
	}
	c.variation = "joining"
	c.vary(special, func(try try) {
		m := newConsumer(c.newName(), "a", t.name)
		try(m.fullBeat())
		c.ask("the outcome", describeConsumers(m.group))
	})
	c.variation = "a member"
	special["MemberID"] = []any{"", unknownName}
	c.vary(special, func(try try) {
		m := c.loneConsumer(t.name)
		try(m.fullBeat())
		c.ask("the outcome", describeConsumers(m.group))
	})
	c.variation = "leaving"
	c.vary(special, func(try try) {
		m := c.loneConsumer(t.name)
		try(m.beatAt(-1))
		c.ask("the outcome", describeConsumers(m.group))
	})
	c.variation = ""
	group := c.newName()
	for _, id := range []string{"a", "b", "c", "one too many"} {
		m := newConsumer(group, id, unknownName)
		c.step("fills the group, "+id, m, m.fullBeat())
	}
}

// playHandover moves a topic from one member to another, who must wait for it.
func playHandover(c *conn) {
	t, other := c.createAssignable(2), c.createAssignable(1)
	a := newConsumer(c.newName(), "a", t.name)
	b := newConsumer(a.group, "b", t.name)
	c.step("a joins", a, a.fullBeat())
	c.step("a confirms", a, a.report())
	c.step("a is alive", a, a.beat())
	c.varyAlone(nil, describeConsumers(a.group))

	a.topics = []string{other.name}
	holding := *a
	c.step("a must revoke", a, a.fullBeat())
	c.step("b must wait", b, b.fullBeat())
	c.step("a is silent on it", a, a.beat())
	c.step("a still owns it", a, holding.report())
	c.step("b still waits", b, b.report())
	behind := *a
	c.step("a has revoked", a, a.report())
	c.step("b gets it", b, b.beat())
	c.step("a has missed the answer", a, behind.report())
	c.ask("a is behind, and silent", behind.beat())
	c.ask("a is behind, and claims too much", holding.report())
	c.ask("a is ahead", a.beatAt(a.generation+1))
	c.step("a joins again", a, newConsumer(a.group, a.id, other.name).fullBeat())

	growth := createPartitions(t.name)
	growth.Topics[0].Count = 3
	c.must(growth)
	c.beatUntil(b, func() bool { return len(b.owned[0].Partitions) == 3 })
	c.step("the topic has grown", b, b.fullBeat())
	c.step("a follows", a, a.beat())
	c.must(deleteTopics(other.name))
	c.beatUntil(a, func() bool { return a.owned == nil })
	c.step("the topic is gone", a, a.fullBeat())

	c.step("b leaves", b, b.beatAt(-1))
	c.ask("b has left", b.beatAt(-1))
	c.step("a is alone", a, a.beat())
	c.step("a leaves", a, a.beatAt(-1))
}

func playStaticConsumers(c *conn) {
	t, group := c.createAssignable(2), c.newName()
	static := func(id, instance string) *consumer {
		m := newConsumer(group, id, t.name)
		m.instance = &instance
		return m
	}
	old, renewed := static("old", "instance"), static("renewed", "instance")
	c.step("joins", old, old.fullBeat())
	c.step("its place is taken", renewed, renewed.fullBeat())
	c.ask("another member's instance", renewed.beatAt(old.generation))
	c.ask("another instance", static("old", "other").beatAt(old.generation))
	active := *old
	c.step("pauses", old, old.beatAt(-2))
	c.ask("pauses again", old.beatAt(-2))
	c.ask("while paused", active.beat())
	c.ask("while paused", active.commit(t, 1))
	c.step("restarts", renewed, renewed.fullBeat())
	for _, req := range []kmsg.Request{active.beat(), active.beatAt(-2), active.beatAt(-1), active.commit(t, 1)} {
		c.ask("fenced", req)
	}
	c.step("pauses once more", renewed, renewed.beatAt(-2))
	c.step("returns under the same id", renewed, static("renewed", "instance").fullBeat())
	c.step("leaves for good", renewed, renewed.beatAt(-1))
	c.step("joins anew", old, static("old", "instance").fullBeat())
	c.ask("is removed by its instance", (&member{group: group, instance: old.instance}).leave())
	c.ask("is removed by its instance", describeConsumers(group))
}

func playRegularExpressions(c *conn) {
	prefix := c.newName()
	for _, suffix := range []string{".a", ".ab", ".B"} {
		c.must(createTopics(prefix+suffix, 1))
		c.awaitAssignable(c.awaitTopic(prefix + suffix))
	}
	for _, pattern := range []string{`.*`, `\.a`, `\.(a|ab)`, `\.a.*?`, `(?i).*b`, `\.\pL{2}$`, `(`, `(?=a)`, `a{1001}`, `(a)\1`} {
		m := newConsumer(c.newName(), "a")
		join := m.fullBeat()
		join.SubscribedTopicRegex, join.SubscribedTopicNames = new(prefix+pattern), nil
		resp := c.ask("joins with "+pattern, join)
		if m.learn(resp); !succeeded(resp) {
			continue
		}
		c.beatUntil(m, func() bool { return m.owned != nil })
		c.ask("has matched "+pattern, describeConsumers(m.group))
		c.ask("has matched "+pattern, deleteOffsets(m.group, topic{name: prefix + ".a"}))
	}
}

// playMemberEpochs commits and fetches with each epoch, for a topic that the member has had for long, a new one, and another's.
func playMemberEpochs(c *conn) {
	kept, gained, foreign := c.createAssignable(1), c.createAssignable(1), c.createAssignable(1)
	m, p := c.loneConsumer(kept.name), c.newTransactional()
	m.topics = append(m.topics, gained.name)
	c.step("gains a topic", m, m.fullBeat())
	for _, id := range []string{m.id, unknownName, ""} {
		for epoch := int32(-1); epoch <= 4; epoch++ {
			caller := newConsumer(m.group, id)
			caller.generation, c.variation = epoch, fmt.Sprintf("member %q, epoch %d", id, epoch)
			for i, t := range []topic{kept, gained, foreign} {
				for version := int16(8); version <= c.newest[kmsg.OffsetCommit]; version++ {
					c.askAt(version, fmt.Sprint("topic ", i), caller.commit(t, int64(epoch)+10))
				}
				for version := int16(5); version <= c.newest[kmsg.TxnOffsetCommit]; version++ {
					c.askAt(version, fmt.Sprint("topic ", i), p.commitOffset(&caller.member, t, 1))
				}
			}
			c.ask("", caller.fetchOffsets(kept))
		}
	}
	c.variation = ""
	c.must(p.end(false))
	c.ask("by nobody", fetchOffsets(m.group, kept, 0))
	c.must(m.beatAt(-1))
	c.ask("has left", m.commit(kept, 1))
	c.ask("has left", m.fetchOffsets(kept))
	c.ask("to an empty group", outsider(m.group).commit(kept, 2))
	m.group = c.newName()
	c.ask("no such group", m.fetchOffsets(kept))
	for version := int16(8); version <= c.newest[kmsg.OffsetCommit]; version++ {
		c.askAt(version, "no such group", m.commit(kept, 1))
	}
}

func (c *conn) askAt(version int16, label string, req kmsg.Request) {
	req.SetVersion(version)
	c.askAsIs(label, req)
}

// playUpgrade turns a classic group into a consumer group under its member's feet, and back.
func playUpgrade(c *conn) {
	t, other := c.createAssignable(2), c.createAssignable(1)
	old := c.foundGroup(t.name)
	sync := old.sync(old)
	sync.GroupAssignment[0].MemberAssignment = (&kmsg.ConsumerMemberAssignment{
		Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: t.name, Partitions: []int32{0, 1}}},
	}).AppendTo(nil)
	c.must(sync)
	probe := func(state string) {
		c.variation = state
		c.ask("", old.heartbeat())
		c.ask("", old.commit(t, 1))
		c.ask("", describeConsumers(old.group))
		c.ask("", describeGroups(old.group))
		c.ask("", &kmsg.ListGroupsRequest{})
		c.variation = ""
	}
	young := newConsumer(old.group, "young", other.name)
	c.step("upgrades the group", young, young.fullBeat())
	probe("upgraded")
	old.learn(c.ask("rejoins", old.join()))
	c.ask("rejoins", old.sync())
	probe("mixed")

	c.variation = "a classic member"
	special := values{"Generation": {-1, 0, 9}, "Group": {}}
	c.varyAlone(special, old.heartbeat())
	c.varyAlone(special, old.sync())
	c.variation = "a newcomer"
	stranger := (&member{group: old.group, instance: new("instance")}).join()
	stranger.ProtocolType = "connect"
	c.ask("not a consumer", stranger)
	stranger.ProtocolType, stranger.Protocols[0].Name = "consumer", unknownName
	c.ask("another assignor", stranger)
	second := &member{group: old.group, topics: []string{unknownName}}
	c.introduce(second)
	second.learn(c.ask("joins", second.join()))
	c.ask("joins", second.sync())
	c.ask("leaves", second.leave())
	c.variation = "the other protocol"
	c.ask("", young.heartbeat())
	c.ask("", young.sync())
	c.variation = ""

	c.ask("downgrades the group", young.beatAt(-1))
	probe("downgraded")
	old.learn(c.ask("rejoins at last", old.join()))
	c.ask("rejoins at last", old.sync(old))
	c.ask("an assignment that is not a consumer's", newConsumer(old.group, "late", t.name).fullBeat())
	c.must(old.leave())
	c.step("takes an empty group over", young, newConsumer(old.group, "young", t.name).fullBeat())
	c.ask("keeps its offsets", young.fetchOffsets(t))
	c.must(young.beatAt(-1))
	old = &member{group: old.group, instance: new("instance")}
	old.learn(c.ask("takes an empty group back", old.join()))
	probe("taken back")
}

// playKindsOfGroup sends the requests of each kind of group to each other kind.
func playKindsOfGroup(c *conn) {
	t, other := c.createAssignable(1), c.createAssignable(1)
	kinds := []struct {
		name  string
		found func() string
	}{
		{"no group", c.newName},
		{"a classic group", func() string { return c.stableGroup(t.name).group }},
		{"a group of offsets", func() string { m := outsider(c.newName()); c.must(m.commit(t, 1)); return m.group }},
		{"a consumer group", func() string { return c.loneConsumer(t.name).group }},
		{"an empty consumer group", func() string { m := c.loneConsumer(t.name); c.must(m.beatAt(-1)); return m.group }},
		{"a share group", func() string { return c.loneSharer(t).group }},
		{"an empty share group", func() string { m := c.loneSharer(t); c.must(m.beatAt(-1)); return m.group }},
	}
	for _, kind := range kinds {
		c.variation = kind.name
		group := kind.found()
		stranger := newConsumer(group, unknownName, unknownName)
		stranger.generation = 1
		for _, req := range []kmsg.Request{
			describeGroups(group), describeConsumers(group), describeSharers(group), describeStarts(group, t), allStartsOf(group),
			stranger.beat(), stranger.beatAt(-1), (&sharer{group: group, id: unknownName}).beatAt(1), (&sharer{group: group, id: unknownName}).beatAt(-1),
			stranger.heartbeat(), stranger.sync(), stranger.leave(),
			stranger.fetchOffsets(t), fetchOffsets(group, t, 0), allOffsetsOf(group), deleteOffsets(group, t), deleteOffsets(group, other),
			deleteStarts(group, other), outsider(group).commit(t, 2), deleteGroups(group), describeGroups(group),
		} {
			c.ask("", req)
		}
		stranger.group = kind.found()
		c.ask("with an id of its own", stranger.join())
		c.disown(stranger.group) // Kafka drops an empty consumer group on refusing that
		c.ask("joins", newConsumer(kind.found(), "b", unknownName).fullBeat())
		c.ask("joins", (&sharer{group: kind.found(), id: "b", topics: []string{unknownName}}).fullBeat())
		c.ask("", alterStart(kind.found(), t, 0))
	}
	c.variation = ""
	for _, kind := range []string{"classic", "Consumer", "SHARE", "streams"} {
		c.ask("of type "+kind, &kmsg.ListGroupsRequest{TypesFilter: []string{kind}})
	}
	for _, state := range []string{"Empty", "stable", "Assigning", "Reconciling"} {
		c.ask("in state "+state, &kmsg.ListGroupsRequest{StatesFilter: []string{state}})
	}
}

func playGroupRights(c *conn) {
	t, prefix := c.createAssignable(1), c.newName()
	m, s := newConsumer(prefix+".consumers", "a", t.name), &sharer{group: prefix + ".sharers", id: "a", topics: []string{t.name}}
	m.learn(c.must(m.fullBeat()))
	c.settle(s)
	c.must(initializeState(s.group, t, 9, 0)) // or it would depend on time whether a fetch has stored a start
	consumers, sharers := describeConsumers(m.group), describeSharers(s.group)
	consumers.IncludeAuthorizedOperations, sharers.IncludeAuthorizedOperations = true, true
	acls := aclsOn(kmsg.ACLResourceTypeGroup, prefix,
		kmsg.ACLOperationDescribe, kmsg.ACLOperationRead, kmsg.ACLOperationDelete, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs)
	for i := range acls {
		acls[i] = prefixed(acls[i])
	}
	c.askWithMoreRights(slices.Concat([]kmsg.Request{
		m.fullBeat(), m.beat(), consumers, s.fullBeat(), sharers, s.fetch(t), s.acknowledge(t, ack(0, 0, accept)),
		describeStarts(s.group, t), allStartsOf(s.group), alterStart(s.group, t, 0), deleteStarts(s.group, t), deleteGroups(m.group, s.group),
		describeConfigs(ofGroup, m.group, "consumer.session.timeout.ms"), checkConfig(ofGroup, m.group, "consumer.session.timeout.ms", "50000"),
		&kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(ofBroker)}},
	}, stateRequests(c.newName(), t)), slices.Concat(acls,
		aclsOn(kmsg.ACLResourceTypeTopic, t.name, kmsg.ACLOperationDescribe, kmsg.ACLOperationRead),
		aclsOn(kmsg.ACLResourceTypeCluster, "kafka-cluster", kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationClusterAction),
	))
}
