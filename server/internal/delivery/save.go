package delivery

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// retryPause comes between attempts to reach the coordinator.
const retryPause = 50 * time.Millisecond

// save is the storing of all that a window had changed by some moment.
type save struct {
	done chan struct{}
	err  error // set before done is closed
}

func (s *save) finish(err error) {
	if s != nil {
		s.err = err
		close(s.done)
	}
}

// saver is how far a share-partition is stored. One write is under way at a time, and
// the changes that come meanwhile share the next.
type saver struct {
	current, next *save // current lasts through failed attempts
	writing       bool
	writeBegan    time.Duration
	resting       bool // after a failure, until the timer's next tick
}

func (p *partition) coveringSaveLocked() *save {
	if p.next == nil && p.window.Unsaved() {
		p.next = &save{done: make(chan struct{})}
	}
	if p.next != nil {
		return p.next
	}
	return p.current
}

func (p *partition) nextWriteLocked() (write share.Request, due bool) {
	if p.writing || p.resting || p.coveringSaveLocked() == nil {
		return write, false
	}
	if p.current == nil {
		p.current, p.next = p.next, nil
	}
	p.writing, p.writeBegan = true, p.s.now()
	write = p.request(share.Write, p.stateEpoch)
	write.Start, write.Ranges = p.window.Changes()
	return write, true
}

func (p *partition) request(action share.Action, stateEpoch int32) share.Request {
	return share.Request{Action: action, Key: p.key, StateEpoch: stateEpoch, LeaderEpoch: p.epoch}
}

// mayPass includes an unknown topic, which the coordinator may be yet to hear of. A deleted one ends the leadership.
func mayPass(err error) bool {
	return share.Passing(err) || errors.Is(err, kerr.UnknownTopicOrPartition)
}

func (p *partition) written(result share.Result) {
	p.mu.Lock()
	p.writing = false
	switch err := result.Err; {
	case p.dropped != nil || err != nil && !mayPass(err):
		if p.dropped == nil && !errors.Is(clientError(err), kerr.NotLeaderForPartition) {
			p.warn("cannot store the progress of a share group", err)
		}
		p.dropAndUnlock(errReload)
		return
	case err != nil:
		p.window.SaveFailed()
		p.restLocked()
	default:
		p.leaseEnd = max(p.leaseEnd, p.writeBegan+share.Lease)
		p.current.finish(nil)
		p.current = nil
	}
	p.unlock()
}

func (p *partition) restLocked() {
	p.resting = true
	p.wakeAtLocked(p.s.now() + retryPause)
}

func (p *partition) failSavesLocked(cause error) {
	p.current.finish(cause)
	p.next.finish(cause)
	p.current, p.next = nil, nil
}

func (p *partition) warn(message string, err error) {
	p.s.peerLog.Warn(message, "group", errcode.Clip(p.key.Group), "partition", p.replica.ID(), "error", err)
}
