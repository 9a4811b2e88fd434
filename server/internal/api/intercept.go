package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/network"
)

// Interceptor lets a test delay and fail the requests of one connection. It is called on that connection's goroutine.
type Interceptor interface {
	// Begin precedes each request. An error ends the connection.
	Begin(key kmsg.Key) error
	// Check is asked where the ACLs are, so its error is answered as a denial is: in the right field, and with nothing done.
	// The topic is empty for any other kind of resource, and is valid only during the call.
	Check(topic string) error
}

// interceptorFor returns nil for a connection that is left alone.
func (s *Server) interceptorFor(conn *network.Conn) Interceptor {
	if s.Intercept == nil {
		return nil
	}
	return s.Intercept(conn)
}

func (c *call) intercepted(topic string) error {
	if c.interceptor == nil {
		return nil
	}
	return c.interceptor.Check(topic)
}
