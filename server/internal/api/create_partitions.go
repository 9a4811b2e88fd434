package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/admin"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) createPartitions(c *call, req *kmsg.CreatePartitionsRequest) *kmsg.CreatePartitionsResponse {
	var extensions []admin.Extension
	positions := map[string]int{}
	for _, topic := range req.Topics {
		if i, repeated := positions[topic.Topic]; repeated {
			extensions[i].Err = errRepeatedTopic
			continue
		}
		extension := admin.Extension{
			Topic: topic.Topic, Total: int(topic.Count), Err: c.authorizeTopic(kmsg.ACLOperationAlter, topic.Topic),
		}
		if topic.Assignment != nil {
			extension.Replicas = make([][]int32, len(topic.Assignment))
		}
		for i, placed := range topic.Assignment {
			extension.Replicas[i] = placed.Replicas
		}
		positions[topic.Topic] = len(extensions)
		extensions = append(extensions, extension)
	}
	if s.Controller.Active() {
		s.Admin.ExtendTopics(c.ctx, extensions, req.ValidateOnly, s.mutationCharge(c))
	} else {
		for i := range extensions {
			extensions[i].Err = kerr.NotController
		}
	}

	wait, cancel := c.within(req.TimeoutMillis)
	defer cancel()
	resp := kmsg.NewPtrCreatePartitionsResponse()
	for _, e := range extensions {
		if e.Err == nil && !req.ValidateOnly {
			e.Err = cmp.Or(s.Admin.AwaitLeaders(wait, e.Topic, e.Total), unawaited(req.TimeoutMillis))
		}
		resp.Topics = append(resp.Topics,
			kmsg.CreatePartitionsResponseTopic{Topic: e.Topic, ErrorCode: errcode.Of(e.Err), ErrorMessage: errcode.Message(e.Err)})
	}
	return resp
}
