// Package delivery hands the records of the partitions that this broker leads to
// the members of share groups, and takes their acknowledgements.
//
// Package window decides. This one reads the log, keeps sessions and long polls,
// and has the share coordinator store each change before a member is told that it
// was made. Locks on records are not stored, so they end with the leader's epoch.
//
// A Service is safe for concurrent use, and a Conn is for one goroutine.
package delivery

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

const (
	// A share-partition that has no locks is evicted once it has been unused for idleTime, or for a sweep if memory is short.
	sweepInterval, idleTime = 5 * time.Second, time.Minute
)

// Options configure a Service.
type Options struct {
	Scheduler *sched.Scheduler
	Metadata  *metadata.Cache
	Replicas  *replica.Manager
	States    *share.Client
	Logger    *slog.Logger
	// Settings returns a group's settings as they are now.
	Settings func(group string) config.Delivery
	// LatestSettings asks the store, for a change that this broker may not have heard of.
	LatestSettings func(ctx context.Context, group string) (config.Group, error)

	MaxSessions, MaxFetchBytes int
	MaxBytes                   int64
	// WriteTimeout bounds the wait for the share coordinator.
	WriteTimeout time.Duration
}

// Service holds a broker's share sessions and share-partitions.
type Service struct {
	opts      Options
	peerLog   *ratelog.Logger
	began     time.Time
	memory    budget
	sessions  sessions
	loading   sync.WaitGroup
	stopSweep func()

	mu     sync.RWMutex // never held with a share-partition's; guards the fields below
	groups map[string]map[kafka.PartitionID]*partition
	closed bool
}

// budget counts against millrace.max.share.delivery.bytes.
type budget struct {
	limit int64
	used  atomic.Int64
}

func (b *budget) fits(bytes int) bool { return b.used.Load()+int64(bytes) <= b.limit }
func (b *budget) add(bytes int)       { b.used.Add(int64(bytes)) }

// Start returns a service that has no sessions yet.
func Start(opts Options) *Service {
	s := &Service{opts: opts, peerLog: ratelog.New(opts.Logger), began: time.Now(), groups: map[string]map[kafka.PartitionID]*partition{}}
	s.memory.limit = opts.MaxBytes
	s.sessions = sessions{limit: opts.MaxSessions, memory: &s.memory, open: map[sessionKey]*session{}}
	s.stopSweep = opts.Scheduler.Schedule(sched.Task{
		Name: "share-partition-sweep", Delay: sweepInterval, Period: sweepInterval, Run: func(context.Context) { s.sweep() },
	})
	return s
}

// Close drops every share-partition.
func (s *Service) Close() {
	s.stopSweep()
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	for _, p := range s.all() {
		p.drop(kerr.NotLeaderForPartition)
	}
	s.loading.Wait()
}

// Counts is what a service holds.
type Counts struct {
	Sessions, Partitions int
	// InFlight counts records as share.partition.max.record.locks does.
	InFlight int
	Bytes    int64
}

// Counts returns what the service holds now.
func (s *Service) Counts() Counts {
	counts := Counts{Sessions: s.sessions.count(), Bytes: s.memory.used.Load()}
	for _, p := range s.all() {
		counts.Partitions++
		counts.InFlight += p.inFlight()
	}
	return counts
}

func (s *Service) now() time.Duration { return time.Since(s.began) }

func (s *Service) all() (all []*partition) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, partitions := range s.groups {
		all = slices.AppendSeq(all, maps.Values(partitions))
	}
	return all
}

func (s *Service) sweep() {
	patience := idleTime
	if !s.memory.fits(int(s.memory.limit / 8)) {
		patience = sweepInterval
	}
	for _, p := range s.all() {
		if !p.led() {
			p.drop(kerr.NotLeaderForPartition)
		} else {
			p.evictIfUnusedSince(s.now() - patience)
		}
	}
}

// release frees the records of a session that has ended, also in partitions that it had forgotten.
func (s *Service) release(ended *session) {
	s.mu.RLock()
	partitions := slices.Collect(maps.Values(s.groups[ended.group]))
	s.mu.RUnlock()
	for _, p := range partitions {
		p.releaseAll(ended.holder)
	}
}

// find returns a share-partition of the current leader epoch, or nil.
func (s *Service) find(key share.Key) *partition {
	s.mu.RLock()
	p := s.groups[key.Group][key.Partition]
	s.mu.RUnlock()
	if p != nil && !p.led() {
		p.drop(kerr.NotLeaderForPartition)
		return nil
	}
	return p
}

// leadership returns the replica and its epoch, if this broker leads it.
func (s *Service) leadership(topic *metadata.Topic, index int32) (*replica.Partition, int32, error) {
	state := topic.Partition(index)
	if state == nil {
		return nil, 0, kerr.UnknownTopicOrPartition
	}
	hosted, err := s.opts.Replicas.Partition(kafka.Partition{Topic: topic.Name, Index: index})
	if err == nil {
		_, err = hosted.Log(state.LeaderEpoch)
	}
	return hosted, state.LeaderEpoch, clientError(err)
}

// open returns a share-partition, which may be loading, or nil if there is no memory for it.
func (s *Service) open(key share.Key, topic *metadata.Topic) (*partition, error) {
	if p := s.find(key); p != nil {
		return p, nil
	}
	hosted, epoch, err := s.leadership(topic, key.Partition.Index)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch p := s.groups[key.Group][key.Partition]; {
	case s.closed:
		return nil, kerr.NotLeaderForPartition
	case p != nil:
		return p, nil
	case !s.memory.fits(partitionBytes + len(key.Group)):
		s.peerLog.Warn("a share group gets no records of a partition: millrace.max.share.delivery.bytes is used up", "partition", hosted.ID())
		return nil, nil
	}
	p := newPartition(s, key, hosted, epoch)
	if s.groups[key.Group] == nil {
		s.groups[key.Group] = map[kafka.PartitionID]*partition{}
	}
	s.groups[key.Group][key.Partition] = p
	s.loading.Go(p.load)
	return p, nil
}

func (s *Service) forgotten(p *partition) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.groups[p.key.Group][p.key.Partition] != p
}

func (s *Service) forget(p *partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	partitions := s.groups[p.key.Group]
	if partitions[p.key.Partition] == p {
		delete(partitions, p.key.Partition)
	}
	if len(partitions) == 0 {
		delete(s.groups, p.key.Group)
	}
}
