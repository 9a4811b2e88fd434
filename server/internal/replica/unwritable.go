package replica

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/sched"
)

const (
	// reviewPause keeps writes that fail without end from causing reviews without end.
	reviewPause = time.Second
	// yieldInterval is how often one partition gives way for want of space. Its replicas' disks may well all be full.
	yieldInterval = time.Minute
	// fetchGrace is how long past replica.fetch.wait.max.ms a follower may be silent, and still be counted on to take over.
	fetchGrace = 2 * time.Second
)

// noteFailedWrite has a leader make way for another replica, if the error is one that another may not have.
func (p *Partition) noteFailedWrite(err error) {
	switch {
	case errors.Is(err, engine.ErrDiskFull):
		p.troubles.lackedSpace.Store(true)
		p.m.reviewDue.Raise()
	case errors.Is(err, engine.ErrOffline):
		p.m.reviewDue.Raise()
	}
}

// reviewUnwritable tells the controller of the replicas that have roles and cannot be written to.
func (m *Manager) reviewUnwritable(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-m.reviewDue:
			m.giveUpUnwritable(time.Now())
			_ = sched.Sleep(ctx, reviewPause) // the loop ends with ctx
		case <-ctx.Done():
		}
	}
}

func (m *Manager) giveUpUnwritable(now time.Time) {
	var abandoned, full []*Partition
	for _, p := range m.partitions.all() {
		if m.servesAbandonedLog(p) {
			abandoned = append(abandoned, p)
		} else if p.troubles.lackedSpace.Swap(false) && p.mayYield(now) {
			p.troubles.yielded = now
			full = append(full, p)
		}
	}
	if len(abandoned)+len(full) == 0 {
		return
	}
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if m.stopped.Err() != nil {
		return
	}
	for _, p := range abandoned {
		if m.servesAbandonedLog(p) { // or it has been given another meanwhile
			p.standDown(kerr.KafkaStorageError)
			m.releaseLocked(p)
		}
	}
	for _, p := range full {
		if _, pending := m.fitness.withdrawing[p.id]; !pending {
			m.fitness.withdrawing[p.id] = withdrawal{forSpace: true}
			m.peerLog.Warn("handing over a partition whose disk is full", "partition", p.id)
		}
	}
	m.fetchers.flush()
	m.opts.ReportStorage() // the controller sends the roles again, and hears these refused
}

func (m *Manager) servesAbandonedLog(p *Partition) bool {
	if _, err := m.opts.Engine.Log(p.id); !errors.Is(err, engine.ErrOffline) {
		return false
	}
	_, _, idle := p.standing()
	return idle == nil
}

func (p *Partition) mayYield(now time.Time) bool {
	return now.Sub(p.troubles.yielded) >= yieldInterval && p.othersCanWrite(func(int32) bool { return true })
}

// othersCanWrite reports whether the partition leads, and the followers that counts selects could take writes without it.
// One that has died, or whose own disk is full, stays in the in-sync set for a while, so they must be keeping up too.
func (p *Partition) othersCanWrite(counts func(follower int32) bool) (can bool) {
	since := time.Now().Add(-p.m.opts.Fetcher.MaxWait - fetchGrace)
	p.asLeader(func() {
		able, end := 0, p.log.Bounds().End
		for _, f := range p.leader.Followers() {
			if counts(f.ID) && p.leader.InSync(f.ID) && p.leader.KeepsUp(f.ID, end, since, p.m.contacts.lastFetch) {
				able++
			}
		}
		can = able >= max(p.settings.MinISR, 1)
	})
	return can
}
