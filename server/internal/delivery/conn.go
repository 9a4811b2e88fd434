package delivery

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
	"github.com/millrace-broker/millrace/server/internal/delivery/window"
)

// Peer is what a connection knows of its client.
type Peer struct {
	// Authorize says whether it may read a topic.
	Authorize func(topic string) error
	// MayWait says whether a long poll that names so many partitions may begin. It must end once giveWay is closed.
	MayWait func(named int) (giveWay <-chan struct{}, ok bool)
	HungUp  func() bool
}

// Conn serves the requests of one connection, one at a time.
type Conn struct {
	s        *Service
	peer     Peer
	sessions map[*session]struct{}
	wake     sched.Signal
	timer    *time.Timer
}

// NewConn returns the state for a connection, which must be closed.
func (s *Service) NewConn(peer Peer) *Conn {
	c := &Conn{s: s, peer: peer, sessions: map[*session]struct{}{}, wake: sched.NewSignal(), timer: time.NewTimer(time.Hour)}
	c.timer.Stop()
	return c
}

// Close ends the sessions that the connection opened, and releases their records.
func (c *Conn) Close() {
	for _, ended := range c.s.sessions.endAll(c) {
		c.s.release(ended)
	}
}

// exchange is one request while it is served.
type exchange struct {
	*Conn
	*Request
	Response
	session  *session
	settings config.Delivery
	all      []Answer
}

// Serve answers a checked request once its acknowledgements are replicated. Records are
// acquired in the meantime. An error is the whole response's.
func (c *Conn) Serve(ctx context.Context, req *Request) (*Response, error) {
	session, seated, err := c.s.sessions.admit(c, req)
	if err != nil {
		return nil, err
	}
	e := &exchange{Conn: c, Request: req, session: session, settings: c.s.opts.Settings(req.Group)}
	e.RecordLock, e.holder = e.settings.RecordLock, session.holder
	if req.Fetch == nil || req.Fetch.MaxRecords <= 0 {
		seated = nil
	}
	e.prepare(seated)
	for i := range e.all {
		if a := &e.all[i]; len(a.acks) > 0 || req.Fetch == nil {
			a.save, a.AckErr = e.acknowledge(a)
		}
	}
	if req.Fetch != nil && req.Fetch.MaxRecords > 0 && req.Epoch != ClosingEpoch {
		e.poll(ctx, seated)
	}
	for i := range e.all {
		if a := &e.all[i]; a.named || a.Err != nil || len(a.Acquired) > 0 {
			e.Answers = append(e.Answers, a)
		}
	}
	if session.ended.Load() { // by this request, or on another connection while this one acquired
		e.Recall()
		c.s.release(session)
	}
	e.awaitSaves(ctx)
	return &e.Response, nil
}

// prepare makes an answer for each partition that is named or to be read.
func (e *exchange) prepare(seated []kafka.PartitionID) {
	ids := including(seated, e.Partitions)
	e.all = make([]Answer, len(ids))
	for i, id := range ids {
		a := &e.all[i]
		a.ID = id
		if i > 0 && ids[i-1].Topic == id.Topic {
			a.Topic, a.refusal = e.all[i-1].Topic, e.all[i-1].refusal
		} else if topic := e.s.opts.Metadata.TopicByID(id.Topic); topic == nil {
			a.refusal = kerr.UnknownTopicID
		} else if a.refusal = e.peer.Authorize(topic.Name); a.refusal == nil {
			a.Topic = topic
		}
	}
	for _, p := range e.Partitions {
		i, _ := slices.BinarySearchFunc(ids, p.ID, kafka.PartitionID.Compare)
		e.all[i].named, e.all[i].acks = true, append(e.all[i].acks, p.Acks...)
	}
}

func (e *exchange) key(a *Answer) share.Key {
	return share.Key{Group: e.session.group, Partition: a.ID}
}

func (e *exchange) acknowledge(a *Answer) (*save, error) {
	if err := cmp.Or(a.refusal, window.CheckAcks(a.acks, e.Renews)); err != nil || len(a.acks) == 0 {
		return nil, err
	}
	renews := func(ack window.Ack) bool { return slices.Contains(ack.Types, window.Renew) }
	if !e.settings.Renew && slices.ContainsFunc(a.acks, renews) {
		return nil, errNoRenewal
	}
	if p := e.s.find(e.key(a)); p != nil {
		return p.acknowledge(e.session.holder, a.acks, e.settings)
	}
	_, _, err := e.s.leadership(a.Topic, a.ID.Index)
	return nil, cmp.Or(err, errNotHeld)
}

func (e *exchange) awaitSaves(ctx context.Context) {
	began, late := e.s.now(), false
	defer e.timer.Stop()
	for i := range e.all {
		a := &e.all[i]
		if a.save == nil {
			continue
		}
		if !late && !sched.IsClosed(a.save.done) {
			e.timer.Reset(began + e.s.opts.WriteTimeout - e.s.now())
			select {
			case <-a.save.done:
			case <-e.timer.C:
				late = true
			case <-ctx.Done():
				late = true
			}
		}
		if a.AckErr = errNotSaved; sched.IsClosed(a.save.done) {
			a.AckErr = a.save.err
		}
	}
	e.Waited += e.s.now() - began
}
