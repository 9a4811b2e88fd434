package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/peer"
)

const (
	// firstBackoff is short because the usual failure is a leader that hears of
	// its election a moment after its follower. It doubles up to replica.fetch.backoff.ms.
	firstBackoff = 10 * time.Millisecond
	// patience is how long a new partition waits for a fetch in flight, which may
	// be parked at the leader, before the fetch is abandoned for it.
	patience = 20 * time.Millisecond
)

// order tells a fetcher to copy a partition under a term, or to stop.
type order struct {
	partition *Partition
	term      uint64
	start     bool
}

// following is one partition that a fetcher copies.
type following struct {
	partition *Partition
	term      uint64
	backoff   time.Duration
	retryAt   time.Time

	// These serve catching up.
	hold             presumedHold
	target           int64 // the offset to reach, as the leader last said
	caughtUp         bool  // it has been reached under this term
	leaderIncomplete bool  // the leader has said that its log has lost records
}

// fetcher copies partitions from one leader, on one connection. Its work per
// round follows the partitions that changed, not all that it holds.
type fetcher struct {
	m      *Manager
	leader peer.Address
	link   peer.Link
	stop   context.CancelFunc
	bell   Bell

	mu      sync.Mutex // guards the fields below
	orders  []order
	abandon context.CancelFunc // the fetch in flight, if it may be abandoned

	// The rest belongs to the fetcher's goroutine.
	all     map[*Partition]*following
	resting map[*following]struct{} // waiting out a backoff, or the throttle
	lagging map[*following]struct{} // short of the leader's high watermark
	session fetchSession
	// abandoned is set if the last fetch was. The next is then seen through, or a
	// stream of new partitions could starve the old ones; so it must not be parked.
	abandoned bool
}

func (m *Manager) startFetcher(leader peer.Address, link peer.Link) *fetcher {
	ctx, stop := context.WithCancel(m.stopped)
	f := &fetcher{
		m: m, leader: leader, link: link, stop: stop, bell: NewBell(),
		all: map[*Partition]*following{}, resting: map[*following]struct{}{}, lagging: map[*following]struct{}{},
		session: newFetchSession(m.opts.Config().InterBrokerProtocol().Fetch),
	}
	m.running.Go(func() { f.run(ctx) })
	return f
}

func (f *fetcher) deliver(orders []order) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.orders = append(f.orders, orders...)
	if f.abandon != nil && slices.ContainsFunc(orders, func(o order) bool { return o.start }) {
		time.AfterFunc(patience, f.abandon)
		f.abandon = nil
	}
	f.bell.Ring()
}

func (f *fetcher) run(ctx context.Context) {
	defer f.link.Close()
	var backoff time.Duration
	for ctx.Err() == nil {
		err := f.round(ctx)
		f.abandoned = errors.Is(err, context.Canceled)
		if err == nil {
			backoff = 0
			continue
		}
		f.session.restart()
		if !f.abandoned {
			f.m.peerLog.Warn("cannot fetch from a leader; retrying", "leader", f.leader.ID, "error", err)
			backoff = f.nextBackoff(backoff)
			f.rest(ctx, backoff)
		}
	}
}

func (f *fetcher) round(ctx context.Context) error {
	fetchCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.takeOrders(cancel)
	cfg := f.m.opts.Config()
	f.holdLagging(cfg)
	maxWait := f.wakeRested(config.ReplicaFetchWaitMax.Of(cfg))
	req := f.session.request(int32(config.ReplicaFetchMaxBytes.Of(cfg)))
	if req == nil {
		f.rest(ctx, max(maxWait, firstBackoff))
		return nil
	}
	if f.abandoned {
		maxWait = 0
	}
	req.ReplicaID = f.m.opts.BrokerID
	req.MaxWaitMillis = int32((maxWait + time.Millisecond - 1).Milliseconds())
	req.MinBytes = int32(config.ReplicaFetchMinBytes.Of(cfg))
	req.MaxBytes = int32(config.ReplicaFetchResponseMaxBytes.Of(cfg))
	if req.Version >= firstFetchWithReplicaState { // kmsg would send the tag in any version, and Kafka refuse it
		req.ReplicaState.ID, req.ReplicaState.Epoch = f.m.opts.BrokerID, f.m.opts.BrokerEpoch()
	}
	resp, err := req.RequestWith(fetchCtx, f.link)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return err
	}
	f.session.advance(resp.SessionID)
	return f.resetOutOfRange(ctx, f.apply(resp))
}

