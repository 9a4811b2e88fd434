package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) alterReplicaLogDirs(c *call, req *kmsg.AlterReplicaLogDirsRequest) *kmsg.AlterReplicaLogDirsResponse {
	resp := kmsg.NewPtrAlterReplicaLogDirsResponse()
	denial := c.authorizeCluster(kmsg.ACLOperationAlter)
	for _, dir := range req.Dirs {
		for _, topic := range dir.Topics {
			answers := kmsg.AlterReplicaLogDirsResponseTopic{Topic: topic.Topic}
			for _, index := range topic.Partitions {
				err := denial
				if err == nil {
					err = s.moveLog(kafka.Partition{Topic: topic.Topic, Index: index}, dir.Dir)
				}
				answers.Partitions = append(answers.Partitions,
					kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: index, ErrorCode: errcode.Of(err)})
			}
			resp.Topics = append(resp.Topics, answers)
		}
	}
	return resp
}

func (s *Server) moveLog(id kafka.Partition, dir string) error {
	if kafka.CheckTopic(id.Topic) != nil {
		return kerr.UnknownTopicOrPartition
	}
	err := s.Replicas.MoveLog(id, dir)
	if errors.Is(err, kerr.ReplicaNotAvailable) && s.Metadata.Partition(id) == nil {
		return kerr.UnknownTopicOrPartition // for which tools do not ask again
	}
	return err
}
