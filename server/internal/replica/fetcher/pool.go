// Package fetcher copies partitions from their leaders. It owns the connections, the fetch
// sessions, backing off and the follower's throttle. What an answer does to a log is up to a [Replica].
package fetcher

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/quota"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// ErrRoleEnded is what a Replica answers once its role has been replaced.
var ErrRoleEnded = errors.New("the partition has another role by now")

// Replica is a follower's log during one role. One fetcher calls it, and holds no lock meanwhile.
type Replica interface {
	ID() kafka.Partition
	// Begin readies the log for the first fetch, and reports whether the replica is in the in-sync set.
	Begin() (inSync bool, err error)
	// StartSync begins what Sync waits for, so that the syncs of many replicas overlap.
	StartSync()
	// Sync comes before Position. A fetch offset tells the leader that all below it is safe here.
	Sync() error
	// Position returns where to fetch from, and the topic's id.
	Position() (wire.FetchPosition, kafka.TopicID, error)
	// Apply acts on the leader's answer. After OFFSET_OUT_OF_RANGE, BringInRange follows.
	Apply(answer *kmsg.FetchResponseTopicPartition) (Progress, error)
	// BringInRange is given the bounds of the leader's log.
	BringInRange(start, end int64) error
	// Throttled reports whether the follower's throttle applies.
	Throttled() bool
}

// Progress is what an answer did to a replica.
type Progress struct {
	Moved   bool // its position has changed
	Copied  bool // it took the answer's records, if any, and was not cut or emptied
	Lagging bool // after copying, it still lacks committed records
}

// Options are a Pool's settings and collaborators.
type Options struct {
	settings.Fetcher
	BrokerID    int32
	BrokerEpoch func() int64
	Connect     func(leader peer.Address, clientID string) peer.Link
	Throttle    *quota.Throttle
	Log         *ratelog.Logger
}

// Assignment has a partition copied from a leader or, if Replica is nil, no longer copied.
type Assignment struct {
	ID      kafka.Partition
	Replica Replica
	Leader  peer.Address
}

// Pool decides which fetcher copies which partition, and starts and ends the fetchers.
// One goroutine uses it at a time.
type Pool struct {
	opts        Options
	ctx         context.Context
	running     sync.WaitGroup
	byKey       map[key]*fetcher
	byPartition map[kafka.Partition]*fetcher
}

// key names one of the fetchers that copy from a leader.
type key struct {
	leader peer.Address
	number int
}

var seed = maphash.MakeSeed()

// NewPool returns a pool whose fetchers run until ctx ends.
func NewPool(ctx context.Context, opts Options) *Pool {
	return &Pool{opts: opts, ctx: ctx, byKey: map[key]*fetcher{}, byPartition: map[kafka.Partition]*fetcher{}}
}

// Assign hands each fetcher its changes at once, and ends those left with nothing to do.
// It spreads the partitions of a leader over perLeader fetchers.
func (p *Pool) Assign(assignments []Assignment, perLeader int) {
	changes := map[*fetcher][]Assignment{}
	for _, a := range assignments {
		if old := p.byPartition[a.ID]; old != nil {
			delete(p.byPartition, a.ID)
			old.assigned--
			changes[old] = append(changes[old], Assignment{ID: a.ID})
		}
		if a.Replica != nil {
			number := (maphash.String(seed, a.ID.Topic) + uint64(a.ID.Index)) % uint64(perLeader)
			f := p.fetcher(key{a.Leader, int(number)})
			p.byPartition[a.ID] = f
			f.assigned++
			changes[f] = append(changes[f], a)
		}
	}
	for k, f := range p.byKey {
		if f.assigned == 0 {
			f.stop()
			delete(p.byKey, k)
		} else if len(changes[f]) > 0 {
			f.deliver(changes[f])
		}
	}
}

// Leaders returns the partitions that are being copied, and from where.
func (p *Pool) Leaders() map[kafka.Partition]peer.Address {
	leaders := make(map[kafka.Partition]peer.Address, len(p.byPartition))
	for id, f := range p.byPartition {
		leaders[id] = f.leader
	}
	return leaders
}

// Wait returns once the pool's context has ended the fetchers.
func (p *Pool) Wait() { p.running.Wait() }

func (p *Pool) fetcher(k key) *fetcher {
	if f := p.byKey[k]; f != nil {
		return f
	}
	ctx, stop := context.WithCancel(p.ctx)
	f := &fetcher{
		opts: &p.opts, leader: k.leader, stop: stop, wake: sched.NewSignal(),
		link: p.opts.Connect(k.leader, fmt.Sprintf("broker-%d-fetcher-%d", p.opts.BrokerID, k.number)),
		all:  map[kafka.Partition]*following{}, resting: map[*following]struct{}{}, lagging: map[*following]struct{}{},
		session: newSession(p.opts.Version),
	}
	p.byKey[k] = f
	p.running.Go(func() { f.run(ctx) })
	return f
}