// takeOrders also lets the coming fetch be abandoned for later orders.
func (f *fetcher) takeOrders(abandon context.CancelFunc) {
	if f.abandoned {
		abandon = nil
	}
	f.mu.Lock()
	orders := f.orders
	f.orders, f.abandon = nil, abandon
	select {
	case <-f.bell: // it rang for these orders, and must not cut a later rest short
	default:
	}
	f.mu.Unlock()
	for _, o := range orders {
		if old := f.all[o.partition]; old != nil {
			delete(f.all, o.partition)
			delete(f.resting, old)
			delete(f.lagging, old)
			f.session.remove(old)
		}
		if o.start {
			follow := &following{partition: o.partition, term: o.term}
			f.all[o.partition] = follow
			f.presumeLag(follow)
			f.reschedule(follow, o.partition.rewind(o.term, truncateWithoutEpochs))
		}
	}
}

// wakeRested returns to the session the partitions whose backoff is over, and
// returns how long the next one has to go, or limit if that is sooner.
func (f *fetcher) wakeRested(limit time.Duration) time.Duration {
	for follow := range f.resting {
		if left := time.Until(follow.retryAt); left > 0 {
			limit = min(limit, left)
		} else {
			delete(f.resting, follow)
			f.session.update(follow)
		}
	}
	return limit
}

// apply acts on a response, and returns the partitions whose offset the leader does not have.
func (f *fetcher) apply(resp *kmsg.FetchResponse) (outOfRange []*following) {
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			answer := &topic.Partitions[i]
			follow := f.session.member(wire.FetchKey{Topic: topic.Topic, TopicID: topic.TopicID, Index: answer.Partition})
			switch {
			case follow == nil:
			case follow.hearLeader(answer):
				f.reschedule(follow, f.m.startOver(follow, "its leader has lost the records that it holds"))
			case answer.ErrorCode == kerr.OffsetOutOfRange.Code:
				outOfRange = append(outOfRange, follow)
			default:
				f.applyAnswer(follow, answer)
			}
		}
	}
	return outOfRange
}

func (f *fetcher) applyAnswer(follow *following, answer *kmsg.FetchResponseTopicPartition) {
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		f.reschedule(follow, err)
		return
	}
	if diverging := answer.DivergingEpoch; diverging.Epoch >= 0 && diverging.EndOffset >= 0 {
		// The leader's high watermark says nothing of records that it does not share.
		f.reschedule(follow, follow.partition.rewind(follow.term, func(log *engine.Log) error {
			return truncateDiverged(log, wire.EpochEnd{Epoch: diverging.Epoch, EndOffset: diverging.EndOffset})
		}))
		return
	}
	moved, err := follow.partition.replicate(follow, answer)
	if errors.Is(err, engine.ErrStaleCopy) {
		f.reschedule(follow, f.m.startOver(follow, "its leader may have removed tombstones or transaction markers that it lacks"))
		return
	}
	if err == nil && !moved && len(answer.RecordBatches) > 0 {
		err = errors.New("none of the records that the leader sent could be taken")
	}
	if err == nil {
		follow.backoff = 0
		f.noteCopied(follow, len(answer.RecordBatches), answer.HighWatermark)
		if !follow.caughtUp {
			f.m.retireSuperseded(follow, answer.HighWatermark)
		}
	}
	if moved || err != nil {
		f.reschedule(follow, err)
	}
}

// passing are the errors of a leader and a follower that hear the controller at different times.
var passing = []error{
	errRoleEnded, kerr.NotLeaderForPartition, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch,
	kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.InconsistentTopicID,
}

// reschedule has the next fetch carry a partition's new position or, after an error, rests the partition.
func (f *fetcher) reschedule(follow *following, err error) {
	if err == nil {
		f.session.update(follow)
		return
	}
	if !slices.ContainsFunc(passing, func(known error) bool { return errors.Is(err, known) }) {
		f.m.peerLog.Warn("cannot copy a partition; retrying", "partition", follow.partition.id, "leader", f.leader.ID, "error", err)
	}
	follow.backoff = f.nextBackoff(follow.backoff)
	f.restUntil(follow, time.Now().Add(follow.backoff))
}

func (f *fetcher) restUntil(follow *following, at time.Time) {
	follow.retryAt = at
	f.resting[follow] = struct{}{}
	f.session.remove(follow)
}

func (f *fetcher) nextBackoff(last time.Duration) time.Duration {
	return max(firstBackoff, min(2*last, config.ReplicaFetchBackoff.Of(f.m.opts.Config())))
}

// rest waits for d, or until there are new orders.
func (f *fetcher) rest(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-f.bell:
	case <-ctx.Done():
	}
}
