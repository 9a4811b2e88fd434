package network

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/server/internal/ratelog"
)

// acceptRetryDelay gives descriptors time to come back when accept runs out of them.
const acceptRetryDelay = 50 * time.Millisecond

var errPeerLeft = errors.New("the peer left while its request was waiting")

// Server accepts connections and runs a Session on each.
type Server struct {
	limits    Limits
	log       *slog.Logger
	peerLog   *ratelog.Logger
	pool      pool
	listeners []*listener
	running   sync.WaitGroup

	mu     sync.Mutex // guards the fields below
	census census
	closed bool
}

// Listen binds the endpoints. Connections wait in the backlog until Serve is called.
func Listen(endpoints []Endpoint, limits Limits, log *slog.Logger) (*Server, error) {
	s := &Server{
		limits:  limits,
		log:     log,
		peerLog: ratelog.New(log),
		pool:    pool{limit: limits.MaxQueuedBytes},
		census:  newCensus(),
	}
	for _, endpoint := range endpoints {
		l, err := listen(endpoint)
		if err != nil {
			s.Close()
			return nil, err
		}
		s.listeners = append(s.listeners, l)
	}
	return s, nil
}

// Addr returns the address to which the named listener is bound.
func (s *Server) Addr(name string) netip.AddrPort {
	for _, l := range s.listeners {
		if l.Name == name {
			return addrPort(l.tcp.Addr())
		}
	}
	return netip.AddrPort{}
}

// Serve starts accepting, and returns at once.
func (s *Server) Serve(open func(*Conn) Session) {
	for _, l := range s.listeners {
		s.running.Go(func() { s.accept(l, open) })
	}
}

// Close ends every connection and waits for their sessions. It is safe to repeat.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	for _, l := range s.listeners {
		_ = l.tcp.Close() // fails only when repeated
	}
	for _, c := range s.connections() {
		c.abort(net.ErrClosed)
	}
	s.running.Wait()
}

// Sweep ends connections whose peer left while a request has been waiting
// since the sweep before. Nothing reads such a connection, so nothing else
// would notice. If requests are waiting for memory, it also ends those that
// have long been sitting on some. It must not run concurrently with itself.
func (s *Server) Sweep(context.Context) { s.sweepAt(time.Now()) }

func (s *Server) sweepAt(now time.Time) {
	exhausted := s.pool.exhausted()
	for _, c := range s.connections() {
		turn := c.turn.Load()
		if turn%2 == 1 && turn == c.sweptTurn && peerLeft(c.raw) {
			c.abort(errPeerLeft)
		}
		c.sweptTurn = turn
		if age, limit := c.in.loan.age(now), s.limits.StallTimeout; exhausted && limit > 0 && age > limit {
			c.abort(Refuse("request held memory that others wait for",
				"for longer than millrace.request.read.timeout.ms, with queued.max.request.bytes used up"))
		}
	}
}

func (s *Server) connections() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.census.conns))
}

func (s *Server) accept(l *listener, open func(*Conn) Session) {
	for {
		tcp, err := l.tcp.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.peerLog.Warn("cannot accept a connection", "listener", l.Name, "error", err)
			time.Sleep(acceptRetryDelay)
			continue
		}
		c, err := s.admit(tcp, l)
		if err != nil {
			s.report(l.Name, addrPort(tcp.RemoteAddr()), err)
			_ = tcp.Close() // nothing was written
			continue
		}
		s.running.Go(func() {
			err := c.run(open(c))
			s.mu.Lock()
			s.census.remove(c)
			s.mu.Unlock()
			s.report(c.Listener, c.Peer, err)
		})
	}
}

func (s *Server) admit(tcp *net.TCPConn, l *listener) (*Conn, error) {
	if err := setBufferSizes(tcp, &s.limits); err != nil {
		return nil, err
	}
	c, err := newConn(tcp, l.Name, &s.limits, &s.pool)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, net.ErrClosed
	}
	if refusal := s.census.add(c, &s.limits, &l.Endpoint); refusal != nil {
		return nil, refusal
	}
	return c, nil
}

func (s *Server) report(listener string, peer netip.AddrPort, cause error) {
	if refusal, ok := errors.AsType[*Refusal](cause); ok {
		s.peerLog.Warn("closed a connection: "+refusal.Cause, "listener", listener, "peer", peer, "detail", refusal.Detail)
		return
	}
	s.log.Debug("connection ended", "listener", listener, "peer", peer, "cause", cause)
}
