package simulation

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// lateRequests has requests of one kind held up on connections that their sender has given up.
// They arrive after their own repeat, often during the producer's next transaction.
func lateRequests(kind kmsg.Key) func(*world) {
	const transactions = 10
	return func(w *world) {
		c, want := newCluster(w, nil), newCommitted()
		p := c.newProducer("p", want)
		c.heldUp = []kmsg.Key{kind}
		c.beginFaults()
		for offset := range int64(transactions) {
			value := p.newValue()
			p.write(record{key: value, value: value})
			if kind == kmsg.TxnOffsetCommit || c.chance(30) {
				p.sendOffset(offset)
			}
			c.idle(600 * time.Millisecond)
			p.end(c.chance(60))
			if c.chance(50) {
				p.checkOffset()
			}
		}
		c.endFaults()
		p.checkOffset()
		c.checkRecords(want)
	}
}
