package replica

import (
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/quota"
	"github.com/millrace-broker/millrace/server/internal/topicconfig"
)

// Throttles returns the limits on copying logs. There are none until they are set.
func (m *Manager) Throttles() *quota.Replication { return &m.throttles }

// ThrottledAsLeader reports whether the topic puts this replica under the leader's throttle.
func (p *Partition) ThrottledAsLeader() bool {
	return p.currentSettings().LeaderThrottled.Has(p.id.Index, p.m.opts.BrokerID)
}

func (p *Partition) throttledAsFollower() bool {
	return p.currentSettings().FollowerThrottled.Has(p.id.Index, p.m.opts.BrokerID)
}

func (p *Partition) currentSettings() *topicconfig.Settings {
	p.roleMu.RLock()
	defer p.roleMu.RUnlock()
	return p.settings
}

// presumeLag stands in for the leader's word until the first answer.
func (f *fetcher) presumeLag(follow *following) {
	id := follow.partition.id
	if state := f.m.opts.Metadata.Partition(id.Topic, id.Index); state == nil || !slices.Contains(state.ISR, f.m.opts.BrokerID) {
		f.lagging[follow] = struct{}{}
	}
}

// noteCopied charges the follower's throttle, and notes whether committed records are still missing.
func (f *fetcher) noteCopied(follow *following, bytes int, highWatermark int64) {
	if throttle := &f.m.throttles.Follower; throttle.Limited() && bytes > 0 && follow.partition.throttledAsFollower() {
		_, lagged := f.lagging[follow]
		throttle.Count(bytes, lagged)
	}
	if log, _, _ := follow.partition.standing(); log.Bounds().End < highWatermark {
		f.lagging[follow] = struct{}{}
	} else {
		delete(f.lagging, follow)
	}
}

// holdLagging rests the throttled partitions that lag while the throttle is in
// debt. A long rest is taken in parts, so that a new rate applies soon.
func (f *fetcher) holdLagging(cfg *config.Broker) {
	debt := f.m.throttles.Follower.Delay()
	if debt == 0 {
		return
	}
	until := time.Now().Add(min(debt, max(firstBackoff, config.ReplicaFetchBackoff.Of(cfg))))
	for follow := range f.lagging {
		if follow.partition.throttledAsFollower() {
			f.restUntil(follow, until)
		}
	}
}
