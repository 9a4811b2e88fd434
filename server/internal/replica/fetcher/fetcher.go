package fetcher

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/peer"
)

const (
	// firstBackoff is short because the usual failure is a leader that hears of
	// its election a moment after its follower. It doubles up to replica.fetch.backoff.ms.
	firstBackoff = 10 * time.Millisecond
	// abandonAfter is how long a new partition waits for a fetch in flight, which may
	// be parked at the leader, before the fetch is abandoned for it.
	abandonAfter = 20 * time.Millisecond
)

// following is one partition that a fetcher copies.
type following struct {
	Replica
	backoff time.Duration
	retryAt time.Time
	// asked and topicID are what the leader was last told.
	asked   wire.FetchPosition
	topicID kafka.TopicID
	// confirmed is the header of a batch whose gap has been found to be real.
	confirmed batch.Batch
}

// fetcher copies partitions from one leader, on one connection. Its work per
// round follows the partitions that changed, not all that it holds.
type fetcher struct {
	opts   *Options
	leader peer.Address
	link   peer.Link
	stop   context.CancelFunc
	wake   sched.Signal
	// assigned is the pool's count of its partitions.
	assigned int

	mu      sync.Mutex // guards the fields below
	changes []Assignment
	abandon context.CancelFunc // the fetch in flight, if it may be abandoned

	// The rest belongs to the fetcher's goroutine.
	all     map[kafka.Partition]*following
	resting map[*following]struct{} // waiting out a backoff, or the throttle
	lagging map[*following]struct{} // short of the leader's high watermark
	session session
	// abandoned is set if the last fetch was. The next is then seen through, or a
	// stream of new partitions could starve the old ones; so it must not be parked.
	abandoned bool
}

func (f *fetcher) deliver(changes []Assignment) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.changes = append(f.changes, changes...)
	if f.abandon != nil && slices.ContainsFunc(changes, func(a Assignment) bool { return a.Replica != nil }) {
		time.AfterFunc(abandonAfter, f.abandon)
		f.abandon = nil
	}
	f.wake.Raise()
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
			f.opts.Log.Warn("cannot fetch from a leader; retrying", "leader", f.leader.ID, "error", err)
			backoff = f.nextBackoff(backoff)
			f.rest(ctx, backoff)
		}
	}
}

func (f *fetcher) round(ctx context.Context) error {
	fetchCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.takeChanges(cancel)
	f.holdLagging()
	maxWait := f.wakeRested(f.opts.MaxWait)
	f.syncChanged()
	req := f.session.request(f.opts.PartitionMaxBytes)
	if req == nil {
		f.rest(ctx, max(maxWait, firstBackoff))
		return nil
	}
	if f.abandoned {
		maxWait = 0
	}
	req.ReplicaID = f.opts.BrokerID
	req.MaxWaitMillis = int32((maxWait + time.Millisecond - 1).Milliseconds())
	req.MinBytes = f.opts.MinBytes
	req.MaxBytes = f.opts.ResponseMaxBytes
	if req.Version >= firstFetchWithReplicaState { // kmsg would send the tag in any version, and Kafka refuse it
		req.ReplicaState.ID, req.ReplicaState.Epoch = f.opts.BrokerID, f.opts.BrokerEpoch()
	}
	resp, err := req.RequestWith(fetchCtx, f.link)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return err
	}
	f.session.advance(resp.SessionID)
	outOfRange, gaps := f.apply(resp)
	f.examineGaps(ctx, gaps)
	return f.resetOutOfRange(ctx, outOfRange)
}

// syncChanged waits for the disk to have what the next fetch will acknowledge.
func (f *fetcher) syncChanged() {
	for follow := range f.session.changed {
		follow.StartSync()
	}
	for follow := range f.session.changed {
		if err := follow.Sync(); err != nil {
			f.reschedule(follow, err)
		}
	}
}

