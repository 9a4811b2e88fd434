package replica

import (
	"errors"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
)

// Stop is what a StopReplica request says of one partition, and the answer to it.
type Stop struct {
	Partition kafka.Partition
	// LeaderEpoch is negative if the stop holds whatever the epoch, as when a topic is deleted.
	LeaderEpoch int32
	Delete      bool
	Err         error
}

// StopReplicas carries out a StopReplica request, and sets each stop's Err.
func (m *Manager) StopReplicas(stops []Stop) error {
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if err := m.stopped.Err(); err != nil {
		return err
	}
	for i := range stops {
		stops[i].Err = m.stopLocked(&stops[i])
	}
	m.fetchers.flush()
	m.syncDeletions(stops)
	return nil
}

// syncDeletions comes before the answer, after which the controller never asks again.
// A log that came back would keep a later topic of the same name offline.
func (m *Manager) syncDeletions(stops []Stop) {
	var deleted []*Stop
	var partitions []kafka.Partition
	for i := range stops {
		if stop := &stops[i]; stop.Delete && stop.Err == nil {
			deleted, partitions = append(deleted, stop), append(partitions, stop.Partition)
		}
	}
	err := m.opts.Engine.SyncDeletions(partitions)
	for _, stop := range deleted {
		stop.Err = err
	}
}

func (m *Manager) stopLocked(stop *Stop) error {
	if p := m.partitions.get(stop.Partition); p != nil {
		if _, epoch, _ := p.standing(); stop.LeaderEpoch >= 0 && stop.LeaderEpoch < epoch {
			return kerr.FencedLeaderEpoch
		}
		m.retireLocked(p)
	}
	if !stop.Delete {
		return nil
	}
	// A log that no request has mentioned since start-up is deleted too: its topic went while we were down.
	id := stop.Partition
	err := m.opts.Engine.UnlessStalled(id, func() error { return m.opts.Engine.Delete(id) })
	if err != nil && !errors.Is(err, engine.ErrNoLog) {
		return err
	}
	m.fitness.clear(stop.Partition)
	m.partitions.remove(stop.Partition)
	return nil
}

// retireLocked ends a partition's role, if it has one, and keeps its log.
func (m *Manager) retireLocked(p *Partition) {
	if _, _, idle := p.standing(); idle == nil {
		p.standDown(kerr.NotLeaderForPartition)
		m.releaseLocked(p)
	}
}
