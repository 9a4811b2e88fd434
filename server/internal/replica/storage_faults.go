package replica

import "github.com/twmb/franz-go/pkg/kerr"

// DirFailed takes the partitions of one log directory offline, and has the
// controller move their leadership.
func (m *Manager) DirFailed(dir string) {
	m.fitness.anyDirOffline.Store(true)
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if m.stopped.Err() != nil {
		return
	}
	for _, p := range m.partitions.all() {
		if log, _, _ := p.standing(); log != nil && log.Dir() == dir {
			p.standDown(kerr.KafkaStorageError)
			m.releaseLocked(p)
		}
	}
	m.fetchers.flush()
	m.opts.ReportStorage()
}
