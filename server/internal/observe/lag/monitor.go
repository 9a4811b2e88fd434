// Package lag measures how far the groups that this broker coordinates are behind.
//
// The ends of their partitions are known only to the leaders, so those are asked: each
// by itself, in the background, and only when somebody reads. A reader waits briefly,
// and gets the previous measurements of any leader that takes longer.
package lag

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/peer"
)

const (
	// MaxPositions bounds the groups and their partitions, together, that are measured.
	MaxPositions = 100_000
	// patience is how long a reader waits for the leaders.
	patience = 75 * time.Millisecond
	// No question is repeated within minRest, and a leader is left alone for restFactor times as long as it took to answer.
	minRest, restFactor = time.Second, 4
	// maxAge is how long a measurement stands in for one that is under way.
	maxAge = 5 * time.Minute
)

// Options are a Monitor's collaborators.
type Options struct {
	// Positions is that of [group.Coordinator].
	Positions func(limit int) ([]group.Position, int)
	// Summaries asks the share coordinators where a share group stands.
	Summaries func(ctx context.Context, group string, partitions []kafka.PartitionID) map[kafka.PartitionID]share.Summary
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
	measured map[reader]measurement
	// at is when it last answered or failed, and next when it may be asked again.
	at, next, swept time.Time
}

type measurement struct {
	Partition
	at time.Time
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

// Read returns the groups in order of id, those with members first, and the number of those left out for MaxPositions.
func (m *Monitor) Read() (groups []Group, left int) {
	positions, left := m.opts.Positions(MaxPositions)
	return m.Measure(positions), left
}

// Measure returns the lag of just these groups, in their order. That of those past MaxPositions is Unknown.
func (m *Monitor) Measure(positions []group.Position) []Group {
	groups, questions, room := make([]Group, len(positions)), map[int32][]question{}, MaxPositions
	shares := m.shareProgress(positions)
	for i, position := range positions {
		g := Group{ID: position.ID, Type: position.Type, State: position.State, Members: position.Members}
		for _, offset := range position.Offsets {
			q, known := questionFor(position, offset, shares[i])
			state := m.opts.Metadata.Partition(q.partition)
			if state == nil {
				continue
			}
			g.Partitions = append(g.Partitions, unmeasured(q.partition, q.committed))
			if known && room > 0 && m.opts.Metadata.Broker(state.Leader) != nil {
				questions[state.Leader] = append(questions[state.Leader], q)
			}
		}
		groups[i], room = g, room-len(g.Partitions)
	}
	await(m.ask(questions))
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	for i := range groups {
		m.fillLocked(&groups[i], now)
	}
	return groups
}

// ask starts a measurement at each leader that is due for one, and returns channels that are closed as they end.
func (m *Monitor) ask(questions map[int32][]question) (started []chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return nil
	}
	now := time.Now()
	for id, l := range m.leaders {
		if !l.busy && now.Sub(l.at) >= maxAge {
			l.link.Close()
			delete(m.leaders, id)
		}
	}
	for id, its := range questions {
		l := m.leaders[id]
		if l == nil {
			l = &leader{link: m.opts.Connect(id), measured: map[reader]measurement{}}
			m.leaders[id] = l
		}
		if l.busy || now.Before(l.next) {
			continue
		}
		its = slices.DeleteFunc(its, func(q question) bool { return now.Sub(l.measured[q.reader].at) < minRest })
		if len(its) == 0 {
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
		rest = restFactor * now.Sub(began)
	} else if m.ctx.Err() == nil {
		m.log.Warn("cannot measure consumer lag", "leader", id, "error", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	l.busy, l.at, l.next = false, now, now.Add(rest)
	if now.Sub(l.swept) >= maxAge || len(l.measured) > 2*MaxPositions { // groups come and go
		l.sweep(now)
	}
	for _, q := range questions {
		p, answered := measured[q.reader]
		if !answered {
			p = unmeasured(q.partition, q.committed)
		}
		l.measured[q.reader] = measurement{p, now}
	}
}

// sweep forgets the measurements that are too old to stand in, or all if that leaves too many.
func (l *leader) sweep(now time.Time) {
	l.swept = now
	maps.DeleteFunc(l.measured, func(_ reader, m measurement) bool { return now.Sub(m.at) >= maxAge })
	if len(l.measured) > 2*MaxPositions {
		clear(l.measured)
	}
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

// fillLocked takes each partition's figures from one measurement, as a newer commit set against an older end would hide lag.
func (m *Monitor) fillLocked(g *Group, now time.Time) {
	for i := range g.Partitions {
		p := &g.Partitions[i]
		if l := m.liveLeaderLocked(p.ID); l != nil {
			if last := l.measured[reader{g.ID, p.ID}]; now.Sub(last.at) < maxAge {
				*p = last.Partition
			}
		}
	}
	g.sum()
}

func (m *Monitor) liveLeaderLocked(id kafka.Partition) *leader {
	state := m.opts.Metadata.Partition(id)
	if state == nil || m.opts.Metadata.Broker(state.Leader) == nil {
		return nil
	}
	return m.leaders[state.Leader]
}
