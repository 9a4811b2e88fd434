package replica

import (
	"fmt"
	"hash/maphash"
	"maps"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/peer"
)

var fetcherSeed = maphash.MakeSeed()

// fetcherKey names one of the num.replica.fetchers fetchers that copy from a leader.
type fetcherKey struct {
	leader peer.Address
	number int
}

// fetcherPool decides which fetcher copies which partition, and starts and ends the fetchers.
// The manager's controlMu guards it. Changes take effect with flush.
type fetcherPool struct {
	opts *Options
	// start returns a fetcher that is running.
	start       func(leader peer.Address, link peer.Link) *fetcher
	byKey       map[fetcherKey]*pooledFetcher
	byPartition map[*Partition]*pooledFetcher
}

type pooledFetcher struct {
	*fetcher
	assigned int // partitions
	staged   []order
}

func newFetcherPool(opts *Options, start func(peer.Address, peer.Link) *fetcher) *fetcherPool {
	return &fetcherPool{
		opts: opts, start: start, byKey: map[fetcherKey]*pooledFetcher{}, byPartition: map[*Partition]*pooledFetcher{},
	}
}

// assign has a fetcher copy p from leader.
func (fp *fetcherPool) assign(p *Partition, leader peer.Address, term uint64) {
	count := uint64(config.NumReplicaFetchers.Of(fp.opts.Config()))
	key := fetcherKey{leader, int((maphash.String(fetcherSeed, p.id.Topic) + uint64(p.id.Index)) % count)}
	f := fp.byKey[key]
	if f == nil {
		clientID := fmt.Sprintf("broker-%d-fetcher-%d", fp.opts.BrokerID, key.number)
		f = &pooledFetcher{fetcher: fp.start(leader, fp.opts.ConnectLeader(leader, clientID))}
		fp.byKey[key] = f
	}
	if fp.byPartition[p] != f {
		fp.unassign(p)
		fp.byPartition[p] = f
		f.assigned++
	}
	f.staged = append(f.staged, order{p, term, true})
}

func (fp *fetcherPool) unassign(p *Partition) {
	if f := fp.byPartition[p]; f != nil {
		delete(fp.byPartition, p)
		f.assigned--
		f.staged = append(f.staged, order{partition: p})
	}
}

// reassign picks the fetcher of each partition anew.
func (fp *fetcherPool) reassign() {
	for p, f := range maps.Clone(fp.byPartition) {
		if term, serving := p.nextTerm(); serving {
			fp.assign(p, f.leader, term)
		}
	}
}

// flush hands each fetcher its changes at once, and ends those left with nothing to do.
func (fp *fetcherPool) flush() {
	for key, f := range fp.byKey {
		if f.assigned == 0 {
			f.stop()
			delete(fp.byKey, key)
		} else if len(f.staged) > 0 {
			f.deliver(f.staged)
			f.staged = nil
		}
	}
}
