package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) offsetDelete(c *call, req *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	resp := kmsg.NewPtrOffsetDeleteResponse()
	if err := c.authorizeGroup(kmsg.ACLOperationDelete, req.Group); err != nil {
		resp.ErrorCode = errcode.Of(err)
		return resp
	}
	var partitions, denied []kafka.Partition
	for _, topic := range req.Topics {
		list := &partitions
		if c.authorizeTopic(kmsg.ACLOperationRead, topic.Topic) != nil {
			list = &denied
		}
		for _, p := range topic.Partitions {
			*list = append(*list, kafka.Partition{Topic: topic.Topic, Index: p.Partition})
		}
	}
	partitions = withoutRepeats(partitions)
	errs, err := s.Groups.DeleteOffsets(c.ctx, req.Group, partitions)
	resp.ErrorCode = errcode.Of(err)
	if err != nil {
		return resp
	}
	for _, p := range withoutRepeats(denied) {
		partitions = append(partitions, p)
		errs = append(errs, kerr.TopicAuthorizationFailed)
	}
	for i, p := range partitions {
		if i == 0 || p.Topic != partitions[i-1].Topic {
			resp.Topics = append(resp.Topics, kmsg.OffsetDeleteResponseTopic{Topic: p.Topic})
		}
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteResponseTopicPartition{
			Partition: p.Index, ErrorCode: errcode.Of(errs[i]),
		})
	}
	return resp
}
