package replica

import (
	"context"
	"fmt"
	"hash/maphash"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/peer"
)

var fetcherSeed = maphash.MakeSeed()

// fetcherKey names one of the num.replica.fetchers fetchers that copy from a leader.
type fetcherKey struct {
	leader peer.Address
	number int
}

// fetchLocked has a fetcher copy p from leader. It takes effect with updateFetchersLocked.
func (m *Manager) fetchLocked(p *Partition, leader peer.Address, term uint64) {
	count := uint64(config.NumReplicaFetchers.Of(m.opts.Config()))
	key := fetcherKey{leader, int((maphash.String(fetcherSeed, p.id.Topic) + uint64(p.id.Index)) % count)}
	f := m.fetchers[key]
	if f == nil {
		ctx, stop := context.WithCancel(m.stopped)
		clientID := fmt.Sprintf("broker-%d-fetcher-%d", m.opts.BrokerID, key.number)
		f = newFetcher(m, leader, m.opts.ConnectLeader(leader, clientID), stop)
		m.fetchers[key] = f
		m.running.Go(func() { f.run(ctx) })
	}
	if p.fetcher != f {
		m.stopFetchingLocked(p)
		p.fetcher = f
		f.assigned++
	}
	f.staged = append(f.staged, order{p, term, true})
}

// Refetch spreads the followed partitions anew, after num.replica.fetchers has changed.
func (m *Manager) Refetch() {
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if m.stopped.Err() != nil {
		return
	}
	for _, p := range m.hosted() {
		if p.fetcher == nil {
			continue
		}
		if term, serving := p.nextTerm(); serving {
			m.fetchLocked(p, p.fetcher.leader, term)
		}
	}
	m.updateFetchersLocked()
}

// nextTerm shuts out the fetcher that has written so far, and leaves the role as it is.
func (p *Partition) nextTerm() (term uint64, serving bool) {
	p.roleMu.Lock()
	defer p.roleMu.Unlock()
	p.term++
	return p.term, p.idle == nil
}

func (m *Manager) stopFetchingLocked(p *Partition) {
	if f := p.fetcher; f != nil {
		p.fetcher = nil
		f.assigned--
		f.staged = append(f.staged, order{partition: p})
	}
}

// updateFetchersLocked hands each fetcher its changes at once, and ends those left with nothing to do.
func (m *Manager) updateFetchersLocked() {
	for key, f := range m.fetchers {
		if f.assigned == 0 {
			f.stop()
			delete(m.fetchers, key)
		} else if len(f.staged) > 0 {
			f.deliver(f.staged)
			f.staged = nil
		}
	}
}
