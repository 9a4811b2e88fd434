//go:build integration

package differential

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

var shareKeys = []kmsg.Key{kmsg.ShareFetch, kmsg.ShareAcknowledge}

var _ = againstKafka4(suite{
	scenarios: []scenario{
		{"acquire", shareKeys, playShareFetch},
		{"acknowledge", shareKeys, playShareAcknowledge},
		{"sharesessions", shareKeys, playShareSessions},
		{"deliveries", nil, playDeliveries},
	},
	differences: []*difference{
		inField("The leader in a share reply that names none", `^Share(Fetch|Acknowledge)`, `\.CurrentLeader\.Leader(ID|Epoch): 0 -> -1$`),
		inOutcome("Values that make Kafka throw", `^Share(Fetch|Acknowledge).*(TopicID=\[85 |ShareAcquireMode=(-1|2)$|without a state$)`, unknownError),
		inField("A share session without a group id", `^Share(Fetch|Acknowledge).*GroupID=$`, `SHARE_SESSION_NOT_FOUND -> INVALID_REQUEST$`),
		inOutcome("`MinBytes` of ShareFetch", `^ShareFetch.*renewing, MinBytes=1$`, `^\.ErrorCode: INVALID_REQUEST -> 0$`),
		inField("Acknowledgements that overlap or are negative", `^Share(Fetch|Acknowledge).*((Topics|Partitions) twice|FirstOffset=-1|mixture 4)$`,
			`ErrorCode: (0|INVALID_RECORD_STATE) -> INVALID_REQUEST$`),
		inOutcome("Acknowledgements that overlap or are negative", `^ShareFetch.*((Topics|Partitions) twice|FirstOffset=-1), the outcome$`,
			`AcquiredRecords\[#0\]\.FirstOffset: 0 -> 3$`),
		inField("An acknowledgement past what was delivered", `^ShareAcknowledge.*(LastOffset=(3|100)|mixture 5)$`, `INVALID_REQUEST -> INVALID_RECORD_STATE$`),
		inField("A named partition with nothing to report", `^ShareFetch.*a topic with nothing$|^ShareAcknowledge.*AcknowledgementBatches empty$`,
			`^\.Topics(: null -> list|`+item+`: absent -> present)$`),
		inField("The stored start offset", `^DescribeShareGroupOffsets.*: in order$`, `StartOffset: 0 -> 6$`),
		inField("Transaction markers in a share group", `^ShareFetch.*: read_(un)?committed$`, `\.AcquiredRecords\[#\d\]`),
		inField("Transaction markers in a share group", `^ShareFetch.*: read_committed$`, `\.Records\[#\d\]`),
	},
})

// The types of acknowledgement.
const (
	gap int8 = iota
	accept
	release
	reject
	renew
)

type acknowledgement = kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch

func ack(first, last int64, types ...int8) acknowledgement {
	return acknowledgement{FirstOffset: first, LastOffset: last, AcknowledgeTypes: types}
}

func (m *sharer) nextEpoch() int32 {
	m.session++
	return m.session - 1
}

// fetch waits briefly for records of partition 0, and opens the session if there is none.
func (m *sharer) fetch(t topic, acks ...acknowledgement) *kmsg.ShareFetchRequest {
	var partition kmsg.ShareFetchRequestTopicPartition
	for _, a := range acks {
		partition.AcknowledgementBatches = append(partition.AcknowledgementBatches, kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch(a))
	}
	return &kmsg.ShareFetchRequest{
		GroupID: &m.group, MemberID: &m.id, ShareSessionEpoch: m.nextEpoch(),
		MaxWaitMillis: 300, MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: 100, BatchSize: 100,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: t.id, Partitions: []kmsg.ShareFetchRequestTopicPartition{partition}}},
	}
}

// acquire fetches until it gets records, and compares that reply. One long wait would not do, as Kafka can miss its wake-up.
func (c *conn) acquire(label string, m *sharer, t topic, edits ...func(*kmsg.ShareFetchRequest)) {
	req := m.fetch(t)
	for _, edit := range edits {
		edit(req)
	}
	c.record(label, req, c.poll(c.versioned(req), func(resp kmsg.Response) bool {
		if !succeeded(resp) || hasAcquired(resp.(*kmsg.ShareFetchResponse)) {
			return true
		}
		req.ShareSessionEpoch = m.nextEpoch()
		return false
	}))
}

