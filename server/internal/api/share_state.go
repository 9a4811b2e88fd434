package api

import "github.com/twmb/franz-go/pkg/kmsg"

// shareState answers the five requests that brokers send to a share coordinator.
func (s *Server) shareState(c *call, req kmsg.Request) kmsg.Response {
	return s.Shares.Answer(c.ctx, req)
}
