package harness

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy forwards loopback connections to one server, over a link that a test
// can break. Its methods are safe to call from any goroutine.
type Proxy struct {
	listener net.Listener
	target   string
	running  sync.WaitGroup
	late     atomic.Pointer[LateRequest]

	mu      sync.Mutex // guards the fields below
	changed *sync.Cond
	state   linkState
	conns   map[net.Conn]struct{} // both ends of every open link
}

type linkState int

const (
	healthy linkState = iota
	cut
	blackHoled
	repliesHeld
)

// StartProxy returns a healthy proxy for the server at target.
func StartProxy(tb testing.TB, target string) *Proxy {
	tb.Helper()
	listener := Listen(tb)
	p := &Proxy{listener: listener, target: target, conns: make(map[net.Conn]struct{})}
	p.changed = sync.NewCond(&p.mu)
	p.running.Go(p.accept)
	tb.Cleanup(func() {
		Check(tb, listener.Close())
		p.Cut()
		p.running.Wait()
	})
	return p
}

// Addr returns the address that clients use in place of the server's.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes every connection, and each new one at once. What was held is lost.
func (p *Proxy) Cut() { p.set(cut) }

// BlackHole lets nothing through, not even the closing of a connection, while
// new connections are still accepted.
func (p *Proxy) BlackHole() { p.set(blackHoled) }

// HoldReplies lets the clients' bytes through, but not the server's.
func (p *Proxy) HoldReplies() { p.set(repliesHeld) }

// Heal restores the link and delivers what was held, as TCP would.
func (p *Proxy) Heal() { p.set(healthy) }

func (p *Proxy) set(state linkState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = state
	if state == cut {
		for conn := range p.conns {
			hangUp(conn)
		}
		clear(p.conns)
	}
	p.changed.Broadcast()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer p.drop(client)
	if !p.track(client) {
		return
	}
	conn, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	server := &serverConn{Conn: conn, proxy: p}
	defer p.drop(server)
	if p.track(server) {
		p.running.Go(func() { p.forward(server, client, false) })
		p.forward(client, server, true)
	}
}

func (p *Proxy) forward(to, from net.Conn, replies bool) {
	defer p.drop(to)
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if !p.awaitPassage(to, replies) || err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// awaitPassage reports false if the connection was closed while it waited.
func (p *Proxy) awaitPassage(to net.Conn, replies bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		_, open := p.conns[to]
		if held := p.state == blackHoled || p.state == repliesHeld && replies; !open || !held {
			return open
		}
		p.changed.Wait()
	}
}

func (p *Proxy) track(conn net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state == cut {
		return false
	}
	p.conns[conn] = struct{}{}
	return true
}

func (p *Proxy) drop(conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	hangUp(conn)
	delete(p.conns, conn)
	p.changed.Broadcast()
}

// hangUp closes a connection that may be closed already.
func hangUp(conn net.Conn) { _ = conn.Close() }
