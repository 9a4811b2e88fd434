package replica

import (
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/replica/fetcher"
)

// fetchers gathers the changes of one request of the controller, which take effect
// together with flush. The manager's controlMu guards it.
type fetchers struct {
	pool      *fetcher.Pool
	perLeader int
	staged    []fetcher.Assignment
}

func newFetchers(m *Manager) *fetchers {
	return &fetchers{perLeader: m.opts.Fetchers, pool: fetcher.NewPool(m.stopped, fetcher.Options{
		Fetcher: m.opts.Fetcher, BrokerID: m.opts.BrokerID, BrokerEpoch: m.opts.BrokerEpoch,
		Connect: m.opts.ConnectLeader, Throttle: &m.throttles.Follower, Log: m.peerLog,
	})}
}

func (f *fetchers) assign(p *Partition, leader peer.Address, term uint64) {
	watched := &watchedFollower{follower: &follower{p: p, term: term}, leader: leader.ID}
	p.troubles.follower.Store(watched)
	f.staged = append(f.staged, fetcher.Assignment{ID: p.id, Replica: watched, Leader: leader})
}

func (f *fetchers) unassign(p *Partition) {
	p.troubles.follower.Store(nil)
	f.staged = append(f.staged, fetcher.Assignment{ID: p.id})
}

func (f *fetchers) flush() {
	f.pool.Assign(f.staged, f.perLeader)
	f.staged = nil
}

// SetFetchers spreads the followed partitions anew, if num.replica.fetchers has changed.
func (m *Manager) SetFetchers(perLeader int) {
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if m.stopped.Err() != nil || perLeader == m.fetchers.perLeader {
		return
	}
	m.fetchers.perLeader = perLeader
	m.followAnewLocked(m.fetchers.pool.Leaders())
}

// restartFetchersLocked puts new fetchers in place of all, as any may be waiting for a stalled disk.
func (m *Manager) restartFetchersLocked() {
	leaders := m.fetchers.pool.Leaders()
	for id := range leaders {
		m.fetchers.staged = append(m.fetchers.staged, fetcher.Assignment{ID: id})
	}
	m.fetchers.flush()
	m.followAnewLocked(leaders)
}

func (m *Manager) followAnewLocked(leaders map[kafka.Partition]peer.Address) {
	for id, leader := range leaders {
		if p := m.partitions.get(id); p != nil {
			if term, serving := p.nextTerm(); serving {
				m.fetchers.assign(p, leader, term)
			}
		}
	}
	m.fetchers.flush()
}
