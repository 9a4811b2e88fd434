package api

import (
	"cmp"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) offsetForLeaderEpoch(c *call, req *kmsg.OffsetForLeaderEpochRequest) *kmsg.OffsetForLeaderEpochResponse {
	resp := kmsg.NewPtrOffsetForLeaderEpochResponse()
	isBroker := c.permitsCluster(kmsg.ACLOperationClusterAction)
	for _, topic := range req.Topics {
		var denial error
		if !isBroker {
			denial = c.authorizeTopic(kmsg.ACLOperationDescribe, topic.Topic)
		}
		answers := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		for _, ask := range topic.Partitions {
			end := wire.EpochEnd{Epoch: -1, EndOffset: -1}
			partition, err := s.Replicas.Partition(kafka.Partition{Topic: topic.Topic, Index: ask.Partition})
			if err = cmp.Or(denial, err); err == nil {
				end, err = partition.EpochEnd(ask.CurrentLeaderEpoch, ask.LeaderEpoch)
			}
			answers.Partitions = append(answers.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: ask.Partition, ErrorCode: errcode.Of(err), LeaderEpoch: end.Epoch, EndOffset: end.EndOffset,
			})
		}
		resp.Topics = append(resp.Topics, answers)
	}
	return resp
}
