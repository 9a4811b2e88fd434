//go:build integration

package differential

import (
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

var transactionScenarios = []scenario{
	{"init", []kmsg.Key{kmsg.InitProducerID}, playInitProducerID},
	{"sequences", []kmsg.Key{kmsg.Produce}, playSequences},
	{"transaction", []kmsg.Key{kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn}, playTransactionRequests},
	{"isolation", []kmsg.Key{kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetFetch, kmsg.Produce}, playIsolation},
	{"markers", []kmsg.Key{kmsg.WriteTxnMarkers, kmsg.DescribeProducers, kmsg.DescribeTransactions, kmsg.ListTransactions}, playMarkers},
}

// producer is what a producer knows of itself.
type producer struct {
	name     *string // nil if it is only idempotent
	id       int64
	epoch    int16
	sequence int32
}

func initProducerID(name *string) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionalID: name, TransactionTimeoutMillis: sessionMs, ProducerID: -1, ProducerEpoch: -1}
}

func listTransactions() *kmsg.ListTransactionsRequest { return kmsg.NewPtrListTransactionsRequest() }

func describeProducers(t topic) *kmsg.DescribeProducersRequest {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: t.name, Partitions: []int32{0}}}}
}

func (c *conn) newProducer(name *string) *producer {
	granted := c.must(initProducerID(name)).(*kmsg.InitProducerIDResponse)
	return &producer{name: name, id: granted.ProducerID, epoch: granted.ProducerEpoch}
}

// newTransactional returns a producer at epoch 1, so that there is a stale one.
func (c *conn) newTransactional() *producer {
	return c.newProducer(c.newProducer(new(c.newName())).name)
}

func (p *producer) bump() *kmsg.InitProducerIDRequest {
	req := initProducerID(p.name)
	req.ProducerID, req.ProducerEpoch = p.id, p.epoch
	return req
}

// produce sends the next two records to partition 0.
func (p *producer) produce(s *script, t topic) *kmsg.ProduceRequest {
	builder := batch.Builder{Producer: &batch.Producer{ID: p.id, Epoch: p.epoch, BaseSequence: p.sequence}, Transactional: p.name != nil}
	p.sequence += 2
	req := produce(t, 0, s.records(builder, longAgo, 2))
	req.TransactionID = p.name
	return req
}

func (p *producer) addPartitions(t topic, partitions ...int32) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: *p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.name, Partitions: partitions}},
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: *p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: t.name, Partitions: partitions}},
		}},
	}
}

func (p *producer) addOffsets(group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: *p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
}

func (p *producer) commitOffset(m *member, t topic, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: *p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: m.group, MemberID: m.id, Generation: m.generation,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
			{Offset: offset, LeaderEpoch: 3, Metadata: new("note")},
		}}},
	}
}

func (p *producer) end(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: *p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit}
}

func (p *producer) marker(t topic) *kmsg.WriteTxnMarkersRequest {
	return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: p.id, ProducerEpoch: p.epoch, CoordinatorEpoch: 1,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: t.name, Partitions: []int32{0}}},
	}}}
}

func (p *producer) describe() *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{*p.name}}
}

// askSettled compares a transaction's state once no markers are under way.
func (c *conn) askSettled(p *producer) {
	await(c, p.describe(), func(resp *kmsg.DescribeTransactionsResponse) bool {
		return !strings.HasPrefix(resp.TransactionStates[0].State, "Prepare")
	})
	c.ask("the outcome", p.describe())
}

// awaitStable waits for the offsets of an ended transaction, which Kafka takes in after it has answered the marker.
func (c *conn) awaitStable(group string, t topic) {
	req := fetchOffsets(group, t, 0, 1)
	req.RequireStable = true
	c.must(req)
}

func playInitProducerID(c *conn) {
	t := c.createTopic(1)
	special := values{"TransactionalID": {nil, ""}, "TransactionTimeoutMillis": {-1, 0, 900_000, 900_001}, "ProducerEpoch": {-1, 0, 2, math.MaxInt16}}
	c.variation = "idempotent"
	c.varyAlone(special, initProducerID(nil))
	c.variation = "new"
	c.vary(special, func(try try) { try(initProducerID(new(c.newName()))) })
	for _, state := range []string{"empty", "ongoing"} {
		c.variation = state
		c.vary(special, func(try try) {
			p := c.newTransactional()
			if state == "ongoing" {
				c.must(p.addPartitions(t, 0))
			}
			try(p.bump())
			c.askSettled(p)
		})
	}
	c.variation = ""
	p := c.newTransactional()
	c.ask("bumps", p.bump())
	c.ask("repeats the bump", p.bump())
	p.name = new(c.newName())
	c.ask("bumps an id that has expired", p.bump())
}

