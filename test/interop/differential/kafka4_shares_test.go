//go:build integration

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

var _ = againstKafka4(suite{
	settings: harness.Settings{
		"group.share.assignment.interval.ms":               "0",
		"group.share.assignor.offload.enable":              "false",
		"share.coordinator.state.topic.num.partitions":     "1",
		"share.coordinator.state.topic.replication.factor": "1",
		"share.coordinator.state.topic.min.isr":            "1",
	},
	scenarios: []scenario{
		{"sharers", []kmsg.Key{kmsg.ShareGroupHeartbeat, kmsg.ShareGroupDescribe}, playShareHeartbeats},
		{"starts", []kmsg.Key{kmsg.DescribeShareGroupOffsets}, playStartOffsets},
		{"states", []kmsg.Key{kmsg.WriteShareGroupState, kmsg.ReadShareGroupStateSummary}, playShareStates},
	},
	differences: []*difference{
		inField("When a group's epoch rises", `^ShareGroupDescribe.*makes a group$`, `Epoch: 1 -> 2$`),
		inOutcome("Values that make Kafka throw", `ShareGroupOffsets.*(GroupID=|Partitions empty|Partitions?=-1)$`, unknownError),
		inField("A start offset for part of a topic", `^DescribeShareGroupOffsets.*Topics null$`, `\.Partitions\[1\]: absent -> present$`),
		inField("A start offset outside the log", `ShareGroupOffsets.*altering, .*StartOffset=(-[12]|100)`,
			`ErrorCode: 0 -> INVALID_REQUEST$|Lag: (11 -> -1|-91 -> 0)$|StartOffset: -2 -> -1$`),
		inField("Fields beside an error", `^ReadShareGroupState`, `\.(StartOffset|LeaderEpoch): 0 -> -1$`),
		inField("A share state without a group id", `ShareGroupState.*GroupID=$`, `^\.Topics(: null -> list|`+item+`: absent -> present)$`),
		inField("The share state of an unknown partition", `^(Read|Write)ShareGroupState .*(TopicID=.*|Partition=1)$`,
			`INVALID_REQUEST -> UNKNOWN_TOPIC_OR_PARTITION$`),
		inField("The share state of an unknown partition", `^DeleteShareGroupState.*(TopicID=.*|Partition=1)$`, `UNKNOWN_TOPIC_OR_PARTITION -> 0$`),
		inField("WriteShareGroupState", `^WriteShareGroupState.*StateEpoch=(-1|3)$`, ` -> FENCED_STATE_EPOCH$`),
		inOutcome("WriteShareGroupState", `StateEpoch=3, the outcome of WriteShareGroupState$`, `StartOffset: 6 -> 5$`),
		inField("InitializeShareGroupState with a start of -1, or with the epoch of a state that a leader has read",
			`after a read, .*StartOffset=(-1|0|8), the outcome of Initialize`, `StartOffset: (-1|0|8) -> 5$`),
	},
})

// sharer is what a member of a share group knows.
type sharer struct {
	group, id      string
	epoch, session int32
	topics         []string
}

func (m *sharer) beatAt(epoch int32) *kmsg.ShareGroupHeartbeatRequest {
	return &kmsg.ShareGroupHeartbeatRequest{GroupID: m.group, MemberID: m.id, MemberEpoch: epoch}
}

// fullBeat joins if the member is new.
func (m *sharer) fullBeat() *kmsg.ShareGroupHeartbeatRequest {
	req := m.beatAt(m.epoch)
	req.SubscribedTopicNames = m.topics
	return req
}

func (m *sharer) learn(resp kmsg.Response) {
	if answer, ok := resp.(*kmsg.ShareGroupHeartbeatResponse); ok && answer.ErrorCode == 0 {
		m.epoch = answer.MemberEpoch
	}
}

// settle beats until a member has all of its topics, whose states are made in the background.
func (c *conn) settle(m *sharer) {
	req := m.fullBeat()
	await(c, req, func(resp *kmsg.ShareGroupHeartbeatResponse) bool {
		m.learn(resp)
		req.MemberEpoch = m.epoch
		return resp.Assignment != nil && len(resp.Assignment.TopicPartitions) == len(m.topics)
	})
}

func (c *conn) loneSharer(t topic) *sharer {
	m := &sharer{group: c.newName(), id: "a", topics: []string{t.name}}
	c.settle(m)
	return m
}

func describeSharers(groups ...string) *kmsg.ShareGroupDescribeRequest {
	return &kmsg.ShareGroupDescribeRequest{GroupIDs: groups}
}

func allStartsOf(group string) *kmsg.DescribeShareGroupOffsetsRequest {
	return &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}}}
}

