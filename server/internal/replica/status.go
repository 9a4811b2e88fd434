package replica

import (
	"errors"
	"sync/atomic"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

// Counters are what a Manager counts.
type Counters struct {
	Traffic                stats.Traffic
	ISRShrinks, ISRExpands atomic.Uint64
}

// Status is how one of this broker's replicas stands.
type Status struct {
	ID kafka.Partition
	// Log is nil while the replica neither leads nor follows.
	Log *engine.Log
	// Offline is set if that is because its log cannot be used.
	Offline bool
	Leads   bool
	Healing Healing

	// The rest is known only to a leader.
	UnderReplicated, UnderMinISR, AtMinISR bool
	// FollowerLag is how many records the furthest follower that has fetched from this leader is behind.
	FollowerLag int64
}

// Statuses describes every hosted replica, in no order.
func (m *Manager) Statuses() []Status {
	hosted := m.partitions.all()
	statuses := make([]Status, len(hosted))
	for i, p := range hosted {
		statuses[i] = p.status()
	}
	return statuses
}

// status gives the last that it read if the role is changing, since a change may be waiting for a stalled disk.
func (p *Partition) status() Status {
	if p.roleMu.suspended.Load() {
		return Status{ID: p.id, Offline: true, Healing: p.Healing()}
	}
	if p.roleMu.TryRLock() {
		s := p.statusLocked()
		p.roleMu.RUnlock()
		p.troubles.status.Store(&s)
	}
	if last := p.troubles.status.Load(); last != nil {
		return *last
	}
	return Status{ID: p.id}
}

func (p *Partition) statusLocked() Status {
	if p.idle != nil {
		return Status{ID: p.id, Offline: errors.Is(p.idle, kerr.KafkaStorageError), Healing: p.Healing()}
	}
	s := Status{ID: p.id, Log: p.log, Leads: p.leader != nil, Healing: p.Healing()}
	if !s.Leads {
		return s
	}
	end := p.log.Bounds().End
	p.mu.Lock()
	defer p.mu.Unlock()
	spare := p.leader.Spare(p.settings.MinISR)
	s.UnderReplicated, s.UnderMinISR, s.AtMinISR = p.leader.InSyncCount() < p.leader.ReplicationFactor(), spare < 0, spare == 0
	for _, f := range p.leader.Followers() {
		if f.End >= 0 {
			s.FollowerLag = max(s.FollowerLag, end-f.End)
		}
	}
	return s
}

// Count adds to a flow of the partition's topic.
func (p *Partition) Count(flow stats.Flow, n int) { p.traffic.Add(flow, n) }

func (p *Partition) countAppended(appends []engine.Append) {
	bytes, records := 0, 0
	for i := range appends {
		if a := &appends[i]; a.Err == nil && !a.Result.Duplicate {
			bytes += len(a.Records)
			records += int(a.Result.LastOffset - a.Result.FirstOffset + 1)
		}
	}
	p.Count(stats.BytesIn, bytes)
	p.Count(stats.RecordsIn, records)
}

func (c *Counters) countISRChange(before, after int) {
	if after < before {
		c.ISRShrinks.Add(1)
	} else if after > before {
		c.ISRExpands.Add(1)
	}
}
