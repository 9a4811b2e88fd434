package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) describeProducers(c *call, req *kmsg.DescribeProducersRequest) *kmsg.DescribeProducersResponse {
	resp := kmsg.NewPtrDescribeProducersResponse()
	described := map[kafka.Partition]bool{} // repeating one must not multiply the answer
	for _, t := range req.Topics {
		topic := kmsg.DescribeProducersResponseTopic{Topic: t.Topic}
		var refusal error = kerr.InvalidTopicException
		if kafka.CheckTopic(t.Topic) == nil {
			refusal = c.authorizeTopic(kmsg.ACLOperationRead, t.Topic)
		}
		for _, index := range t.Partitions {
			result := kmsg.DescribeProducersResponseTopicPartition{Partition: index, ErrorCode: errcode.Of(refusal)}
			id := kafka.Partition{Topic: t.Topic, Index: index}
			if described[id] {
				continue
			}
			if refusal == nil {
				producers, err := s.activeProducers(id)
				result.ActiveProducers, result.ErrorCode = producers, errcode.Of(err)
				if err == nil {
					described[id] = true
				}
			}
			topic.Partitions = append(topic.Partitions, result)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// activeProducers answers for a follower too, as tools can ask any replica.
func (s *Server) activeProducers(id kafka.Partition) ([]kmsg.DescribeProducersResponseTopicPartitionActiveProducer, error) {
	if _, err := s.Replicas.Partition(id); err != nil {
		return nil, err
	}
	log, err := s.Engine.Log(id)
	if err != nil {
		return nil, err
	}
	var active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer
	for _, p := range log.Replica().Producers() {
		active = append(active, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: p.ID, ProducerEpoch: int32(p.Epoch), LastSequence: p.LastSequence, LastTimestamp: p.LastTimestampMs,
			CoordinatorEpoch: p.CoordinatorEpoch, CurrentTxnStartOffset: p.TxnFirstOffset,
		})
	}
	return active, nil
}
