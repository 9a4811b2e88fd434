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

// fetchLocked has a fetcher copy p from leader. It takes effect with settleFetchersLocked.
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

func (m *Manager) stopFetchingLocked(p *Partition) {
	if f := p.fetcher; f != nil {
		p.fetcher = nil
		f.assigned--
		f.staged = append(f.staged, order{partition: p})
	}
}

// settleFetchersLocked hands each fetcher its changes at once, and ends those left with nothing to do.
func (m *Manager) settleFetchersLocked() {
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
