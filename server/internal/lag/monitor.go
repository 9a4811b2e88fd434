// Package lag measures how far the groups that this broker coordinates are behind.
//
// The ends of their partitions are known only to the leaders, so those are asked: each
// by itself, in the background, and only when somebody reads. A reader waits briefly,
// and gets the previous measurements of any leader that takes longer.
package lag

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/server/internal/group"
	"github.com/millrace-broker/millrace/server/internal/group/membership"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/ratelog"
)

const (
	// maxPositions bounds the groups and committed offsets, together, that are measured.
	maxPositions = 100_000
	// patience is how long a reader waits for the leaders.
	patience = 75 * time.Millisecond
	// A leader is left alone for minRest, or for restFactor times as long as it took to answer.
	minRest, restFactor = time.Second, 4
	// maxAge is how long a measurement stands in for one that is under way.
	maxAge = 5 * time.Minute
)

// Unknown stands for a figure that could not be measured.
const Unknown = -1

// Partition is a group's lag in one partition.
type Partition struct {
	ID        engine.Partition
	Committed int64
	// End is the high watermark, and Records how far Committed is below it. They are Unknown if the leader has not answered.
	End, Records int64
	// Age is how long the oldest unread batch had waited, by its timestamp. It is also Unknown if
	// the batch has none, or the leader is Apache Kafka.
	Age time.Duration
}

// Group is a group's lag.
type Group struct {
	ID         string
	State      membership.State
	Members    int
	Partitions []Partition // in order
	// Records is the sum of the partitions', and Age the greatest. Each is Unknown if that of any partition is.
	Records int64
	Age     time.Duration
}

// Options are a Monitor's collaborators.
type Options struct {
	// Positions is that of [group.Coordinator].
	Positions func(limit int) ([]group.Position, int)
	Metadata  *metadata.Cache
	Connect   func(broker int32) peer.Link
	Logger    *slog.Logger
}

// Monitor is safe for concurrent use.
type Monitor struct {
	opts    Options
	log     *ratelog.Logger
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex // guards leaders and what they point to, and orders Close and the start of a measurement
	leaders map[int32]*leader
}

type leader struct {
	link     peer.Link
	busy     bool
	measured map[reader]Partition // replaced, never changed
	at, next time.Time
}

// New returns a monitor, which does nothing until it is read.
func New(opts Options) *Monitor {
	m := &Monitor{opts: opts, log: ratelog.New(opts.Logger), leaders: map[int32]*leader{}}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	return m
}

// Close ends the measurements under way. Later reads find everything Unknown.
func (m *Monitor) Close() {
	m.mu.Lock()
	m.cancel()
	for id, l := range m.leaders {
		l.link.Close()
		delete(m.leaders, id)
	}
	m.mu.Unlock()
	m.running.Wait()
}

// Read returns the groups in order of id, those with members first, and the number of those left out for maxPositions.
func (m *Monitor) Read() (groups []Group, left int) {
	positions, left := m.opts.Positions(maxPositions)
	questions := map[int32][]question{}
	for _, position := range positions {
		g := Group{ID: position.ID, State: position.State, Members: position.Members}
		for _, offset := range position.Offsets {
			id, committed := offset.Partition, offset.Offset.Offset
			state := m.opts.Metadata.Partition(id.Topic, id.Index)
			if state == nil || committed < 0 {
				continue
			}
			g.Partitions = append(g.Partitions, Partition{ID: id, Committed: committed, End: Unknown, Records: Unknown, Age: Unknown})
			if m.opts.Metadata.Broker(state.Leader) != nil {
				questions[state.Leader] = append(questions[state.Leader], question{reader{g.ID, id}, committed})
			}
		}
		groups = append(groups, g)
	}
	await(m.ask(questions))
	measured := m.measurements()
	for i := range groups {
		m.fill(&groups[i], measured)
	}
	return groups, left
}

// ask starts a measurement at each leader that is due for one, and returns channels that are closed as they end.
func (m *Monitor) ask(questions map[int32][]question) (started []chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return nil
	}
	for id, l := range m.leaders {
		if questions[id] == nil && !l.busy {
			l.link.Close()
			delete(m.leaders, id)
		}
	}
	now := time.Now()
	for id, its := range questions {
		l := m.leaders[id]
		if l == nil {
			l = &leader{link: m.opts.Connect(id)}
			m.leaders[id] = l
		}
		if l.busy || now.Before(l.next) {
			continue
		}
		l.busy = true
		done := make(chan struct{})
		started = append(started, done)
		m.running.Go(func() {
			defer close(done)
			m.update(id, l, its)
		})
	}
	return started
}

func (m *Monitor) update(id int32, l *leader, questions []question) {
	began := time.Now()
	measured, err := measure(m.ctx, l.link, questions)
	now, rest := time.Now(), minRest
	if err == nil {
		rest = max(rest, restFactor*now.Sub(began))
	} else if m.ctx.Err() == nil {
		m.log.Warn("cannot measure consumer lag", "leader", id, "error", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	l.busy, l.measured, l.at, l.next = false, measured, now, now.Add(rest)
}

func await(started []chan struct{}) {
	timeout := time.After(patience)
	for _, done := range started {
		select {
		case <-done:
		case <-timeout:
			return
		}
	}
}

func (m *Monitor) measurements() map[int32]map[reader]Partition {
	m.mu.Lock()
	defer m.mu.Unlock()
	byLeader := make(map[int32]map[reader]Partition, len(m.leaders))
	for id, l := range m.leaders {
		if time.Since(l.at) < maxAge {
			byLeader[id] = l.measured
		}
	}
	return byLeader
}

// fill takes each partition's figures from one measurement, as a newer commit set against an older end would hide lag.
func (m *Monitor) fill(g *Group, byLeader map[int32]map[reader]Partition) {
	for i := range g.Partitions {
		p := &g.Partitions[i]
		if state := m.opts.Metadata.Partition(p.ID.Topic, p.ID.Index); state != nil {
			if measured, ok := byLeader[state.Leader][reader{g.ID, p.ID}]; ok {
				*p = measured
			}
		}
		g.Records = combine(g.Records, p.Records, g.Records+p.Records)
		g.Age = combine(g.Age, p.Age, max(g.Age, p.Age))
	}
}

func combine[T int64 | time.Duration](a, b, both T) T {
	if a == Unknown || b == Unknown {
		return Unknown
	}
	return both
}
