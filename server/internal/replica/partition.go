package replica

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/server/internal/replica/isr"
	"github.com/millrace-broker/millrace/server/internal/settings"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

// noEpoch is the leader epoch of a caller that has none to check, and of a partition without a role yet.
const noEpoch = -1

// Partition is this broker's replica of one partition.
type Partition struct {
	id      kafka.Partition
	m       *Manager
	traffic *stats.Topic

	healing                          atomic.Int32              // a Healing
	refusedCut                       atomic.Pointer[int64]     // see follower.truncate
	probeUntil                       atomic.Pointer[time.Time] // see SendFailed
	consumerRepeats, followerRepeats repeats
	troubles                         troubles

	// roleMu guards the fields below. Appends and reads hold it shared; a change
	// of role, a truncation and the swap of a moved log hold it alone.
	roleMu      roleLock
	log         *engine.Log
	settings    *settings.Topic
	leaderEpoch int32
	idle        error       // why it serves nothing; nil while it leads or follows
	leader      *isr.Leader // nil unless it leads; mu guards what it points to
	interrupted *isr.Leader // what leader was when the partition stood down, until it has a role again
	term        uint64      // rises with each change of role, and fences the fetchers
	tookOver    time.Time   // see TookOver
	leadership  uint64      // rises when leadership is lost, and fences parked writes

	// These repeat log and leaderEpoch, for when roleMu is suspended.
	lastLog   atomic.Pointer[engine.Log]
	lastEpoch atomic.Int32

	mu      sync.Mutex // guards *leader and watches
	watches []*Watch
}

// ID names the partition.
func (p *Partition) ID() kafka.Partition { return p.id }

// Log returns the log, if this broker leads the partition at leaderEpoch; -1 accepts any.
func (p *Partition) Log(leaderEpoch int32) (*engine.Log, error) {
	if err := p.roleMu.RLock(); err != nil {
		return nil, err
	}
	defer p.roleMu.RUnlock()
	if err := p.checkLocked(leaderEpoch, true); err != nil {
		return nil, err
	}
	return p.log, nil
}

// TookOver returns when this broker last became the leader where another may have led before, or zero if it never has.
func (p *Partition) TookOver() time.Time {
	if p.roleMu.RLock() != nil {
		return time.Time{}
	}
	defer p.roleMu.RUnlock()
	return p.tookOver
}

// checkLocked says why a caller who believes in leaderEpoch cannot be served.
func (p *Partition) checkLocked(leaderEpoch int32, leaderOnly bool) error {
	switch {
	case errors.Is(p.idle, kerr.NotLeaderForPartition):
		return p.m.notHere(p.id)
	case p.idle != nil:
		return p.idle
	case leaderEpoch != noEpoch && leaderEpoch < p.leaderEpoch:
		return kerr.FencedLeaderEpoch
	case leaderEpoch > p.leaderEpoch:
		return kerr.UnknownLeaderEpoch
	case leaderOnly && p.leader == nil:
		return kerr.NotLeaderForPartition
	default:
		return nil
	}
}

// lead begins a leader epoch. The log records it even if nothing is written in
// it, so that followers can tell where the one before ended.
func (p *Partition) lead(log *engine.Log, epoch int32, assignment isr.Assignment) error {
	if err := p.roleMu.Lock(); err != nil {
		return err
	}
	defer p.roleMu.Unlock()
	if err := log.Replica().BeginEpoch(epoch); err != nil {
		return err
	}
	log.StartSync() // As a follower it may have copied records that it had yet to sync.
	if epoch > 0 && (p.leader == nil || epoch > p.leaderEpoch+1) {
		p.tookOver = time.Now()
	}
	var open *isr.Proposal
	if before := cmp.Or(p.leader, p.interrupted); before != nil && epoch == p.leaderEpoch && log == p.log {
		p.leader, open = before.Resume(assignment, log.Bounds().End, time.Now())
	} else {
		p.leader = isr.NewLeader(assignment, log.Bounds().End, p.m.opts.MaxLag, time.Now())
	}
	p.takeRoleLocked(log, epoch)

	p.mu.Lock()
	defer p.mu.Unlock()
	p.proposeLocked(open)
	p.proposeLocked(p.leader.ProposeRecovered())
	p.notifyLocked(RoleChanged | p.advanceLocked())
	return nil
}

