package delivery

import (
	"context"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
	"github.com/millrace-broker/millrace/server/internal/delivery/window"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

const (
	// partitionBytes is what a share-partition takes with freeLocks records in flight, besides its group's id.
	partitionBytes, freeLocks = 3 << 10, 32
	// lockBytes is for each further record, which its acknowledgement could make a span of its own.
	lockBytes = 64
)

// partition is one share-partition during one leader epoch and one state epoch.
type partition struct {
	s       *Service
	key     share.Key
	replica *replica.Partition
	epoch   int32
	ctx     context.Context // ends when it is dropped
	cancel  context.CancelFunc
	watch   replica.Watch
	line    line

	reading        sync.Mutex // before mu; held while the log is read, which acknowledgements need not wait for
	bytesPerOffset int        // as of the last read

	mu         sync.Mutex     // a leaf but for the line's; guards the fields below
	window     *window.Window // nil until it is loaded
	stateEpoch int32
	rules      window.Rules // as of the last request
	dropped    error
	used       time.Duration
	lockedSize int // counted against the budget
	timer      *time.Timer
	timerDue   time.Duration // 0 unless it is set
	saver
	lease
}

func newPartition(s *Service, key share.Key, hosted *replica.Partition, epoch int32) *partition {
	p := &partition{s: s, key: key, replica: hosted, epoch: epoch, used: s.now()}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.watch.Start(hosted, &p.line)
	s.memory.add(partitionBytes + len(key.Group))
	return p
}

func rulesOf(settings config.Delivery) window.Rules {
	return window.Rules{Limit: settings.Limit, MaxLocks: settings.MaxRecordLocks}
}

func (p *partition) led() bool {
	_, err := p.replica.Log(p.epoch)
	return err == nil
}

func (p *partition) usableLocked() bool { return p.window != nil && p.dropped == nil }

func (p *partition) inFlight() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.usableLocked() {
		return 0
	}
	return p.window.InFlight()
}

// unlock follows a change of the window: it counts its memory, sets its timer, and begins to store it.
func (p *partition) unlock() {
	if !p.usableLocked() {
		p.mu.Unlock()
		return
	}
	p.countLocked(max(p.window.InFlight()-freeLocks, 0) * lockBytes)
	if at, locked := p.window.NextExpiry(); locked {
		p.wakeAtLocked(at)
	}
	write, due := p.nextWriteLocked()
	p.mu.Unlock()
	if due {
		p.s.opts.States.Send(p.ctx, write, p.written)
	}
}

func (p *partition) countLocked(size int) {
	p.s.memory.add(size - p.lockedSize)
	p.lockedSize = size
}

// wakeAtLocked leaves a timer that is due earlier, so that busy members seldom move it.
func (p *partition) wakeAtLocked(at time.Duration) {
	switch {
	case p.timer == nil:
		p.timer = time.AfterFunc(at-p.s.now(), p.tick)
	case p.timerDue == 0 || at < p.timerDue:
		p.timer.Reset(at - p.s.now())
	default:
		return
	}
	p.timerDue = at
}

func (p *partition) tick() {
	p.mu.Lock()
	defer p.unlock()
	p.timerDue, p.resting = 0, false
	p.freeLocked(func() { p.window.Expire(p.s.now(), p.rules) })
}

func (p *partition) releaseAll(m window.Member) {
	p.mu.Lock()
	defer p.unlock()
	p.freeLocked(func() { p.window.ReleaseAll(m, p.rules) })
}

func (p *partition) recall(m window.Member, given []window.Acquired) {
	p.mu.Lock()
	defer p.unlock()
	p.freeLocked(func() { p.window.Recall(m, given) })
}

// freeLocked makes a change that ends locks, and calls a waiting fetch if that has made work for it.
func (p *partition) freeLocked(change func()) {
	if !p.usableLocked() {
		return
	}
	before, hadWork := p.window.Next(0, p.rules)
	change()
	if next, hasWork := p.window.Next(0, p.rules); hasWork && (!hadWork || next != before) {
		p.line.callFirst()
	}
}

// acknowledge returns the save that the member must wait for, or nil if all is stored.
func (p *partition) acknowledge(m window.Member, acks []window.Ack, settings config.Delivery) (*save, error) {
	p.mu.Lock()
	defer p.unlock()
	if p.dropped != nil {
		return nil, p.dropped
	}
	p.used, p.rules.Limit = p.s.now(), settings.Limit
	err := errNotHeld
	p.freeLocked(func() { err = p.window.Acknowledge(m, acks, p.used+settings.RecordLock, p.rules) })
	if err != nil {
		return nil, err
	}
	return p.coveringSaveLocked(), nil
}

func (p *partition) evictIfUnusedSince(then time.Duration) {
	p.mu.Lock()
	if p.usableLocked() && p.used <= then && p.coveringSaveLocked() == nil && p.line.empty() {
		if _, locked := p.window.NextExpiry(); !locked {
			p.dropAndUnlock(errReload)
			return
		}
	}
	p.mu.Unlock()
}

// drop ends the share-partition, with its locks and what is not stored yet. Whoever waits for it is given the cause.
func (p *partition) drop(cause error) {
	p.mu.Lock()
	p.dropAndUnlock(cause)
}

func (p *partition) dropAndUnlock(cause error) {
	first, writing := p.dropped == nil, p.writing
	if first {
		p.dropped = cause
		p.cancel()
		if p.timer != nil {
			p.timer.Stop()
		}
		p.failSavesLocked(cause)
		p.countLocked(0)
		p.s.memory.add(-partitionBytes - len(p.key.Group))
	}
	p.mu.Unlock()
	if !writing { // or else its write could land on the state that a successor has read
		p.s.forget(p)
	}
	if first {
		p.watch.Stop()
		p.line.callFirst()
	}
}