func playSequences(c *conn) {
	if c.round < 3 {
		return
	}
	t, p := c.createTopic(1), c.newProducer(nil)
	send := func(label string, epoch int16, sequence int32) {
		p.epoch, p.sequence = epoch, sequence
		c.ask(label, p.produce(c.script, t))
	}
	for i := range int32(7) {
		send("in order", 0, 2*i)
	}
	send("the last again", 0, 12)
	send("the fifth last again", 0, 4)
	send("the sixth last again", 0, 2)
	send("overlapping", 0, 13)
	send("after a gap", 0, 15)
	send("a new epoch, not from 0", 1, 14)
	send("a new epoch", 1, 0)
	send("the old epoch", 0, 14)
	c.ask("", describeProducers(t))
	p = c.newProducer(nil)
	send("a stranger, not from 0", 4, math.MaxInt32)
	if c.round != c.newest[kmsg.Produce] { // what follows takes Millrace five seconds
		return
	}
	harness.Eventually(c.t, "the stranger to be let in", func() error {
		p.sequence = math.MaxInt32
		req := p.produce(c.script, t)
		req.SetVersion(c.round)
		return kerr.ErrorForCode(c.exchange(req).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
	})
	send("wrapped around", 4, 1)
	c.ask("", deleteRecords(t, latest))
	send("after its records are gone", 4, 3)
	c.ask("", describeProducers(t))
}

func playTransactionRequests(c *conn) {
	t := c.createTopic(2)
	special := values{"ProducerEpoch": {-1, 0, 2}, "Generation": {-1, 0, 2}, "Metadata": {nil, strings.Repeat("x", 4097)}}
	c.vary(special, func(try try) {
		p := c.newTransactional()
		try(p.addPartitions(t, 0, 1))
		c.askSettled(p)
	})
	c.vary(special, func(try try) {
		p := c.newTransactional()
		try(p.addOffsets("group"))
		c.askSettled(p)
	})
	special["Group"] = nil
	c.vary(special, func(try try) {
		p, m := c.newTransactional(), c.stableGroup()
		c.must(p.addOffsets(m.group))
		try(p.commitOffset(m, t, 5))
		c.must(p.end(true))
		c.askSettled(p)
		c.awaitStable(m.group, t)
		c.ask("the outcome", fetchOffsets(m.group, t, 0, 1))
	})
	c.vary(special, func(try try) {
		p := c.newTransactional()
		c.must(p.addPartitions(t, 0))
		try(p.end(true))
		c.askSettled(p)
	})

	p := c.newTransactional()
	c.ask("nothing to commit", p.end(true))
	c.ask("nothing to abort", p.end(false))
	c.ask("offsets were not added", p.commitOffset(outsider(c.newName()), t, 5))
	c.ask("", p.addPartitions(t, 0))
	verification := p.addPartitions(t, 0, 1)
	verification.Transactions[0].VerifyOnly = true
	c.ask("verifies", verification)
	c.ask("an internal topic", p.addPartitions(topic{name: transactionsTopic}, 7))
	c.ask("aborts", p.end(false))
	c.askSettled(p)
	c.ask("aborts again", p.end(false))
	c.ask("commits what it has aborted", p.end(true))
}

// playIsolation reads a log and a group's offsets while transactions begin and end.
func playIsolation(c *conn) {
	t, consumer := c.createTopic(1), outsider(c.newName())
	read := func(label string) {
		for isolation := range int8(2) {
			records, end, offsets := fetch(t, 0, 0), listOffsets(t, latest, 0), fetchOffsets(consumer.group, t, 0)
			records.IsolationLevel, end.IsolationLevel, offsets.RequireStable = isolation, isolation, isolation == 1
			c.ask(label, records)
			c.ask(label, end)
			c.ask(label, offsets)
		}
	}
	first, second := c.newTransactional(), c.newTransactional()
	for i, p := range []*producer{first, second} {
		c.must(p.addPartitions(t, 0))
		c.must(p.produce(c.script, t))
		c.must(p.addOffsets(consumer.group))
		c.must(p.commitOffset(consumer, t, int64(i)))
	}
	read("both open")
	c.must(first.end(false))
	c.askSettled(first)
	read("one aborted")
	c.must(second.end(true))
	c.askSettled(second)
	c.awaitStable(consumer.group, t)
	read("one committed")
	if c.round < 3 {
		return
	}
	c.ask("outside a transaction", first.produce(c.script, t))
	c.must(second.addPartitions(t, 0))
	c.ask("within a transaction", second.produce(c.script, t))
	c.ask("not transactional, within a transaction", (&producer{id: second.id, epoch: second.epoch, sequence: second.sequence}).produce(c.script, t))
	c.newProducer(second.name)
	c.ask("fenced", second.produce(c.script, t))
	second.name = new(unknownName)
	c.ask("under another name", second.produce(c.script, t))
	read("one fenced")
}

func playMarkers(c *conn) {
	open := func() (topic, *producer) {
		t, p := c.createTopic(1), c.newTransactional()
		c.must(p.addPartitions(t, 0))
		c.must(p.produce(c.script, t))
		return t, p
	}
	t, p := open()
	idle := c.newTransactional()
	c.varyAlone(nil, describeProducers(t))
	c.varyAlone(nil, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{*p.name, *idle.name}})
	c.ask("all", listTransactions())
	c.varyAlone(values{
		"StateFilters": {"", "Empty", "ongoing", "Dead", "PrepareEpochFence"}, "ProducerIDFilters": {-1, unknownProducerID},
		"DurationFilterMillis": {-2, math.MaxInt64},
	}, &kmsg.ListTransactionsRequest{StateFilters: []string{"Ongoing"}, ProducerIDFilters: []int64{p.id, idle.id}, DurationFilterMillis: -1})

	c.vary(values{"ProducerEpoch": {0, 2}}, func(try try) {
		t, p := open()
		try(p.marker(t))
		c.ask("the outcome", fetch(t, 0, 0))
		c.ask("the outcome", describeProducers(t))
	})
	marker := p.marker(t)
	c.ask("", marker)
	marker.Markers[0].CoordinatorEpoch = 0
	c.ask("from an earlier coordinator", marker)
}
