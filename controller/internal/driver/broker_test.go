package driver_test

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/wire"
)

// modelBroker answers control requests by the rules of a Kafka 3.9 broker.
type modelBroker struct {
	session    store.Store // Nil once it is dead.
	epoch      int64
	firstEpoch int64
	stopping   bool
	says       znode.Broker                 // What its registration states beyond Kafka's keys.
	deaf       bool                         // It is registered, and answers nothing.
	ends       map[kafka.Partition]modelEnd // They survive a restart.

	logs     map[kafka.Partition]kafka.TopicID // The topic id of each log. They survive a restart.
	failed   map[kafka.Partition]bool
	replicas map[kafka.Partition]kmsg.LeaderAndISRRequestTopicPartition
	metadata map[kafka.Partition]kmsg.UpdateMetadataRequestTopicPartition
	peers    []int32
}

// modelEnd is what a broker says of a log's end.
type modelEnd struct {
	offset int64
	denied bool
	wire.LogReport
}

func newModelBroker(session store.Store, epoch int64, earlierLife *modelBroker) *modelBroker {
	b := &modelBroker{
		session: session, epoch: epoch, firstEpoch: epoch, logs: map[kafka.Partition]kafka.TopicID{}, failed: map[kafka.Partition]bool{},
		replicas: map[kafka.Partition]kmsg.LeaderAndISRRequestTopicPartition{},
		metadata: map[kafka.Partition]kmsg.UpdateMetadataRequestTopicPartition{},
		ends:     map[kafka.Partition]modelEnd{},
	}
	if earlierLife != nil {
		b.logs, b.ends = earlierLife.logs, earlierLife.ends
	}
	return b
}

func (b *modelBroker) live() bool { return b != nil && b.session != nil }

func (b *modelBroker) handle(req kmsg.Request) kmsg.Response {
	stale := kerr.StaleBrokerEpoch.Code
	switch req := req.(type) {
	case *kmsg.UpdateMetadataRequest:
		if req.BrokerEpoch < b.epoch {
			return &kmsg.UpdateMetadataResponse{ErrorCode: stale}
		}
		return b.updateMetadata(req)
	case *kmsg.LeaderAndISRRequest:
		if req.BrokerEpoch < b.epoch {
			return &kmsg.LeaderAndISRResponse{ErrorCode: stale}
		}
		return b.leaderAndISR(req)
	case *kmsg.StopReplicaRequest:
		if req.BrokerEpoch < b.epoch {
			return &kmsg.StopReplicaResponse{ErrorCode: stale}
		}
		return b.stopReplica(req)
	case *kmsg.ListOffsetsRequest:
		return b.listOffsets(req)
	}
	panic("not a control request")
}

func (b *modelBroker) listOffsets(req *kmsg.ListOffsetsRequest) kmsg.Response {
	resp := &kmsg.ListOffsetsResponse{}
	for _, topic := range req.Topics {
		answers := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		for _, asked := range topic.Partitions {
			p := kafka.Partition{Topic: topic.Topic, Index: asked.Partition}
			end := b.ends[p]
			answer := kmsg.ListOffsetsResponseTopicPartition{Partition: p.Index, Offset: end.offset}
			switch {
			case end.denied:
				answer.ErrorCode = kerr.TopicAuthorizationFailed.Code
			case b.failed[p]:
				answer.ErrorCode = kerr.KafkaStorageError.Code
			case b.says.LastStop != znode.StopUnstated:
				end.AddTo(&answer.UnknownTags)
			}
			answers.Partitions = append(answers.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, answers)
	}
	return resp
}

func (b *modelBroker) updateMetadata(req *kmsg.UpdateMetadataRequest) kmsg.Response {
	b.peers = nil
	for _, peer := range req.LiveBrokers {
		b.peers = append(b.peers, peer.ID)
	}
	for _, topic := range req.TopicStates {
		for _, state := range topic.PartitionStates {
			p := kafka.Partition{Topic: topic.Topic, Index: state.Partition}
			if b.metadata[p] = state; state.Leader == -2 {
				delete(b.metadata, p)
			}
		}
	}
	return &kmsg.UpdateMetadataResponse{}
}

func (b *modelBroker) leaderAndISR(req *kmsg.LeaderAndISRRequest) kmsg.Response {
	resp := &kmsg.LeaderAndISRResponse{}
	for _, topic := range req.TopicStates {
		results := kmsg.LeaderAndISRResponseTopic{TopicID: topic.TopicID}
		for _, state := range topic.PartitionStates {
			p := kafka.Partition{Topic: topic.Topic, Index: state.Partition}
			result := kmsg.LeaderAndISRResponseTopicPartition{Partition: p.Index}
			id, onDisk := b.logs[p]
			switch current, known := b.replicas[p]; {
			case b.failed[p]:
				result.ErrorCode = kerr.KafkaStorageError.Code
			case onDisk && id != topic.TopicID:
				result.ErrorCode = kerr.InconsistentTopicID.Code
			case known && state.LeaderEpoch <= current.LeaderEpoch:
				result.ErrorCode = kerr.StaleControllerEpoch.Code
			default:
				b.logs[p], b.replicas[p] = topic.TopicID, state
			}
			results.Partitions = append(results.Partitions, result)
		}
		resp.Topics = append(resp.Topics, results)
	}
	return resp
}

func (b *modelBroker) stopReplica(req *kmsg.StopReplicaRequest) kmsg.Response {
	resp := &kmsg.StopReplicaResponse{}
	for _, topic := range req.Topics {
		for _, state := range topic.PartitionStates {
			p := kafka.Partition{Topic: topic.Topic, Index: state.Partition}
			result := kmsg.StopReplicaResponsePartition{Topic: p.Topic, Partition: p.Index}
			switch {
			case b.failed[p]:
				result.ErrorCode = kerr.KafkaStorageError.Code
			case state.LeaderEpoch >= 0 && state.LeaderEpoch < b.replicas[p].LeaderEpoch:
				result.ErrorCode = kerr.FencedLeaderEpoch.Code
			case state.Delete:
				delete(b.logs, p)
				delete(b.replicas, p)
			}
			resp.Partitions = append(resp.Partitions, result)
		}
	}
	return resp
}
