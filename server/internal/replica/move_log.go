package replica

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
)

// MoveLog starts moving a partition to another log directory, in place of any move under way.
func (m *Manager) MoveLog(id kafka.Partition, dir string) error {
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	dirs := m.opts.Engine.Dirs()
	i := slices.IndexFunc(dirs, func(d engine.DirInfo) bool { return d.Path == filepath.Clean(dir) })
	switch {
	case m.stopped.Err() != nil:
		return kerr.ReplicaNotAvailable
	case i < 0:
		return kerr.LogDirNotFound
	case dirs[i].Offline, dirs[i].Stalled > 0:
		return kerr.KafkaStorageError
	}
	dir = dirs[i].Path
	p := m.partitions.get(id)
	if p == nil {
		// Reassignment tools ask first and reassign second.
		m.opts.Engine.PreferDir(id, dir)
		return kerr.ReplicaNotAvailable
	}
	m.mover.pause(p) // first, or it could swap the logs while they are being looked at
	log, _, idle := p.standing()
	if errors.Is(idle, kerr.NotLeaderForPartition) {
		return kerr.ReplicaNotAvailable
	} else if idle != nil {
		return idle
	}
	defer m.mover.resume(p)
	if log.Dir() == dir {
		log.Replica().ReleaseHold(mover)
		return m.opts.Engine.UnlessStalled(id, func() error { return m.opts.Engine.DeleteFuture(id) })
	}
	_, err := m.logUnlessStalled(id, func() (*engine.Log, error) { return m.opts.Engine.CreateFuture(id, dir) })
	return err
}
