//go:build integration

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

var historyScenarios = []scenario{
	{"history", []kmsg.Key{kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetFetch, kmsg.EndTxn}, playHistory},
}

// playHistory has several producers and groups work on one partition, in a random order and with no regard for the rules.
func playHistory(c *conn) {
	const steps, firstWithIsolation = 60, 4
	t := c.createTopic(1)
	idempotent, transactional := c.newProducer(nil), []*producer{c.newTransactional(), c.newTransactional()}
	begun := false
	for step := range int64(steps) {
		c.variation = fmt.Sprint("step ", step)
		p, offset, isolation := pick(c.rand, transactional...), c.rand.Int64N(step/2+1), int8(c.rand.IntN(2))
		consumer := outsider(*p.name)
		switch c.rand.IntN(14) {
		case 0:
			c.ask("", produce(t, 0, c.records(batch.Builder{}, longAgo+c.rand.Int64N(10_000), 1+c.rand.IntN(3))))
		case 1:
			if skew := pick[int32](c.rand, 0, 0, 0, -2, 2); begun { // only Kafka lets a new producer begin at any sequence
				idempotent.sequence = max(0, idempotent.sequence+skew)
			}
			begun = true
			c.ask("", idempotent.produce(c.script, t))
		case 2, 3:
			c.ask("", p.addPartitions(t, 0))
			fallthrough
		case 4:
			c.ask("", p.produce(c.script, t))
		case 5:
			c.ask("", p.addOffsets(consumer.group))
			c.ask("", p.commitOffset(consumer, t, step))
		case 6, 7:
			c.ask("", p.end(c.rand.IntN(2) == 0))
			c.askSettled(p)
			c.awaitStable(consumer.group, t)
		case 8:
			*p = *c.newProducer(p.name)
			c.awaitStable(consumer.group, t)
			c.ask("", describeProducers(t))
		case 9:
			c.ask("", consumer.commit(t, step))
		case 10:
			req := fetchOffsets(consumer.group, t, 0)
			req.RequireStable = isolation == 1
			c.ask("", req)
		case 11:
			req := fetch(t, offset, 0)
			req.IsolationLevel, req.Version = isolation, max(c.round, firstWithIsolation)
			c.askAsIs("", req)
		case 12:
			label, timestamp := "an end", pick[int64](c.rand, latest, earliest)
			if c.rand.IntN(2) == 0 {
				label, timestamp = "by time", longAgo+c.rand.Int64N(10_000)
			}
			req := listOffsets(t, timestamp, 0)
			req.IsolationLevel = isolation
			c.ask(label, req)
		case 13:
			c.ask("", deleteRecords(t, offset/4))
		}
	}
}