func hasAcquired(resp *kmsg.ShareFetchResponse) bool {
	return slices.ContainsFunc(resp.Topics, func(t kmsg.ShareFetchResponseTopic) bool { return len(t.Partitions[0].AcquiredRecords) > 0 })
}

func oneBatch(req *kmsg.ShareFetchRequest) { req.MaxRecords = 3 }

func namingNothing(req *kmsg.ShareFetchRequest) { req.Topics = nil }

func (m *sharer) acknowledge(t topic, acks ...acknowledgement) *kmsg.ShareAcknowledgeRequest {
	return &kmsg.ShareAcknowledgeRequest{
		GroupID: &m.group, MemberID: &m.id, ShareSessionEpoch: m.nextEpoch(),
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: t.id, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{AcknowledgementBatches: acks}}}},
	}
}

func (m *sharer) peer(id string) *sharer { return &sharer{group: m.group, id: id} }

// reader returns a member of a new group that starts at offset 0. A leader does not ask whether it has joined.
func (c *conn) reader(t topic, settings ...string) *sharer {
	m := &sharer{group: c.newName(), id: "a"}
	c.configureGroup(m.group, settings...)
	c.must(findCoordinator(2, anyShareKey))
	c.must(initializeState(m.group, t, stateEpoch, 0))
	return m
}

// holder returns a reader that holds the first batch.
func (c *conn) holder(t topic) *sharer {
	m := c.reader(t)
	c.acquire("the first batch", m, t, oneBatch)
	return m
}

func playShareFetch(c *conn) {
	t := c.createTopic(1)
	c.fill(t, 0)
	special := values{
		"GroupID": {nil, ""}, "MemberID": {nil, "", unknownName}, "ShareSessionEpoch": {-2, -1, 0, 2}, "MaxWaitMillis": {}, "MinBytes": {-1, 0},
		"MaxBytes": {0, 1}, "MaxRecords": {0, 1, 3, 4}, "BatchSize": {1, 4}, "ShareAcquireMode": {-1, 1, 2}, "Partition": {-1, 1},
		"AcknowledgeTypes": {-1, gap, reject, renew, 5}, "FirstOffset": {1, 3}, "LastOffset": {1},
	}
	c.vary(special, func(try try) { try(c.holder(t).fetch(t, ack(0, 2, accept))) })
	if c.round < 2 {
		return
	}
	for _, size := range []int32{1, 2, 100} {
		c.variation = fmt.Sprint("record limit, batches of ", size)
		m := c.reader(t)
		for _, limit := range []int32{1, 2, 4, 100} {
			c.acquire(fmt.Sprint("at most ", limit), m, t, func(req *kmsg.ShareFetchRequest) {
				req.ShareAcquireMode, req.MaxRecords, req.BatchSize = 1, limit, size
			})
		}
	}
	c.variation = "renewing"
	c.vary(values{
		"GroupID": {}, "MemberID": {}, "ShareSessionEpoch": {}, "Topics": {},
		"MaxWaitMillis": {1}, "MinBytes": {1}, "MaxBytes": {1}, "MaxRecords": {1}, "BatchSize": {1}, "ShareAcquireMode": {1},
	}, func(try try) {
		req := c.holder(t).fetch(t, ack(0, 2, renew))
		req.IsRenewAck, req.MaxWaitMillis, req.MinBytes, req.MaxBytes, req.MaxRecords, req.BatchSize = true, 0, 0, 0, 0, 0
		try(req)
	})
}

func playShareAcknowledge(c *conn) {
	t := c.createTopic(1)
	c.fill(t, 0)
	outcome := func(m *sharer) { c.acquire("the outcome", m.peer("b"), t) }
	c.vary(values{
		"GroupID": {nil, ""}, "MemberID": {nil, "", unknownName}, "ShareSessionEpoch": {-2, 0, 2}, "Partition": {-1, 1},
		"AcknowledgeTypes": {-1, gap, accept, reject, renew, 5}, "FirstOffset": {-1, 1, 3}, "LastOffset": {-1, 1, 3, 100},
	}, func(try try) {
		m := c.holder(t)
		try(m.acknowledge(t, ack(0, 2, release)))
		outcome(m)
	})
	for i, acks := range [][]acknowledgement{
		{ack(0, 2, accept, release, reject)},
		{ack(0, 2, release, renew, gap)},
		{ack(0, 0, release), ack(2, 2, release)},
		{ack(2, 2, release), ack(0, 0, release)},
		{ack(0, 1, release), ack(1, 2, release)},
		{ack(0, 0, release), ack(4, 4, release)},
	} {
		c.variation = fmt.Sprint("mixture ", i)
		m := c.holder(t)
		req := m.acknowledge(t, acks...)
		req.IsRenewAck = true
		c.ask("", req)
		outcome(m)
	}
	c.variation = ""
	m := c.holder(t)
	other := m.peer("b")
	c.acquire("the second batch", other, t, oneBatch)
	c.ask("another's", m.acknowledge(t, ack(3, 5, accept)))
	c.ask("out of order", other.acknowledge(t, ack(3, 5, accept)))
	c.ask("a second time", other.acknowledge(t, ack(3, 5, accept)))
	c.ask("out of order", describeStarts(m.group, t))
	c.ask("the first", m.acknowledge(t, ack(0, 2, accept)))
	c.ask("below the start", m.acknowledge(t, ack(0, 2, accept)))
	c.ask("in order", describeStarts(m.group, t))
}

