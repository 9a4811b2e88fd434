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
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/internal/preflight"
	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/sched"
)

// acceptRetryDelay gives descriptors time to come back when accept runs out of them.
const acceptRetryDelay = 50 * time.Millisecond

// Server accepts connections and runs a Session on each.
type Server struct {
	limits     Limits
	log        *slog.Logger
	peerLog    *ratelog.Logger
	pool       pool
	allowances allowances
	unread     *backlog // of replies that wait for their peers
	waiting    waitingMemory
	listeners  []*listener
	running    sync.WaitGroup
	accepting  atomic.Int32 // how many listeners
	pacer      Pacer
	stopped    context.Context
	stop       context.CancelFunc

	sendfileRefused sync.Once

	mu       sync.Mutex // guards the fields below
	counts   connCounts
	admitted uint64
}

// Bind takes the endpoints' addresses. Connections are refused until Listen, so that clients go to another broker.
func Bind(ctx context.Context, endpoints []Endpoint, limits Limits, log *slog.Logger) (*Server, error) {
	s := &Server{
		limits:     limits,
		log:        log,
		peerLog:    ratelog.New(log),
		pool:       pool{limit: limits.MaxQueuedBytes},
		allowances: newAllowances(limits.MaxHandlingBytes),
		unread: newBacklog(limits.MaxUnreadBytes,
			Refuse("reply not read", "replies that wait to be read have used up millrace.max.unread.reply.bytes")),
		waiting: waitingMemory{limit: limits.MaxWaitingBytes},
		counts:  newConnCounts(),
	}
	s.stopped, s.stop = context.WithCancel(context.Background())
	for _, endpoint := range endpoints {
		socket, err := preflight.Bind(ctx, endpoint.Name, endpoint.Host, endpoint.Port)
		if err != nil {
			s.Close()
			return nil, err
		}
		s.listeners = append(s.listeners, &listener{Endpoint: endpoint, socket: socket})
	}
	return s, nil
}

// Listen lets connections in, which wait in the backlog until Serve. It is safe to repeat.
func (s *Server) Listen() error {
	for _, l := range s.listeners {
		if err := l.listen(&s.limits); err != nil {
			return err
		}
	}
	return nil
}

// Addr returns the address to which the named listener is bound.
func (s *Server) Addr(name string) netip.AddrPort {
	for _, l := range s.listeners {
		if l.Name == name {
			return l.socket.Addr()
		}
	}
	return netip.AddrPort{}
}

// Serve starts accepting, after Listen, and returns at once.
func (s *Server) Serve(open func(*Conn) Session) {
	for _, l := range s.listeners {
		s.accepting.Add(1)
		s.running.Go(func() {
			defer s.accepting.Add(-1)
			s.accept(l, open)
		})
	}
}

// Close ends every connection and waits for their sessions. It is safe to repeat.
func (s *Server) Close() {
	s.stop()
	s.closeListeners()
	for _, c := range s.connections() {
		c.End(net.ErrClosed)
	}
	s.running.Wait()
}

func (s *Server) closeListeners() {
	for _, l := range s.listeners {
		l.close()
	}
}

func (s *Server) connections() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.counts.conns))
}

func (s *Server) accept(l *listener, open func(*Conn) Session) {
	departures := departures{server: s}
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
		if _, full := errors.AsType[*RefusalError](err); full && departures.clear() {
			c, err = s.admit(tcp, l)
		}
		if err != nil {
			s.report(l.Name, addrPort(tcp.RemoteAddr()), err)
			_ = tcp.Close() // nothing was written
			continue
		}
		hold, wait := s.pace(c, l)
		s.running.Go(func() {
			var err error
			if hold > 0 {
				err = c.refuseAfter(hold)
			} else {
				err = c.run(open(c))
			}
			s.mu.Lock()
			s.counts.remove(c)
			s.mu.Unlock()
			s.report(c.Listener, c.Peer, err)
		})
		if wait > 0 {
			_ = sched.Sleep(s.stopped, wait) // the next accept finds out
		}
	}
}

func (s *Server) admit(tcp *net.TCPConn, l *listener) (*Conn, error) {
	c, err := s.newConn(tcp, l.Name)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped.Err() != nil { // asked under the lock, so that Close misses no connection
		return nil, net.ErrClosed
	}
	if refusal := s.counts.add(c, &s.limits, &l.Endpoint); refusal != nil {
		return nil, refusal
	}
	s.admitted++
	c.Serial = s.admitted
	return c, nil
}

func (s *Server) reportSendfileRefused(cause error) {
	s.sendfileRefused.Do(func() {
		s.log.Warn("sendfile is refused, so records are copied to consumers, which takes more CPU", "error", cause)
	})
}

func (s *Server) report(listener string, peer netip.AddrPort, cause error) {
	if refusal, ok := errors.AsType[*RefusalError](cause); ok {
		s.peerLog.Warn("closed a connection: "+refusal.Cause, "listener", listener, "peer", peer, "detail", refusal.Detail)
		return
	}
	s.log.Debug("connection ended", "listener", listener, "peer", peer, "cause", cause)
}
