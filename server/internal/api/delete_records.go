package api

import (
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

func (s *Server) deleteRecords(c *call, req *kmsg.DeleteRecordsRequest) *kmsg.DeleteRecordsResponse {
	type deletion struct {
		partition *replica.Partition
		offset    int64
		answer    *kmsg.DeleteRecordsResponseTopicPartition
	}
	var started []deletion
	resp := kmsg.NewPtrDeleteRecordsResponse()
	for _, topic := range req.Topics {
		answers := make([]kmsg.DeleteRecordsResponseTopicPartition, len(topic.Partitions))
		for i, ask := range topic.Partitions {
			partition, offset, err := s.startDeletion(c, kafka.Partition{Topic: topic.Topic, Index: ask.Partition}, ask.Offset)
			answers[i] = kmsg.DeleteRecordsResponseTopicPartition{Partition: ask.Partition, LowWatermark: -1, ErrorCode: errcode.Of(err)}
			if err == nil {
				started = append(started, deletion{partition, offset, &answers[i]})
			}
		}
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic, Partitions: answers})
	}
	deadline := time.Now().Add(time.Duration(req.TimeoutMillis) * time.Millisecond)
	for _, d := range started {
		low, err := d.partition.AwaitDeletion(c.ctx, d.offset, deadline)
		d.answer.LowWatermark, d.answer.ErrorCode = low, errcode.Of(err)
	}
	return resp
}

func (s *Server) startDeletion(c *call, id kafka.Partition, offset int64) (*replica.Partition, int64, error) {
	if err := c.authorizeTopic(kmsg.ACLOperationDelete, id.Topic); err != nil {
		return nil, 0, err
	}
	partition, err := s.Replicas.Partition(id)
	if err != nil {
		return nil, 0, err
	}
	if metadata.IsInternal(id.Topic) {
		return nil, 0, kerr.InvalidTopicException
	}
	offset, err = partition.DeleteRecords(offset)
	return partition, offset, err
}
