package replica

import (
	"github.com/millrace-broker/millrace/server/internal/quota"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// Throttles returns the limits on copying logs. There are none until they are set.
func (m *Manager) Throttles() *quota.Replication { return &m.throttles }

// ThrottledAsLeader reports whether the topic puts this replica under the leader's throttle.
func (p *Partition) ThrottledAsLeader() bool {
	return p.currentSettings().LeaderThrottled.Has(p.id.Index, p.m.opts.BrokerID)
}

func (f *follower) Throttled() bool { return f.p.throttledAsFollower() }

func (p *Partition) throttledAsFollower() bool {
	return p.currentSettings().FollowerThrottled.Has(p.id.Index, p.m.opts.BrokerID)
}

func (p *Partition) currentSettings() *settings.Topic {
	if p.roleMu.RLock() != nil {
		return p.m.opts.Topics(p.id.Topic)
	}
	defer p.roleMu.RUnlock()
	return p.settings
}
