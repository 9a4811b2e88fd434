package fetch

import (
	"github.com/twmb/franz-go/pkg/kerr"
)

// Terms say what one request may have. The zero value allows everything.
type Terms struct {
	// Denial, if set, is the answer for every partition.
	Denial error
	// Authorize, if set, says why a topic may not be read. It is asked at
	// each read, so a session loses its partitions when the right is taken.
	Authorize func(topic string) error
	// Withhold has the request answered at once, and without records.
	Withhold bool
	// MayWait, if set, is asked before the request waits for records. It is answered
	// with what there is if it may not, or once giveWay is closed.
	MayWait func() (giveWay <-chan struct{}, ok bool)
}

func (t *Terms) mayWait() (giveWay <-chan struct{}, ok bool) {
	if t.MayWait == nil {
		return nil, true
	}
	return t.MayWait()
}

func (p *poll) authorize(c *Cursor) error {
	if p.terms.Authorize == nil || p.terms.Denial != nil {
		return p.terms.Denial
	}
	if !p.byID {
		return p.terms.Authorize(c.Topic)
	}
	topic := p.service.Metadata.TopicByID(c.TopicID)
	if topic == nil {
		return kerr.UnknownTopicID
	}
	return p.terms.Authorize(topic.Name)
}

// throttled reports whether what a follower gets of a partition counts toward the leader's throttle.
func (p *poll) throttled(c *Cursor) bool {
	return p.throttle != nil && c.Err == nil && c.Range.Len() > 0 && c.Partition.ThrottledAsLeader()
}

// withholds never keeps records from a follower that is in sync, as producers wait for that one.
func (p *poll) withholds(c *Cursor) bool {
	return p.terms.Withhold || c.OutOfSync && p.throttled(c) && p.throttle.Delay() > 0
}

// charge counts the records that are about to be sent.
func (p *poll) charge() {
	if p.throttle == nil {
		return
	}
	for _, c := range p.set.active {
		if p.throttled(c) {
			p.throttle.Count(c.Range.Len(), c.OutOfSync)
		}
	}
}
