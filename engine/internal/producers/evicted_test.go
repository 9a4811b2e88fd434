package producers

import (
	"errors"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/segment/batch"
)

func TestAClockThatWasAheadHoldsNoProducerBackForLonger(t *testing.T) {
	now := time.Now()
	var e evicted
	e.add(7, &producer{seenMs: now.AddDate(1, 0, 0).UnixMilli()})
	builder := batch.Builder{Producer: &batch.Producer{ID: 7}}
	builder.Add(0, nil, nil)
	retry, unknown := builder.Build(), &producer{epoch: none}

	if err := e.check(unknown, retry, now.UnixMilli()); !errors.Is(err, ErrTooManyProducers) {
		t.Errorf("once the clock is corrected: got %v", err)
	}
	if err := e.check(unknown, retry, now.Add(LongestRetry).UnixMilli()); err != nil {
		t.Errorf("after the longest retry: got %v", err)
	}
}
