package simulation

import (
	"fmt"
	"strconv"
	"time"
)

const (
	deleteRetention = 3 * time.Second
	// A marker outlives its producer's last batch, and that stays until the producer expires.
	producerExpiration = 7 * time.Second
	longestAbsence     = producerExpiration + 4*deleteRetention
)

// longAbsence stops a replica of a compacted topic in the middle of a transaction, for so long that
// the others may remove the tombstones and markers that it has missed. It then returns and leads.
func longAbsence(w *world) {
	w.producerExpiration = producerExpiration
	c, want := newCluster(w, map[string]string{
		"cleanup.policy": "compact", "segment.ms": "500", "min.cleanable.dirty.ratio": "0.01",
		"delete.retention.ms": strconv.FormatInt(deleteRetention.Milliseconds(), 10),
	}), newCommitted()
	p, successor := c.newProducer("p", want), c.newProducer("successor", want)
	for range 3 {
		p.changeKeys()
		p.end(c.chance(80))
	}
	p.changeKeys()

	absent := c.nodes[placement[partition.Topic][c.rng.IntN(3)]]
	back := time.Now().Add(longestAbsence - c.upTo(longestAbsence/2))
	c.note("FAULT: %d is killed, and stays away", absent.id)
	absent.process.halt()
	c.after(c.upTo(time.Second), nil, fmt.Sprint(absent.id, " is missed by the store"), absent.endSession)
	c.after(time.Until(back), nil, fmt.Sprint(absent.id, " starts"), absent.start)
	p.end(c.chance(40))
	p.awaitMarkers()
	if c.chance(50) {
		p = successor // so that no later marker ends the transaction for the absent replica
	}

	c.beginFaults()
	for end := back.Add(c.upTo(2 * time.Second)); time.Now().Before(end); c.idle(3 * time.Second) {
		p.changeKeys()
		p.end(c.chance(70))
	}
	c.endFaults()
	c.elect(absent.id)
	c.checkRecords(want)
}

// changeKeys writes or deletes a few keys. Their range moves on with time, so that most are then left alone.
func (p *producer) changeKeys() {
	var records []record
	for range 1 + p.rng.IntN(4) {
		r := record{key: fmt.Sprint("k", p.records/4+p.rng.IntN(5)), value: p.newValue()}
		if p.chance(40) {
			r.value = tombstone
		}
		records = append(records, r)
	}
	p.write(records...)
}
