package replica

import "github.com/twmb/franz-go/pkg/kmsg"

// UpdateMetadata carries out the request of that name.
func (m *Manager) UpdateMetadata(req *kmsg.UpdateMetadataRequest) error {
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if err := m.admitControllerLocked(req.ControllerEpoch); err != nil {
		return err
	}
	if removed := m.opts.Metadata.Update(req); len(removed) > 0 {
		for _, r := range removed {
			if m.opts.Metadata.Topic(r.Topic) == nil {
				m.opts.Topics.Forget(r.Topic)
			}
		}
		m.opts.Observer.Deleted(removed)
	}
	m.replaceDamagedLocked()
	return nil
}
