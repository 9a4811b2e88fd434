//go:build integration

package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var _ = againstKafka4(suite{
	scenarios: []scenario{
		{"produce", []kmsg.Key{kmsg.Produce}, playProduce},
		{"batches", []kmsg.Key{kmsg.Produce}, playBadBatches},
		{"implicit", []kmsg.Key{kmsg.Produce}, playImplicitPartitions},
		{"txnoffsets", []kmsg.Key{kmsg.TxnOffsetCommit}, playImplicitOffsets},
		{"endings", []kmsg.Key{kmsg.EndTxn}, playEndings},
		{"markers", []kmsg.Key{kmsg.WriteTxnMarkers}, playVersionedMarkers},
	},
	differences: []*difference{
		inOutcome("A transaction whose only offsets were refused", `^(EndTxn|DescribeTransactions).*Metadata=x+, the outcome$`,
			`^\.ErrorCode: 0 -> INVALID_TXN_STATE$|State: CompleteCommit -> Empty$`),
	},
})

// finish ends a transaction, and takes up the next epoch.
func (c *conn) finish(label string, p *producer, commit bool) {
	if resp, ok := c.ask(label, p.end(commit)).(*kmsg.EndTxnResponse); ok && resp.ErrorCode == 0 {
		p.id, p.epoch, p.sequence = resp.ProducerID, resp.ProducerEpoch, 0
	}
	c.askSettled(p)
}

func playImplicitPartitions(c *conn) {
	t, p := c.createTopic(1), c.newTransactional()
	send := func(label string, from producer) {
		c.ask(label, from.produce(c.script, t))
		c.askSettled(p)
	}
	send("not from 0", producer{p.name, p.id, p.epoch, 4})
	send("joins", *p)
	send("the same again", *p)
	send("not transactional", producer{nil, p.id, p.epoch, 2})
	send("an earlier epoch", producer{p.name, p.id, p.epoch - 1, 2})
	send("a later epoch", producer{p.name, p.id, p.epoch + 1, 0})
	send("another name", producer{new(unknownName), p.id, p.epoch + 1, 0})
	send("another id", producer{p.name, unknownProducerID, p.epoch, 0})
	late := producer{p.name, p.id, p.epoch, 2}
	c.finish("commits", p, true)
	send("after its transaction", late)
	send("the next, not from 0", producer{p.name, p.id, p.epoch, 2})
	send("the next", *p)
	c.finish("aborts", p, false)
	send("the third", *p)
	c.newProducer(p.name)
	send("fenced", producer{p.name, p.id, p.epoch, 2})
	committed := fetch(t, 0, 0)
	committed.IsolationLevel = 1
	c.ask("what was stored", committed)
	c.ask("what was stored", describeProducers(t))
}

func playImplicitOffsets(c *conn) {
	t := c.createTopic(2)
	special := values{"Group": {}, "ProducerEpoch": {-1, 0, 2}, "Generation": {-1, 0, 2}, "Metadata": {nil, strings.Repeat("x", 4097)}}
	c.vary(special, func(try try) {
		p, m := c.newTransactional(), c.stableGroup()
		try(p.commitOffset(m, t, 5))
		c.finish("the outcome", p, true)
		c.awaitStable(m.group, t)
		c.ask("the outcome", fetchOffsets(m.group, t, 0, 1))
	})
	p, m := c.newTransactional(), outsider(c.newName())
	c.ask("no such group", p.commitOffset(&member{group: m.group, id: "a", generation: 1}, t, 5))
	c.ask("an outsider", p.commitOffset(m, t, 5))
	late := p.commitOffset(m, t, 6)
	c.finish("aborts", p, false)
	c.ask("after its transaction", late)
	c.awaitStable(m.group, t)
	c.ask("aborted", fetchOffsets(m.group, t, 0))
}

// playEndings sends EndTxn with each outcome and each epoch near the right one, in each state.
func playEndings(c *conn) {
	t := c.createTopic(1)
	for _, state := range []string{"empty", "ongoing", "committed", "aborted"} {
		for _, outcome := range []string{"commit", "abort"} {
			c.variation = state + ", " + outcome
			c.vary(values{"ProducerEpoch": {-1, 0, 1, 2, 3}, "Commit": {}}, func(try try) {
				p := c.newTransactional()
				if state != "empty" {
					c.must(p.produce(c.script, t))
				}
				if state == "committed" || state == "aborted" {
					c.finish("beforehand", p, state == "committed")
				}
				try(p.end(outcome == "commit"))
				c.askSettled(p)
			})
		}
	}
}

func playVersionedMarkers(c *conn) {
	c.vary(values{"ProducerEpoch": {0, 1, 3}, "TransactionVersion": {0, 1, 3}}, func(try try) {
		t, p := c.createTopic(1), c.newTransactional()
		c.must(p.produce(c.script, t))
		p.epoch++
		req := p.marker(t)
		req.Markers[0].TransactionVersion = 2
		try(req)
		c.ask("the outcome", describeProducers(t))
		c.ask("a repeat", req)
		c.ask("the outcome", fetch(t, 0, 0))
	})
}
