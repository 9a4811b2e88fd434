package api

import (
	"context"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/network"
)

// declaration is all that the broker knows of one kind of request. Every
// version from oldest to newest is served.
type declaration struct {
	key            kmsg.Key
	oldest, newest int16
	// needs keeps the request from being advertised until the cluster offers these features.
	needs    kafka.Features
	maxBytes int
	rule     rule
	// waits says that the handler spends its time waiting for others, which no request quota is charged for.
	waits bool

	// One of these two is set. A stream handler decodes and replies by itself, without allocating.
	answer answerer
	stream func(s *session, header wire.Header, body []byte) error

	firstFlexible int16
	errorCodes    func() codePaths // of the response
}

// answerer returns the response to a request's body, or why the connection must end.
type answerer func(s *Server, c *call, body []byte) (kmsg.Response, error)

// orHangUp adapts a handler that has no response for some requests.
func orHangUp[Req kmsg.Request, Resp kmsg.Response](handle func(*Server, *call, Req) (Resp, error)) answerer {
	return func(s *Server, c *call, body []byte) (kmsg.Response, error) {
		s.awaitFirstUpdate(c)
		decoded, err := s.decode(c, body)
		if err != nil {
			return nil, err
		}
		req, _ := decoded.(Req)
		if refusal := c.refusal(req); refusal != nil {
			return refusal, nil
		}
		c.decoded = c.stopwatch.elapsed()
		resp, err := handle(s, c, req)
		if err != nil {
			return nil, err
		}
		resp.SetVersion(c.Version)
		return resp, nil
	}
}

// always adapts a handler that answers whatever decodes.
func always[Req kmsg.Request, Resp kmsg.Response](handle func(*Server, *call, Req) Resp) answerer {
	return orHangUp(func(s *Server, c *call, req Req) (Resp, error) { return handle(s, c, req), nil })
}

func malformed(header wire.Header, cause error) error {
	return network.Refuse("malformed request", "%s v%d: %w", header.Key.Name(), header.Version, cause)
}

func (s *Server) find(key kmsg.Key, version int16) (*declaration, error) {
	api := s.apis[key]
	if api == nil {
		return nil, network.Refuse("unknown request", "key %d is not a request that this broker serves", key)
	}
	// A client may open with an ApiVersions newer than ours, and is then told what we have.
	if version < api.oldest || (version > api.newest && key != kmsg.ApiVersions) {
		return nil, network.Refuse("unsupported request version", "%s v%d; the newest is v%d", key.Name(), version, api.newest)
	}
	return api, nil
}

func firstFlexible(key kmsg.Key) int16 {
	req := key.Request()
	for version := range req.MaxVersion() + 1 {
		req.SetVersion(version)
		if req.IsFlexible() {
			return version
		}
	}
	return math.MaxInt16
}

// firstUpdateWait is how long a broker that has just started holds a
// request back, rather than say that the cluster has no brokers or topics.
const firstUpdateWait = 2 * time.Second

// awaitFirstUpdate lets pass handshakes and the requests that run the cluster, which bring that update.
func (s *Server) awaitFirstUpdate(c *call) {
	updated := func() bool { return len(s.Metadata.Brokers()) > 0 }
	if c.inProcess || c.rule == anyone || c.rule == brokersOnly || updated() {
		return
	}
	ctx, cancel := context.WithTimeout(c.ctx, firstUpdateWait)
	defer cancel()
	began := time.Now()
	_ = s.Metadata.Await(ctx, updated) // clients retry an empty answer
	c.stopwatch.discount(time.Since(began))
}