func describeStarts(group string, t topic) *kmsg.DescribeShareGroupOffsetsRequest {
	req := allStartsOf(group)
	req.Groups[0].Topics = []kmsg.DescribeShareGroupOffsetsRequestGroupTopic{{Topic: t.name, Partitions: []int32{0}}}
	return req
}

func alterStart(group string, t topic, offset int64) *kmsg.AlterShareGroupOffsetsRequest {
	return &kmsg.AlterShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{
		Topic: t.name, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{StartOffset: offset}},
	}}}
}

func deleteStarts(group string, t topic) *kmsg.DeleteShareGroupOffsetsRequest {
	return &kmsg.DeleteShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: t.name}}}
}

func playShareHeartbeats(c *conn) {
	t, other := c.createAssignable(2), c.createAssignable(1)
	a := c.loneSharer(t)
	step := func(label string, m *sharer, req *kmsg.ShareGroupHeartbeatRequest) {
		m.learn(c.ask(label, req))
		c.ask(label, describeSharers(m.group))
	}
	step("is alive", a, a.beatAt(a.epoch))
	step("says everything", a, a.fullBeat())
	c.varyAlone(nil, describeSharers(a.group))
	a.topics = []string{other.name}
	c.settle(a)
	b, before := &sharer{group: a.group, id: "b", topics: []string{t.name}}, a.epoch
	step("b joins", b, b.fullBeat())
	step("a follows", a, a.beatAt(before))
	step("a has missed the answer", a, a.beatAt(before))
	step("a is far behind", a, a.beatAt(1))
	step("a is ahead", a, a.beatAt(a.epoch+1))
	step("b leaves", b, b.beatAt(-1))
	step("b has left", b, b.beatAt(-1))
	step("a leaves", a, a.beatAt(-1))

	special := values{"GroupID": {"", " "}, "MemberID": {"", " ", unknownName}, "MemberEpoch": {-2, -1, 0, 9}}
	c.variation = "joining"
	c.vary(special, func(try try) {
		m := &sharer{group: c.newName(), id: "a", topics: []string{c.newName()}} // a topic that needs no state
		try(m.fullBeat())
		c.ask("the outcome", describeSharers(m.group))
	})
	c.variation = "a member"
	c.vary(special, func(try try) {
		m := c.loneSharer(t)
		try(m.fullBeat())
		c.ask("the outcome", describeSharers(m.group))
	})
}

func playStartOffsets(c *conn) {
	t := c.createAssignable(2)
	c.fill(t, 0)
	group := c.newName()
	c.ask("makes a group", alterStart(group, t, 2))
	c.ask("makes a group", describeSharers(group))
	c.varyAlone(values{"Partitions": {-1, 1}}, describeStarts(group, t)) // Kafka never answers for a partition past the last
	if c.round == 0 {
		return
	}
	c.variation = "altering"
	c.vary(values{"GroupID": {""}, "StartOffset": {-2, -1, 0, 100}}, func(try try) {
		group := c.newName()
		try(alterStart(group, t, 4))
		c.ask("the outcome", describeStarts(group, t))
	})
	c.variation = "deleting"
	c.vary(nil, func(try try) {
		group := c.newName()
		c.must(alterStart(group, t, 4))
		try(deleteStarts(group, t))
		c.ask("the outcome", describeStarts(group, t))
	})
	c.variation = ""
	m := c.loneSharer(t)
	c.ask("not begun", allStartsOf(m.group))
	c.must(m.beatAt(-1))
	c.ask("after its member", alterStart(m.group, t, 7))
	c.ask("after its member", allStartsOf(m.group))
	c.acquire("gets what is left", m, t)
	c.ask("", deleteGroups(m.group))
	c.ask("deleted", describeStarts(m.group, t))
}

func initializeState(group string, t topic, epoch int32, start int64) *kmsg.InitializeShareGroupStateRequest {
	return &kmsg.InitializeShareGroupStateRequest{GroupID: group, Topics: []kmsg.InitializeShareGroupStateRequestTopic{{
		TopicID: t.id, Partitions: []kmsg.InitializeShareGroupStateRequestTopicPartition{{StateEpoch: epoch, StartOffset: start}},
	}}}
}

func readState(group string, t topic, epoch int32) *kmsg.ReadShareGroupStateRequest {
	return &kmsg.ReadShareGroupStateRequest{GroupID: group, Topics: []kmsg.ReadShareGroupStateRequestTopic{{
		TopicID: t.id, Partitions: []kmsg.ReadShareGroupStateRequestTopicPartition{{LeaderEpoch: epoch}},
	}}}
}

