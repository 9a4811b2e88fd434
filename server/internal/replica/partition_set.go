package replica

import (
	"maps"
	"slices"
	"sync"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/stats"
)

// partitionSet holds the hosted partitions, and keeps their topics' traffic counted. It is safe for concurrent use.
type partitionSet struct {
	traffic *stats.Traffic

	mu   sync.RWMutex // guards byID
	byID map[kafka.Partition]*Partition
}

// get returns nil for a partition that is not hosted.
func (s *partitionSet) get(id kafka.Partition) *Partition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byID[id]
}

func (s *partitionSet) all() []*Partition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.byID))
}

// getOrAdd returns the partition, which has no role if it is new.
func (s *partitionSet) getOrAdd(id kafka.Partition, m *Manager) *Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.byID[id]
	if p == nil {
		p = &Partition{id: id, m: m, traffic: s.traffic.Hold(id.Topic), leaderEpoch: noEpoch, idle: kerr.NotLeaderForPartition}
		p.lastEpoch.Store(noEpoch)
		s.byID[id] = p
	}
	return p
}

func (s *partitionSet) remove(id kafka.Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID[id] != nil {
		s.traffic.Release(id.Topic)
	}
	delete(s.byID, id)
}
