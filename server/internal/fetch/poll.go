package fetch

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/quota"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// firstFetchFromFollower is the first version whose consumers may be served by a follower.
const firstFetchFromFollower = 11

// poll is one request, tried until it has enough.
type poll struct {
	service            *Service
	set                *cursorSet
	byID, incremental  bool
	minBytes, maxBytes int
	maxWait            time.Duration
	template           replica.Read
	terms              Terms
	throttle           *quota.Throttle // the leader's, if it has a rate and the reader is a follower

	first      int     // where in the active cursors reading begins
	passedOver *Cursor // the first whose records were left out for want of files, if any
}

func isolationOf(req *wire.FetchRequest) engine.Isolation {
	switch {
	case req.ReplicaID >= 0:
		return engine.ReadToEnd
	case req.ReadCommitted:
		return engine.ReadCommitted
	default:
		return engine.ReadToHighWatermark
	}
}

func (s *Service) newPoll(req *wire.FetchRequest, set *cursorSet, incremental bool, terms Terms) poll {
	follower := req.ReplicaID >= 0
	p := poll{
		service: s, set: set, byID: byID(req), incremental: incremental, terms: terms,
		maxBytes: min(int(req.MaxBytes), s.Settings.MaxBytes),
		maxWait:  time.Duration(req.MaxWaitMs) * time.Millisecond,
		template: replica.Read{
			Isolation:  isolationOf(req),
			LeaderOnly: follower || req.Version < firstFetchFromFollower,
			Follower:   req.ReplicaID, FollowerEpoch: req.ReplicaEpoch, Arrived: true,
		},
	}
	p.minBytes = min(int(req.MinBytes), p.maxBytes)
	if throttle := &s.Replicas.Throttles().Leader; follower && throttle.Limited() {
		p.throttle = throttle
	}
	if !follower && s.Settings.FromFollowers {
		p.template.Rack = req.Rack
	}
	return p
}

// read tries every active partition, and reports whether the request should be answered now.
func (p *poll) read() (complete bool) {
	p.set.absorbChanges()
	total, available, unknown := 0, 0, 0
	files := p.newFileShare()
	for i := range p.set.active {
		c := p.set.active[(p.first+i)%len(p.set.active)]
		// A follower backs off by itself, and often hears of a new topic just before its leader.
		mayBeUnknown := p.template.Follower < 0 && (c.Err != nil || p.template.Arrived)
		limit := max(0, min(int(c.MaxBytes), p.maxBytes-total))
		// The first batch is sent whatever its size, or a consumer could never pass it (KIP-74).
		if files.allowsAnother() {
			p.readCursor(c, limit, total == 0)
			files.count(c)
		} else {
			p.readCursor(c, 0, false)
			files.passOver(c)
			limit = 0
		}
		total += c.Range.Len()
		available += c.Range.Len()
		switch {
		case c.Err == nil:
			short := c.Range.More && c.Range.Len() < limit
			if short && c.Range.Clipped {
				available += limit - c.Range.Len() // the part of a batch that was left out counts towards the minimum
			}
			// Waiting brings nothing to a read that stopped at the end of a segment.
			complete = complete || c.redirected() || (short && !c.Range.Clipped) || p.followerMustHear(c)
		case mayBeUnknown && (errors.Is(c.Err, kerr.UnknownTopicID) || errors.Is(c.Err, kerr.UnknownTopicOrPartition)):
			unknown++ // one missing topic must not turn the client's long poll into a busy loop
		default:
			complete = true
		}
	}
	p.template.Arrived = false
	p.passedOver = files.passedOver
	complete = complete || p.passedOver != nil && total > 0 // Waiting would add nothing.
	return complete || p.terms.Withhold || available >= p.minBytes || unknown == p.set.size
}

func (p *poll) readCursor(c *Cursor, limit int, atLeastOne bool) {
	if err := p.authorize(c); err != nil {
		c.Err = err
		return
	}
	if c.Partition == nil || c.Err != nil {
		if c.Partition, c.Err = p.service.resolve(c.FetchKey, p.byID); c.Err != nil {
			return
		}
	}
	if p.set.watching {
		c.watch.Start(c.Partition, c)
	}
	read := p.template
	read.FetchPosition, read.TopicID, read.AtLeastOne = c.FetchPosition, c.TopicID, atLeastOne
	read.MaxBytes = int32(limit)
	if c.Err = c.Partition.Read(&read, &c.Fetched); p.withholds(c) {
		c.Range.Release()
		c.Range.Aborted, c.Range.More, c.Range.Clipped = c.Range.Aborted[:0], false, false
	}
}

// followerMustHear reports whether someone waits for this follower to learn the leader's bounds, or to fetch again.
func (p *poll) followerMustHear(c *Cursor) bool {
	if p.template.Follower < 0 {
		return false
	}
	bounds := c.Range.Bounds
	if c.Called || (c.LogStartOffset >= 0 && min(bounds.Start, c.Offset) > c.LogStartOffset) {
		return true
	}
	return p.incremental && p.set.wakes&replica.HighWatermarkMoved != 0 && bounds.HighWatermark != c.told.HighWatermark
}
