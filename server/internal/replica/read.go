package replica

import (
	"errors"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica/isr"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// Read asks for a partition's records.
type Read struct {
	wire.FetchPosition
	// TopicID is checked against the log's, unless it is zero.
	TopicID    kafka.TopicID
	AtLeastOne bool
	Isolation  engine.Isolation
	LeaderOnly bool

	// Follower is the broker id of a follower, and negative for a consumer.
	Follower      int32
	FollowerEpoch int64
	// Arrived is set the first time a request is tried. Only then does it say
	// where a follower stands: one that has waited may be out of date.
	Arrived bool
	// AfterRollCall is the latest [RollCall] known to have begun before a follower sent this.
	AfterRollCall uint64
	// Rack asks for a replica in that rack to be named in place of records.
	Rack string
}

// Fetched is the outcome of a Read. Its range must be released.
type Fetched struct {
	Range engine.Range
	// Diverging tells a reader whose log has left the leader's where to cut it.
	Diverging *wire.EpochEnd
	// CatchUp is set for a follower that has fallen behind.
	CatchUp *wire.CatchUp
	// Preferred is the replica that the consumer should ask, or NoBroker.
	Preferred int32
	// OutOfSync is set for a follower that is not in the in-sync set.
	OutOfSync bool
	// Called is set for a follower whose next fetch a [RollCall] waits for.
	Called   bool
	Settings *settings.Topic
}

// Read fills into, whose range must have been released. It takes no append lock.
func (p *Partition) Read(read *Read, into *Fetched) error {
	if err := p.roleMu.RLock(); err != nil {
		into.CatchUp, into.Diverging, into.Preferred, into.OutOfSync, into.Called = nil, nil, metadata.NoBroker, false, false
		return err
	}
	defer p.roleMu.RUnlock()
	into.CatchUp = nil
	err := p.readLocked(read, into)
	if read.Follower >= 0 && into.Diverging == nil && (err == nil || errors.Is(err, kerr.OffsetOutOfRange)) {
		into.CatchUp = p.catchUpLocked(read)
		p.hideLostStartLocked(read, into)
	}
	return err
}

func (p *Partition) readLocked(read *Read, into *Fetched) error {
	into.Diverging, into.Preferred, into.OutOfSync, into.Called, into.Settings = nil, metadata.NoBroker, false, false, p.settings
	if err := p.checkLocked(read.LeaderEpoch, read.LeaderOnly); err != nil {
		return err
	}
	if id := p.log.TopicID(); read.TopicID != id && read.TopicID.Known() && id.Known() {
		return kerr.InconsistentTopicID
	}
	if read.Follower >= 0 && !p.isFollowerLocked(read.Follower) {
		return notAReplica(read.LeaderEpoch)
	}
	var err error
	if into.Diverging, err = p.divergenceLocked(&read.FetchPosition); err != nil {
		return err
	}
	if into.Diverging == nil && read.Follower >= 0 {
		into.Diverging = p.lostTailLocked(read)
	}
	if into.Diverging == nil && read.Rack != "" && p.leader != nil {
		into.Preferred = p.nearestLocked(read.Rack, read.Offset)
	}
	if into.Diverging != nil || into.Preferred != metadata.NoBroker {
		// A diverged follower's offset is no progress, and it gets no records until it has cut its log.
		into.Range.Bounds, into.Range.Aborted, into.Range.More = p.log.Bounds(), nil, false
		return nil
	}
	if read.Follower >= 0 {
		// First, so that the reply carries the high watermark that this fetch has moved.
		if err := p.noteFollowerLocked(read, into); err != nil {
			return err
		}
	}
	return p.readLogLocked(read, &into.Range)
}

// hideLostStartLocked keeps a follower from dropping its first records because this log has lost them.
func (p *Partition) hideLostStartLocked(read *Read, into *Fetched) {
	if bounds := &into.Range.Bounds; p.log.Replica().Incomplete() && read.LogStartOffset >= 0 && read.Offset > bounds.Start {
		bounds.Start = min(bounds.Start, read.LogStartOffset)
	}
}

// A follower may hear of a reassignment before its leader does.
func notAReplica(leaderEpoch int32) error {
	if leaderEpoch == noEpoch {
		return kerr.NotLeaderForPartition
	}
	return kerr.UnknownLeaderEpoch
}

// isFollowerLocked needs only the role lock: the replicas are fixed for an epoch.
func (p *Partition) isFollowerLocked(id int32) bool {
	return p.leader != nil && p.leader.Follower(id) != nil
}

func (p *Partition) divergenceLocked(at *wire.FetchPosition) (*wire.EpochEnd, error) {
	if at.LastFetchedEpoch == noEpoch {
		return nil, nil
	}
	epoch, end := p.log.Replica().EpochEnd(at.LastFetchedEpoch)
	switch {
	case epoch == noEpoch || end < 0 || at.Offset < p.log.Bounds().Start:
		return nil, kerr.OffsetOutOfRange
	case epoch < at.LastFetchedEpoch || end < at.Offset:
		return &wire.EpochEnd{Epoch: epoch, EndOffset: end}, nil
	default:
		return nil, nil
	}
}

// lostTailLocked finds records that a follower copied before this leader lost them in a power cut. Their epoch does not
// give them away if the leader has got it again, which a starting broker prevents unless it cannot read the state.
func (p *Partition) lostTailLocked(read *Read) *wire.EpochEnd {
	p.mu.Lock()
	defer p.mu.Unlock()
	firstFetch := p.leader.Follower(read.Follower).End == isr.Unknown
	if firstFetch && read.LastFetchedEpoch == p.leaderEpoch && read.Offset > p.leader.EpochStart {
		return &wire.EpochEnd{Epoch: p.leaderEpoch, EndOffset: p.leader.EpochStart}
	}
	return nil
}

func (p *Partition) noteFollowerLocked(read *Read, into *Fetched) error {
	bounds := p.log.Bounds()
	if read.Offset < bounds.Start || read.Offset > bounds.End {
		return kerr.OffsetOutOfRange
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	outOfSync := !p.leader.InSync(read.Follower)
	if !read.Arrived {
		into.OutOfSync, into.Called = outOfSync, p.answerRollLocked(read)
		return nil
	}
	now := time.Now()
	var change Change
	follower := p.leader.Follower(read.Follower)
	if follower.Start != read.LogStartOffset {
		change = FollowerStartMoved
	}
	fetch := isr.Fetch{Follower: read.Follower, BrokerEpoch: read.FollowerEpoch, Start: read.LogStartOffset, Offset: read.Offset}
	if !p.leader.Fetched(fetch, bounds.HighWatermark, bounds.End, now) {
		return kerr.NotLeaderForPartition
	}
	if !outOfSync && follower.LostRecords() { // as a member it could be elected, and have the others drop them too
		p.proposeLocked(p.leader.ProposeShrink(bounds.End, now))
	}
	// Epochs that ended before the log's start are forgotten, so what the follower holds
	// there may have diverged unnoticed. It must drop that before it can be elected.
	unchecked := read.Offset == bounds.Start && read.LogStartOffset >= 0 && read.LogStartOffset < bounds.Start
	if outOfSync && !unchecked && p.m.opts.Metadata.Broker(read.Follower) != nil {
		p.proposeLocked(p.leader.ProposeJoin(read.Follower, p.log.Bounds().HighWatermark, now))
	}
	p.notifyLocked(change | p.advanceLocked())
	into.OutOfSync, into.Called = outOfSync, p.answerRollLocked(read)
	return nil
}

// nearestLocked picks, for a consumer in rack, the in-sync follower there that
// holds offset and is furthest along. It picks none if the leader is as near.
func (p *Partition) nearestLocked(rack string, offset int64) int32 {
	inRack := func(id int32) bool {
		broker := p.m.opts.Metadata.Broker(id)
		return broker != nil && broker.Rack != nil && *broker.Rack == rack
	}
	nearest, furthest := int32(metadata.NoBroker), offset-1
	if inRack(p.m.opts.BrokerID) {
		return nearest
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.leader.Followers() {
		if f.Start <= offset && f.End > furthest && p.leader.InSync(f.ID) && inRack(f.ID) {
			nearest, furthest = f.ID, f.End
		}
	}
	return nearest
}