type stateBatch = kmsg.WriteShareGroupStateRequestTopicPartitionStateBatch

// The states of stored records, and the epochs of the scripts' states.
const (
	available, acknowledged, archived = 0, 2, 4
	stateEpoch, leaderEpoch           = 2, 3
)

func writeState(group string, t topic, start int64, complete int32, batches ...stateBatch) *kmsg.WriteShareGroupStateRequest {
	return &kmsg.WriteShareGroupStateRequest{GroupID: group, Topics: []kmsg.WriteShareGroupStateRequestTopic{{
		TopicID: t.id, Partitions: []kmsg.WriteShareGroupStateRequestTopicPartition{{
			StateEpoch: stateEpoch, LeaderEpoch: leaderEpoch, StartOffset: start, DeliveryCompleteCount: complete, StateBatches: batches,
		}},
	}}}
}

func summarizeState(group string, t topic) *kmsg.ReadShareGroupStateSummaryRequest {
	return &kmsg.ReadShareGroupStateSummaryRequest{GroupID: group, Topics: []kmsg.ReadShareGroupStateSummaryRequestTopic{{
		TopicID: t.id, Partitions: []kmsg.ReadShareGroupStateSummaryRequestTopicPartition{{}},
	}}}
}

func deleteState(group string, t topic) *kmsg.DeleteShareGroupStateRequest {
	return &kmsg.DeleteShareGroupStateRequest{GroupID: group, Topics: []kmsg.DeleteShareGroupStateRequestTopic{{
		TopicID: t.id, Partitions: []kmsg.DeleteShareGroupStateRequestTopicPartition{{}},
	}}}
}

// stateRequests are the life of a state.
func stateRequests(group string, t topic) []kmsg.Request {
	return []kmsg.Request{
		initializeState(group, t, stateEpoch, 5), readState(group, t, leaderEpoch),
		writeState(group, t, 6, 0, stateBatch{FirstOffset: 7, LastOffset: 8, DeliveryState: available, DeliveryCount: 1}),
		summarizeState(group, t), deleteState(group, t),
	}
}

// anyShareKey names a group, a topic id and a partition to FindCoordinator.
const anyShareKey = "any:VQAAAAAAAAAAAAAAAAAAVQ:0"

func playShareStates(c *conn) {
	t := c.createAssignable(1)
	c.must(findCoordinator(2, anyShareKey))
	for _, key := range []string{"a:" + anyShareKey, anyShareKey + "x", anyShareKey[len("any"):], "", "any", "any:bad:0"} {
		c.ask("the key "+key, findCoordinator(2, key))
	}
	special := values{
		"GroupID": {""}, "Partition": {-1, 1}, "StateEpoch": {-1, 1, 3}, "LeaderEpoch": {-1, 2, 4}, "StartOffset": {-1, 0, 8},
		"FirstOffset": {0, 8}, "LastOffset": {7}, "DeliveryState": {}, "DeliveryCount": {0, 9}, "DeliveryCompleteCount": {},
	}
	for i, sample := range stateRequests("", t) {
		if c.round == 0 && sample.MaxVersion() == 0 {
			continue
		}
		c.variation = "no state"
		c.ask("", stateRequests(c.newName(), t)[i])
		c.variation = "after a read"
		c.vary(special, func(try try) {
			group := c.newName()
			requests := stateRequests(group, t)
			c.must(requests[0])
			c.must(requests[1])
			try(requests[i])
			c.ask("the outcome of "+kmsg.NameForKey(sample.Key()), readState(group, t, 9))
		})
	}
	c.variation = ""
	group := c.newName()
	c.must(initializeState(group, t, stateEpoch, 0))
	c.ask("never read", summarizeState(group, t))
	c.must(readState(group, t, leaderEpoch))
	for i, req := range []kmsg.Request{
		writeState(group, t, 0, 0, stateBatch{FirstOffset: 0, LastOffset: 9, DeliveryState: available, DeliveryCount: 1}),
		writeState(group, t, 0, 2, stateBatch{FirstOffset: 3, LastOffset: 4, DeliveryState: acknowledged, DeliveryCount: 2}),
		writeState(group, t, 0, 3, stateBatch{FirstOffset: 5, LastOffset: 5, DeliveryState: acknowledged, DeliveryCount: 2}),
		writeState(group, t, 2, 7, stateBatch{FirstOffset: 8, LastOffset: 11, DeliveryState: archived, DeliveryCount: 2}),
		writeState(group, t, 12, 0),
	} {
		c.variation = fmt.Sprint("write ", i)
		c.ask("", req)
		c.ask("", readState(group, t, leaderEpoch))
		c.ask("", summarizeState(group, t))
	}
}
