package voter

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/sched"
)

const (
	// maxConnections leaves room for the two of each of a thousand brokers.
	maxConnections = 4096
	// maxStrangers bounds those that have not been admitted yet. The oldest makes way for a new one.
	maxStrangers = 256
	// tlsHandshake is the first byte of TLS, and of no frame.
	tlsHandshake = 0x16
)

var errNotYet = errors.New("its node has no presence here yet, or this voter's etcd does not run")

// port is the controller listener. It finds out who is there and what for, and passes the connection on.
type port struct {
	voter    *Voter
	listener net.Listener
	refusals *ratelog.Logger

	mu        sync.Mutex
	strangers []net.Conn
}

func listen(ctx context.Context, v *Voter) (*port, error) {
	l := v.settings.Listener
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(l.Host, strconv.Itoa(l.Port)))
	if err != nil {
		return nil, err
	}
	return &port{voter: v, listener: netutil.LimitListener(listener, maxConnections), refusals: ratelog.New(v.log)}, nil
}

func (p *port) close() { _ = p.listener.Close() } // Nothing is lost if that fails.

func (p *port) accept() {
	for v := p.voter; v.alive.Err() == nil; {
		raw, err := p.listener.Accept()
		if err != nil {
			_ = sched.Sleep(v.alive, tick) // Descriptors may come free.
			continue
		}
		p.meet(raw)
		v.running.Go(func() {
			err := p.handle(newVisit(v.alive, raw))
			if _, quiet := errors.AsType[net.Error](err); err != nil && !quiet && !errors.Is(err, io.EOF) && !errors.Is(err, errNotYet) {
				p.refusals.Warn("refused a connection to the controller listener", "from", raw.RemoteAddr().String(), "error", err)
			}
		})
	}
}

func (p *port) meet(stranger net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.strangers = append(p.strangers, stranger); len(p.strangers) > maxStrangers {
		_ = p.strangers[0].Close() // Its goroutine finds out.
		p.strangers = slices.Delete(p.strangers, 0, 1)
	}
}

func (p *port) forget(stranger net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.strangers = slices.DeleteFunc(p.strangers, func(other net.Conn) bool { return other == stranger })
}

// handle returns when the connection has been closed.
func (p *port) handle(visit *visit) error {
	defer visit.end()
	v, credentials := p.voter, p.voter.options.Dialer.Guard.Credentials()
	conn, holder, err := p.secure(visit, credentials)
	var purpose quorum.Purpose
	if err == nil && holder == nil {
		purpose, err = p.welcome(conn, credentials)
	}
	p.forget(visit.Conn)
	if err = errors.Join(err, visit.SetDeadline(time.Time{})); err != nil {
		return err
	}
	switch m := v.member.Load(); {
	case purpose == quorum.ForPresence:
		return v.host(visit.open, conn)
	case purpose == quorum.ForCall:
		return v.takeCall(visit.open, conn)
	case m == nil:
		return errNotYet
	case holder != nil:
		if err := v.admitPeer(holder.Hello); err != nil {
			return err
		}
		defer context.AfterFunc(holder.present, visit.end)()
		m.peers.hand(conn)
	default:
		m.clients.hand(conn)
	}
	<-visit.open.Done()
	return nil
}

// secure does the handshake, if there is one. A raft connection has the holder of its ticket.
func (p *port) secure(visit *visit, credentials quorum.Credentials) (conn net.Conn, holder *guest, err error) {
	first, err := visit.peek()
	switch {
	case err != nil:
		return nil, nil, err
	case first != tlsHandshake && credentials.ServerTLS() != nil:
		return nil, nil, errors.New("it has no TLS, and this quorum is secured")
	case first != tlsHandshake:
		return visit, nil, nil
	}
	secured := tls.Server(visit, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if !strings.HasSuffix(hello.ServerName, quorum.TicketSuffix) {
			if config := credentials.ServerTLS(); config != nil {
				return config, nil
			}
			return nil, errors.New("it has TLS, and this quorum is not secured")
		}
		holders := p.voter.guests.where(func(g guest) bool { return g.ticketName == hello.ServerName })
		if len(holders) == 0 {
			return nil, errNotYet
		}
		holder = &holders[0]
		return quorum.MutualTLS(holder.Ticket)
	}})
	err = secured.Handshake()
	return quorum.Abrupt{Conn: secured, Raw: visit}, holder, err
}

// welcome reads the greeting and answers it.
func (p *port) welcome(conn net.Conn, credentials quorum.Credentials) (quorum.Purpose, error) {
	v := p.voter
	purpose, err := quorum.ReadGreeting(conn)
	if err != nil {
		return "", err
	}
	if credentials.Stores != nil {
		secured := conn.(quorum.Abrupt).Conn.(*tls.Conn)
		if err := v.admit(credentials.Stores, secured.ConnectionState().PeerCertificates, conn.RemoteAddr()); err != nil {
			_ = quorum.Send(conn, quorum.Welcome{Refusal: err.Error()})
			return "", err
		}
	}
	var welcome quorum.Welcome
	switch purpose {
	case quorum.ForStore:
		_, err = v.storeMember()
	case quorum.ForCall, quorum.ForPresence:
	default:
		err = errors.New("this release does not know what the connection is for")
	}
	if welcome.Lineage = v.lineage(); err != nil {
		welcome.Refusal = err.Error()
		_ = quorum.Send(conn, welcome)
		return "", errNotYet
	}
	return purpose, quorum.Send(conn, welcome)
}

// visit is an accepted connection. Whoever closes it ends open, and the other way round.
type visit struct {
	net.Conn
	unread io.Reader
	open   context.Context
	end    context.CancelFunc
}

func newVisit(ctx context.Context, conn net.Conn) *visit {
	v := &visit{Conn: conn, unread: conn}
	v.open, v.end = context.WithCancel(ctx)
	context.AfterFunc(v.open, func() { _ = conn.Close() })
	return v
}

// peek begins the time for the greeting, and returns the first byte.
func (v *visit) peek() (byte, error) {
	first := make([]byte, 1)
	if err := v.SetDeadline(time.Now().Add(quorum.GreetingTime)); err != nil {
		return 0, err
	}
	_, err := io.ReadFull(v.Conn, first)
	v.unread = io.MultiReader(bytes.NewReader(first), v.Conn)
	return first[0], err
}

func (v *visit) Read(p []byte) (int, error) { return v.unread.Read(p) }

func (v *visit) Close() error {
	v.end()
	return nil
}
