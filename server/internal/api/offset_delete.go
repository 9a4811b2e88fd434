package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) offsetDelete(c *call, req *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	var partitions []engine.Partition
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			partitions = append(partitions, engine.Partition{Topic: topic.Topic, Index: p.Partition})
		}
	}
	partitions = withoutRepeats(partitions)
	resp := kmsg.NewPtrOffsetDeleteResponse()
	errs, err := s.Groups.DeleteOffsets(c.ctx, req.Group, partitions)
	if resp.ErrorCode = errcode.Of(err); err != nil {
		return resp
	}
	for i, p := range partitions {
		if i == 0 || p.Topic != partitions[i-1].Topic {
			resp.Topics = append(resp.Topics, kmsg.OffsetDeleteResponseTopic{Topic: p.Topic})
		}
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Index, ErrorCode: errcode.Of(errs[i])})
	}
	return resp
}
