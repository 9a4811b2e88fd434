package producers

import (
	"fmt"

	"github.com/millrace-broker/millrace/segment/batch"
)

// evicted bounds the producers that were forgotten for lack of room, while they could still be retrying.
// The zero value has none.
type evicted struct {
	idBelow int64
	epoch   int16 // The highest.
	seenMs  int64 // The latest.
}

func (e *evicted) add(id int64, p *producer) {
	if !e.mayRetryAt(p.seenMs) {
		*e = evicted{}
	}
	e.idBelow = max(e.idBelow, min(id, anyID-1)+1)
	e.epoch = max(e.epoch, p.epoch)
	e.seenMs = max(e.seenMs, p.seenMs)
}

func (e *evicted) mayRetryAt(nowMs int64) bool { return nowMs-e.seenMs < LongestRetry.Milliseconds() }

// check holds back a batch that may repeat one of theirs, until no client would still retry that.
// The producer p is what is known of its sender now.
func (e *evicted) check(p *producer, b batch.Batch, nowMs int64) error {
	e.seenMs = min(e.seenMs, nowMs) // The clock may have been ahead.
	id, epoch := b.ProducerID(), b.ProducerEpoch()
	switch {
	case min(id, anyID-1) >= e.idBelow, epoch > e.epoch, !e.mayRetryAt(nowMs):
		return nil
	case p.epoch != none && p.epoch != epoch: // What it wrote before is of an earlier epoch.
		return nil
	case p.count == remembered, p.count > 0 && b.BaseSequence() >= p.nextSequence():
		return nil
	}
	return fmt.Errorf("%w: producer %d may be repeating a batch that this replica had no room to remember; "+
		"raise millrace.max.producers", ErrTooManyProducers, id)
}
