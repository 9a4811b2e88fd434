package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/fetch"
	"github.com/millrace-broker/millrace/server/internal/late"
)

var errBroken = errors.New("the connection broke")

// link has one request at a time on a connection. As with TCP, a request whose connection breaks may be lost,
// or may have been carried out, or may yet be: after the repeat that its sender makes.
type link struct {
	from *process
	to   func() int32
	conn atomic.Pointer[connection] // nil while in use, and after a failure
}

// connection also holds the leader's end of a fetch session.
type connection struct {
	late.Conn
	peer   *process
	reader *fetch.Reader
}

// exchange is a request on its way.
type exchange struct {
	name    string
	from    *process
	to      *machine
	conn    *connection
	request kmsg.Request
	outcome chan kmsg.Response // nil for a broken connection
}

func (l *link) Close() {}

func (l *link) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	to := l.to()
	if to < 0 {
		return nil, errors.New("no controller is known")
	}
	conn := l.conn.Swap(nil)
	if conn == nil {
		conn = &connection{}
		conn.Refusals = &late.Refusals{}
		conn.Greeted = l.from.id == clientID // a client begins with ApiVersions
	}
	x := &exchange{
		name: fmt.Sprintf("%d>%d %s", l.from.id, to, kmsg.NameForKey(req.Key())),
		from: l.from, to: l.from.nodes[to], conn: conn, request: req, outcome: make(chan kmsg.Response, 1),
	}
	l.from.post(x.name, func() {
		if ctx.Err() == nil { // or whether it was posted at all was up to the scheduler
			x.send()
		}
	})
	select {
	case resp := <-x.outcome:
		if resp == nil {
			return nil, errBroken
		}
		if !conn.Refusals.MustClose() {
			conn.Greeted = true
			l.conn.Store(conn)
		}
		return resp, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (x *exchange) unlucky() bool { return x.to != x.from.machine && x.from.chance(x.from.trouble) }

func (x *exchange) send() {
	w, target := x.from.world, x.to.process
	if x.from.paused() {
		w.after(0, x.from, "", x.send)
		return
	}
	if x.conn.Serial == 0 {
		w.connections++
		x.conn.Serial, x.conn.Opened = w.connections, time.Now()
	}
	delay := w.latency()
	if slices.Contains(w.heldUp, kmsg.Key(x.request.Key())) && w.chance(35) {
		w.note("FAULT: %s is held up on %d", x.name, x.conn.Serial)
		x.finish(nil)
		delay = w.upTo(1500 * time.Millisecond)
	} else if x.unlucky() {
		if x.finish(nil); w.chance(50) {
			return
		}
		delay = w.upTo(time.Second)
	}
	if kmsg.Key(x.request.Key()) == kmsg.Fetch {
		x.from.fetching = append(x.from.fetching, x)
	}
	w.after(delay, target, x.name, func() {
		if target == nil || target.ctx.Err() != nil {
			x.heard()
			x.finish(nil)
			return
		}
		target.running.Go(func() {
			resp := target.serve(x)
			w.post(fmt.Sprint(x.name, " served on ", x.conn.Serial), func() {
				x.heard()
				if target.ctx.Err() != nil || x.unlucky() {
					resp = nil
				}
				x.finish(resp)
			})
		})
	})
}

func (x *exchange) heard() {
	x.from.fetching = slices.DeleteFunc(x.from.fetching, func(other *exchange) bool { return other == x })
}

// vouchesForEarlierLife reports whether a fetch is under way whose offset speaks of a log that may be gone.
func (n *machine) vouchesForEarlierLife() bool {
	return slices.ContainsFunc(n.fetching, func(x *exchange) bool { return x.from != n.process })
}

// finish tells the sender the outcome, unless it has had one.
func (x *exchange) finish(resp kmsg.Response) {
	name, delay := x.name+" is answered", x.from.latency()
	if resp == nil {
		name, delay = x.name+" fails", x.from.upTo(300*time.Millisecond)
	}
	x.from.after(delay, x.from, name, func() {
		select {
		case x.outcome <- resp:
		default:
		}
	})
}
