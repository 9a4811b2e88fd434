package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

func (s *Server) stopReplica(c *call, req *kmsg.StopReplicaRequest) (*kmsg.StopReplicaResponse, error) {
	var stops []replica.Stop
	for _, topic := range req.Topics {
		add := func(index, leaderEpoch int32, remove bool) {
			stops = append(stops, replica.Stop{
				Partition: kafka.Partition{Topic: topic.Topic, Index: index}, LeaderEpoch: leaderEpoch, Delete: remove,
			})
		}
		if req.Version == 0 {
			topic.Partitions = []int32{topic.Partition}
		}
		for _, index := range topic.Partitions {
			add(index, -1, req.DeletePartitions)
		}
		for _, state := range topic.PartitionStates {
			add(state.Partition, state.LeaderEpoch, state.Delete)
		}
	}
	from := c.controlOrigin(req.ControllerID, req.ControllerEpoch, req.BrokerEpoch)
	code, err := controlOutcome(c, s.Control.StopReplica(from, stops))
	resp := kmsg.NewPtrStopReplicaResponse()
	resp.ErrorCode = code
	if code != 0 || err != nil {
		return resp, err
	}
	for _, stop := range stops {
		resp.Partitions = append(resp.Partitions,
			kmsg.StopReplicaResponsePartition{Topic: stop.Partition.Topic, Partition: stop.Partition.Index, ErrorCode: errcode.Of(stop.Err)})
	}
	return resp, nil
}