func playShareSessions(c *conn) {
	t, other := c.createTopic(1), c.createTopic(1)
	c.fill(t, 0)
	c.fill(other, 0)
	m := c.reader(t)
	c.must(initializeState(m.group, other, stateEpoch, 0))
	c.ask("opens with an acknowledgement", m.peer("a").fetch(t, ack(0, 2, accept)))
	c.acquire("opens", m, t, oneBatch)
	c.acquire("names nothing", m, t, oneBatch, namingNothing)
	c.acquire("swaps topics", m, other, func(req *kmsg.ShareFetchRequest) {
		req.ForgottenTopicsData = []kmsg.ShareFetchRequestForgottenTopicsData{{TopicID: t.id, Partitions: []int32{0}}}
	})
	idle := m.fetch(t)
	namingNothing(idle)
	c.ask("finds nothing", idle)
	c.ask("names a topic with nothing", m.fetch(other))
	c.ask("for a forgotten topic", m.acknowledge(t, ack(0, 2, accept)))
	m.session = -1
	c.ask("closes", m.acknowledge(other, ack(0, 5, accept)))
	c.acquire("what the session held", m.peer("b"), other)
	m.session = 1
	c.ask("closed", m.fetch(t))
	c.ask("closed", m.acknowledge(t))
	m.session = -1
	c.ask("closes again", m.acknowledge(t))

	m, brief := c.reader(t), c.dial(c.addr)
	brief.acquire("before it hangs up", m, t)
	brief.hangUp()
	c.acquire("what the connection held", m.peer("b"), t)
	c.ask("after it has hung up", m.fetch(t))
	c.acquire("without a state", &sharer{group: c.newName(), id: "a"}, t)
}

// playDeliveries takes records to their limit, and tries the group's settings.
func playDeliveries(c *conn) {
	t := c.createAssignable(1)
	c.must(produce(t, 0, c.records(batch.Builder{}, longAgo, 1)))
	m := c.reader(t, "share.delivery.count.limit", "3", "share.record.lock.duration.ms", "20000", "share.renew.acknowledge.enable", "false")
	for i := range 3 {
		c.variation = fmt.Sprint("delivery ", i+1)
		c.acquire("", m, t)
		renewal := m.acknowledge(t, ack(0, 0, renew))
		renewal.IsRenewAck = true
		c.ask("may not renew", renewal)
		c.ask("", m.acknowledge(t, ack(0, 0, release)))
	}
	c.variation = ""
	c.fill(t, 0)
	c.acquire("past the limit", m, t)

	c.must(deleteRecords(t, 4))
	for _, reset := range []string{"earliest", "by_duration:P36500D"} {
		m := &sharer{group: c.newName(), id: "a", topics: []string{t.name}}
		c.configureGroup(m.group, "share.auto.offset.reset", reset)
		c.settle(m)
		c.acquire("from "+reset, m, t)
	}

	t = c.createTopic(1, "segment.ms=3155760000000") // or the age of the records would end a segment, and the fetch, at each marker
	for _, commit := range []bool{false, true} {
		p := c.newTransactional()
		c.must(p.produce(c.script, t))
		c.must(p.end(commit))
		c.askSettled(p)
	}
	c.must(c.newTransactional().produce(c.script, t))
	for _, level := range []string{"read_uncommitted", "read_committed"} {
		m := c.reader(t, "share.isolation.level", level)
		c.acquire(level, m, t)
		c.ask("the committed records under "+level, m.acknowledge(t, ack(3, 4, accept)))
	}
}
