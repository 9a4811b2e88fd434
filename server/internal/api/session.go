package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/auth/login"
	"github.com/millrace-broker/millrace/server/internal/delivery"
	"github.com/millrace-broker/millrace/server/internal/late"
	"github.com/millrace-broker/millrace/server/internal/network"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

// session is the protocol's state on one connection.
type session struct {
	*Server
	conn     *network.Conn
	producer *producer      // nil unless this turn has had a Produce
	consumer *consumer      // nil until the first Fetch
	sharer   *delivery.Conn // nil until the first ShareFetch or ShareAcknowledge
	login    *login.SASL    // nil without SASL

	spareProducer network.Scratch[producer]
	spareReplier  network.Scratch[replier]
	refusals      late.Refusals

	// What Admit found out about the frame that Serve gets next.
	api      *declaration
	flexible bool
	// call is the request being served.
	call        call
	interceptor Interceptor // nil but in tests
}

// Open returns the session for a new connection.
func (s *Server) Open(conn *network.Conn) network.Session {
	return &session{Server: s, conn: conn, login: s.Logins.Secure(conn), interceptor: s.interceptorFor(conn)}
}

func (s *session) Admit(size int, key, version int16) (err error) {
	if s.login != nil {
		if err := s.login.Admit(size, kmsg.Key(key)); err != nil || s.login.Bare() {
			return err
		}
	}
	if s.api, err = s.find(kmsg.Key(key), version); err != nil {
		return err
	}
	if limit := s.api.sizeLimit(s.MaxHandlingBytes); size > limit {
		return network.Refuse("request too large", "%d bytes, and the limit for %s is %d", size, s.api.key.Name(), limit)
	}
	s.flexible = version >= s.api.firstFlexible
	return nil
}

func (s *session) Serve(frame []byte) error {
	if err := s.serveFrame(frame); err != nil || !s.refusals.MustClose() {
		return err
	}
	if err := s.sendReplies(); err != nil {
		return err
	}
	return network.Refuse("requests that may be late", "their sender seems to have given the connection up")
}

func (s *session) sendReplies() error {
	if err := s.EndTurn(); err != nil {
		return err
	}
	return s.conn.Writer().Flush()
}

func (s *session) serveFrame(frame []byte) error {
	if s.login.Bare() {
		return s.serveBareMessage(frame)
	}
	header, body, err := wire.ReadHeader(frame, s.flexible)
	if err != nil {
		return malformed(header, err)
	}
	if header.Key != kmsg.Produce {
		// This request may wait, so what is ready leaves first.
		if err := s.sendReplies(); err != nil {
			return err
		}
	}
	// Admit has checked too, but a request may be sent slowly.
	if err := s.login.CheckExpiry(header.Key); err != nil {
		return err
	}
	s.call = call{
		Header: header, ctx: s.conn.Context(), conn: s.conn, listener: s.conn.Listener, peer: s.conn.Peer, rule: s.api.rule,
		principal: s.conn.Principal, viaToken: s.login.ViaToken(), loggingIn: s.login.Proving(), acls: s.ACLs, peerLog: s.peerLog,
		origin: late.Conn{
			Serial: s.conn.Serial, Opened: s.conn.Opened(), Refusals: &s.refusals,
			Greeted: s.call.conn != nil, // which the first request sets
		},
	}
	defer func() { s.call.ClientID = "" }() // which points into the frame
	if s.interceptor != nil {
		s.call.interceptor = s.interceptor
		if err := s.interceptor.Begin(header.Key); err != nil {
			return err
		}
	}
	if s.api.stream != nil {
		return s.api.stream(s, header, body)
	}
	if s.login != nil && changesLogins(header.Key) {
		return s.serveBeforeRevoking(header, body)
	}
	return s.serveCall(header, body)
}

func (s *session) serveCall(header wire.Header, body []byte) error {
	began := stats.Now()
	s.call.stopwatch = startStopwatch(s.requestMeter())
	resp, err := s.answer(header, body)
	s.conn.EndWait()
	if err != nil {
		return err
	}
	s.chargeRequest(resp)
	s.countAnswer(resp, began)
	if err := s.reply(header, resp); err != nil || !s.conn.Reserved() {
		return err
	}
	return s.conn.Flush()
}

func (s *session) reply(header wire.Header, resp kmsg.Response) error {
	w := s.conn.Writer()
	frame := resp.AppendTo(wire.AppendResponseHeader(w.Begin(), header.Key, header.CorrelationID, resp.IsFlexible()))
	if frame == nil {
		return network.Refuse("unanswerable request", "the response to %s would hold a string that is too long", header.Key.Name())
	}
	w.End(frame)
	return nil
}

func (s *session) answer(header wire.Header, body []byte) (kmsg.Response, error) {
	if header.Version > s.api.newest {
		return s.apiVersionsTooNew(), nil
	}
	return s.api.answer(s.Server, &s.call, body)
}

func (s *session) EndTurn() error {
	if s.producer == nil {
		return nil
	}
	err := s.producer.commit()
	s.producer = nil
	return err
}

func (s *session) Close() {
	s.login.Close()
	if s.consumer != nil {
		s.consumer.reader.Close()
	}
	if s.sharer != nil {
		s.sharer.Close()
	}
}
