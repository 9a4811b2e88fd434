package delivery

import (
	"context"
	"errors"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/delivery/window"
)

// lookInterval is how often a long poll looks for what nothing announces: a peer that has left, or a state that was replaced.
const lookInterval = time.Second

// poll is the fetching part of an exchange.
type poll struct {
	*exchange
	haul
	wanted []*Answer // in the order of this request's turn
	failed bool
}

// poll acquires records, and waits if there are none. It does not wait for more, as locks would run meanwhile.
func (e *exchange) poll(ctx context.Context, seated []kafka.PartitionID) {
	f := e.Fetch
	p := poll{exchange: e, wanted: make([]*Answer, 0, len(seated)), haul: haul{
		settings: e.settings, patience: leasePatience, bytes: max(min(f.MaxBytes, e.s.opts.MaxFetchBytes), 0),
		claim: window.Claim{Member: e.session.holder, Wanted: f.MaxRecords, Strict: f.Strict, BatchSize: f.BatchSize},
	}}
	first := int(e.session.fetches.Add(1)) // so that each partition is read first in its turn
	for i := range e.all {
		if a := &e.all[(first+i)%len(e.all)]; holds(seated, a.ID) {
			p.wanted = append(p.wanted, a)
		}
	}
	defer p.leave()
	for _, a := range p.wanted {
		if !p.full() {
			p.join(a)
			p.try(a, f.MaxWait <= 0)
		}
	}
	if !p.over() && f.MaxWait > 0 {
		p.wait(ctx)
	}
}

func (p *poll) over() bool { return p.taken || p.failed || p.session.ended.Load() }

func (p *poll) join(a *Answer) {
	err := a.refusal
	if err == nil {
		a.source, err = p.s.open(p.key(a), a.Topic)
	}
	if err != nil {
		a.Err, p.failed = err, true
	} else if a.source != nil {
		a.ticket.wake = p.wake
		a.source.line.join(&a.ticket)
	}
}

func (p *poll) leave() {
	for _, a := range p.wanted {
		if a.source != nil {
			a.source.line.leave(&a.ticket)
		}
	}
}

// try acquires from a partition if it is this fetch's turn there.
func (p *poll) try(a *Answer, outOfTurn bool) {
	if a.source == nil || p.full() || !a.ticket.called.Swap(false) && !outOfTurn {
		return
	}
	more, err := a.source.acquire(&p.haul, a)
	if more || err != nil {
		a.ticket.call() // which is passed on if the fetch leaves
	}
	switch {
	case err == nil || len(a.Acquired) > 0: // the next fetch meets the error again
	case errors.Is(err, errReload) && p.s.forgotten(a.source):
		a.source.line.leave(&a.ticket)
		a.source = nil
		p.join(a)
		p.wake.Raise()
	default:
		a.Err, p.failed = clientError(err), true
	}
}

func (p *poll) wait(ctx context.Context) {
	giveWay, ok := p.peer.MayWait(len(p.Partitions))
	began := p.s.now()
	defer func() { p.Waited += p.s.now() - began }()
	defer p.timer.Stop()
	p.CutShort = !ok
	for last := false; !last && !p.over(); {
		left := began + p.Fetch.MaxWait - p.s.now()
		look := p.CutShort
		if !p.CutShort {
			p.timer.Reset(min(left, lookInterval))
			select {
			case <-p.wake:
			case <-p.timer.C:
				look = left > lookInterval
			case <-giveWay:
				p.CutShort = true
			case <-ctx.Done():
				return
			}
		}
		// Records given to a member that has gone would lose one of their deliveries.
		if p.peer.HungUp() || p.session.ended.Load() {
			return
		}
		for _, a := range p.wanted {
			p.try(a, look)
		}
		last = p.CutShort || p.s.now() >= began+p.Fetch.MaxWait
	}
}