// takeChanges also lets the coming fetch be abandoned for later changes.
func (f *fetcher) takeChanges(abandon context.CancelFunc) {
	if f.abandoned {
		abandon = nil
	}
	f.mu.Lock()
	changes := f.changes
	f.changes, f.abandon = nil, abandon
	select {
	case <-f.wake: // it was raised for these changes, and must not cut a later rest short
	default:
	}
	f.mu.Unlock()
	for _, a := range changes {
		if old := f.all[a.ID]; old != nil {
			delete(f.all, a.ID)
			delete(f.resting, old)
			delete(f.lagging, old)
			f.session.remove(old)
		}
		if a.Replica != nil {
			f.begin(a.Replica)
		}
	}
}

func (f *fetcher) begin(replica Replica) {
	follow := &following{Replica: replica}
	f.all[replica.ID()] = follow
	inSync, err := replica.Begin()
	if !inSync { // which stands in for the leader's word until the first answer
		f.lagging[follow] = struct{}{}
	}
	f.reschedule(follow, err)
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

// apply acts on a response. It returns the partitions whose offset the leader does not have, and the gaps that are in doubt.
func (f *fetcher) apply(resp *kmsg.FetchResponse) (outOfRange []*following, gaps []gap) {
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			answer := &topic.Partitions[i]
			follow := f.session.member(wire.FetchKey{Topic: topic.Topic, TopicID: topic.TopicID, Index: answer.Partition})
			if follow == nil {
				continue
			}
			if g, inDoubt := gapIn(answer, follow); inDoubt {
				gaps = append(gaps, g)
				continue
			}
			received := len(answer.RecordBatches)
			answer.RecordBatches = withoutDoubtfulEnd(answer.RecordBatches, answer.HighWatermark)
			progress, err := follow.Apply(answer)
			if progress.Copied {
				f.noteCopied(follow, received, progress.Lagging)
			}
			if errors.Is(err, kerr.OffsetOutOfRange) {
				outOfRange = append(outOfRange, follow)
			} else if progress.Moved || err != nil {
				f.reschedule(follow, err)
			}
		}
	}
	return outOfRange, gaps
}

// noteCopied charges the throttle, and notes whether committed records are still missing.
func (f *fetcher) noteCopied(follow *following, bytes int, lagging bool) {
	follow.backoff = 0
	if f.opts.Throttle.Limited() && bytes > 0 && follow.Throttled() {
		_, lagged := f.lagging[follow]
		f.opts.Throttle.Count(bytes, lagged)
	}
	if lagging {
		f.lagging[follow] = struct{}{}
	} else {
		delete(f.lagging, follow)
	}
}

// holdLagging rests the throttled partitions that lag while the throttle is in
// debt. A long rest is taken in parts, so that a new rate applies soon.
func (f *fetcher) holdLagging() {
	debt := f.opts.Throttle.Delay()
	if debt == 0 {
		return
	}
	until := time.Now().Add(min(debt, max(firstBackoff, f.opts.MaxBackoff)))
	for follow := range f.lagging {
		if follow.Throttled() {
			f.restUntil(follow, until)
		}
	}
}

// transient are the errors of a leader and a follower that hear the controller at different times.
var transient = []error{
	ErrRoleEnded, kerr.NotLeaderForPartition, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch,
	kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.InconsistentTopicID,
}

// IsTransient reports whether an error passes once both ends have heard from the controller.
func IsTransient(err error) bool {
	return slices.ContainsFunc(transient, func(known error) bool { return errors.Is(err, known) })
}

// reschedule has the next fetch carry a partition's new position or, after an error, rests the partition.
func (f *fetcher) reschedule(follow *following, err error) {
	if err == nil {
		f.session.update(follow)
		return
	}
	if !IsTransient(err) {
		f.opts.Log.Warn("cannot copy a partition; retrying", "partition", follow.ID(), "leader", f.leader.ID, "error", err)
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
	return max(firstBackoff, min(2*last, f.opts.MaxBackoff))
}

// rest waits for d, or until there are new changes.
func (f *fetcher) rest(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-f.wake:
	case <-ctx.Done():
	}
}
