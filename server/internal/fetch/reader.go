package fetch

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/network"
)

const (
	newSessionEpoch = 0
	noSessionEpoch  = -1
	// Scratch space that an unusually large request has grown is not kept.
	keptCursors = 1024
	// A request is charged for its own partitions, so it gets room for no more than twice those and spareCursors.
	spareCursors = 16
)

// Reader serves the fetches of one connection, one at a time.
type Reader struct {
	service *Service
	session *session
	wake    sched.Signal
	timer   *time.Timer
	// rollCall was the latest when the last reply was made, so the next request is sent after it.
	rollCall uint64
	rotation int // where down-conversion starts
	turn     turn

	*workspace // from Fetch until Finish
	spare      network.Scratch[workspace]
	inSession  bool
	waited     time.Duration
	cutShort   bool
}

// workspace is what one request needs.
type workspace struct {
	answers []*Cursor

	// A request without a session uses these.
	single  cursorSet
	scratch []Cursor
	named   map[wire.FetchKey]int // positions in the request, while its repeats are dropped
}

func byID(req *wire.FetchRequest) bool { return req.Version >= wire.FirstFetchWithTopicID }

// Fetch returns the partitions that the response must name, once there is
// enough to send or the wait is over. They are valid until Finish, which must
// follow unless there is an error. An error is the whole response's.
func (r *Reader) Fetch(ctx context.Context, req *wire.FetchRequest, terms Terms) (sessionID int32, answers []*Cursor, err error) {
	r.waited, r.cutShort = 0, false
	if terms.Denial != nil && req.SessionEpoch == newSessionEpoch {
		req.SessionEpoch = noSessionEpoch // whoever only poses as a follower gets none of the room kept for those
	}
	incremental := req.SessionEpoch != newSessionEpoch && req.SessionEpoch != noSessionEpoch
	r.workspace = r.spare.Get()
	if cap(r.scratch) > 2*len(req.Partitions)+spareCursors {
		*r.workspace = workspace{}
	}
	set, err := r.prepare(req, incremental)
	if err != nil {
		r.releaseWorkspace()
		return 0, nil, err
	}
	p := r.service.newPoll(req, set, incremental, terms)
	p.template.AfterRollCall = r.rollCall
	if req.ReplicaID >= 0 && terms.Denial == nil {
		r.service.Replicas.Fetching(req.ReplicaID)
	}
	if !r.inSession {
		p.first = r.turn.find(set.active)
	}
	r.poll(ctx, &p)
	r.turn.give(p.passedOver)
	r.rollCall = r.service.Replicas.LatestRollCall()
	p.charge()
	for _, c := range set.active {
		if !incremental || c.hasNews() {
			r.answers = append(r.answers, c)
		}
	}
	if r.inSession {
		sessionID = r.session.id
	}
	return sessionID, r.answers, nil
}

func (r *Reader) prepare(req *wire.FetchRequest, incremental bool) (*cursorSet, error) {
	if r.wake == nil {
		r.wake = sched.NewSignal()
	}
	switch {
	case incremental:
		if err := r.session.check(req); err != nil {
			return nil, err
		}
		if !r.session.update(req) {
			r.Close()
			return nil, kerr.FetchSessionIDNotFound
		}
		if r.session.size == 0 {
			r.Close()
			req.Partitions = req.Partitions[:0]
		}
	case req.SessionEpoch == newSessionEpoch:
		r.Close()
		r.session = r.service.openSession(req)
		if r.session != nil {
			r.listen(&r.session.cursorSet, req)
		}
	case r.session != nil && r.session.id == req.SessionID:
		r.Close()
	}
	r.inSession = r.session != nil && req.SessionEpoch != noSessionEpoch
	if r.inSession {
		return &r.session.cursorSet, nil
	}
	r.listen(&r.single, req)
	r.dropRepeats(req)
	r.scratch = slices.Grow(r.scratch, len(req.Partitions))[:len(req.Partitions)]
	r.single.size = len(r.scratch)
	for i := range r.scratch {
		c := &r.scratch[i]
		c.FetchPartition, c.set = req.Partitions[i], &r.single
		r.single.activate(c)
	}
	return &r.single, nil
}

// dropRepeats leaves each partition where it is first named, with the position
// given last. Every repeat would be one more watcher for each append to call.
func (r *Reader) dropRepeats(req *wire.FetchRequest) {
	if len(req.Partitions) < 2 {
		return
	}
	if r.named == nil {
		r.named = map[wire.FetchKey]int{}
	}
	kept := req.Partitions[:0]
	for _, p := range req.Partitions {
		if i, repeated := r.named[p.FetchKey]; repeated {
			kept[i] = p
		} else {
			r.named[p.FetchKey] = len(kept)
			kept = append(kept, p)
		}
	}
	clear(req.Partitions[len(kept):])
	clear(r.named)
	req.Partitions = kept
}

func (r *Reader) listen(set *cursorSet, req *wire.FetchRequest) {
	set.wake = r.wake
	set.listen(isolationOf(req), r.service.Settings.FromFollowers)
}

func (r *Reader) poll(ctx context.Context, p *poll) {
	if p.read() || p.maxWait <= 0 {
		return
	}
	giveWay, ok := p.terms.mayWait()
	if !ok {
		r.cutShort = true
		return
	}
	if r.timer == nil {
		r.timer = time.NewTimer(p.maxWait)
	}
	r.timer.Reset(p.maxWait)
	defer r.timer.Stop()
	defer func(began time.Time) { r.waited = time.Since(began) }(time.Now())
	if !p.set.watching {
		// Read once more, for what came before the watches began.
		p.set.watching = true
		r.wake.Raise()
	}
	for last := false; ; {
		p.set.releaseRanges()
		select {
		case <-r.wake:
		case <-r.timer.C:
			last = true
		case <-giveWay:
			last, r.cutShort = true, true
		case <-ctx.Done():
			last = true
		}
		if p.read() || last {
			return
		}
	}
}

// Waited returns how long the last Fetch waited for records.
func (r *Reader) Waited() time.Duration { return r.waited }

// CutShort reports whether Terms.MayWait ended the last Fetch's wait, or allowed it none.
func (r *Reader) CutShort() bool { return r.cutShort }

// Finish releases what the last Fetch returned.
func (r *Reader) Finish() {
	defer r.releaseWorkspace()
	clear(r.answers)
	r.answers = r.answers[:0]
	if r.inSession {
		r.session.finish()
		return
	}
	for i := range r.scratch {
		r.scratch[i].watch.Stop()
		r.scratch[i].Range.Release()
	}
	clear(r.scratch)
	clear(r.single.active)
	clear(r.single.changed)
	r.scratch, r.single.active, r.single.changed = r.scratch[:0], r.single.active[:0], r.single.changed[:0]
	r.single.watching = false
}

func (r *Reader) releaseWorkspace() {
	if cap(r.scratch) > keptCursors {
		*r.workspace = workspace{}
	}
	r.workspace = nil
}

// Close ends the connection's session, if it has one.
func (r *Reader) Close() {
	if r.session != nil {
		r.session.close()
		r.session = nil
	}
}