// follow ends any leadership, and returns the term under which a fetcher may write.
func (p *Partition) follow(log *engine.Log, epoch int32) (term uint64, err error) {
	if err := p.roleMu.Lock(); err != nil {
		return 0, err
	}
	defer p.roleMu.Unlock()
	p.takeRoleLocked(log, epoch)
	p.resignLocked()
	return p.term, nil
}

// standDown makes the partition answer everything with reason, until it gets a role again.
func (p *Partition) standDown(reason error) {
	if p.roleMu.Lock() != nil {
		return // it does when it resumes
	}
	defer p.roleMu.Unlock()
	p.standDownLocked(reason)
}

func (p *Partition) standDownLocked(reason error) {
	p.idle, p.interrupted = reason, cmp.Or(p.leader, p.interrupted)
	p.term++
	p.resignLocked()
}

func (p *Partition) takeRoleLocked(log *engine.Log, epoch int32) {
	p.setLogLocked(log)
	p.leaderEpoch, p.idle, p.interrupted = epoch, nil, nil
	p.lastEpoch.Store(epoch)
	p.settings = p.m.opts.Topics(p.id.Topic)
	p.term++
}

func (p *Partition) setLogLocked(log *engine.Log) {
	p.log = log
	p.lastLog.Store(log)
	log.Replica().OnDurable(p.madeDurable)
}

// madeDurable does not wait for a change of role, as the other logs on the disk would wait too.
func (p *Partition) madeDurable() {
	if !p.roleMu.TryRLock() {
		go p.refreshHighWatermark()
		return
	}
	defer p.roleMu.RUnlock()
	if p.leader != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.notifyLocked(p.advanceLocked())
	}
}

func (p *Partition) resignLocked() {
	p.leader = nil
	p.leadership++
	p.notify(RoleChanged)
}

func (p *Partition) reconfigure(settings *settings.Topic) {
	if p.roleMu.Lock() != nil {
		return // its next role brings them
	}
	p.settings = settings
	p.roleMu.Unlock()
	p.refreshHighWatermark()
}

// standing returns what decides whether a request of the controller is news.
func (p *Partition) standing() (log *engine.Log, leaderEpoch int32, idle error) {
	if err := p.roleMu.RLock(); err != nil {
		return p.lastLog.Load(), p.lastEpoch.Load(), err
	}
	defer p.roleMu.RUnlock()
	return p.log, p.leaderEpoch, p.idle
}

// advanceLocked moves a leader's high watermark as far as it may go. The caller holds both locks.
func (p *Partition) advanceLocked() Change {
	mark, ok := p.leader.HighWatermark(p.log.Bounds().End, p.settings.MinISR, p.nowLocked())
	if ok && p.log.Replica().AdvanceHighWatermark(mark) {
		return HighWatermarkMoved
	}
	return 0
}

// nowLocked spares a partition without followers the cost of reading the clock.
func (p *Partition) nowLocked() time.Time {
	if len(p.leader.Followers()) == 0 {
		return time.Time{}
	}
	return time.Now()
}

func (p *Partition) refreshHighWatermark() {
	p.asLeader(func() { p.notifyLocked(p.advanceLocked()) })
}

// asLeader runs do with both locks held, if the partition leads.
func (p *Partition) asLeader(do func()) {
	if p.roleMu.RLock() != nil {
		return
	}
	defer p.roleMu.RUnlock()
	if p.leader != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		do()
	}
}

// nextTerm shuts out the fetcher that has written so far, and leaves the role as it is.
func (p *Partition) nextTerm() (term uint64, serving bool) {
	if p.roleMu.Lock() != nil {
		return 0, false
	}
	defer p.roleMu.Unlock()
	p.term++
	return p.term, p.idle == nil
}
