package machine

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// duringDeletion stands for the leader in UpdateMetadata, and for the leader epoch in StopReplica,
// of a partition whose topic is being deleted.
const duringDeletion = -2

// maxRequestBytes keeps requests well below the 100 MiB that a broker accepts by default.
const maxRequestBytes = 16 << 20

// renderer builds the requests of one Drain.
type renderer struct {
	*Machine
	live      []*broker
	created   set[*partition]
	envelopes []Envelope
}

// batches splits partitions into runs that each fit in a request.
func batches(partitions []*partition) [][]*partition {
	const topicBytes, partitionBytes, replicaBytes = 32, 48, 4 // Upper bounds for all three requests.
	var runs [][]*partition
	start, size := 0, 0
	for i, p := range partitions {
		if size > maxRequestBytes {
			runs = append(runs, partitions[start:i])
			start, size = i, 0
		}
		if i == start || p.topic != partitions[i-1].topic {
			size += topicBytes + len(p.topic.name)
		}
		a := p.assignment
		size += partitionBytes + replicaBytes*(2*len(a.Replicas)+len(a.Adding)+len(a.Removing)+len(p.state.ISR))
	}
	return append(runs, partitions[start:])
}

func (r *renderer) leaderAndISR(to *broker, partitions []*partition) {
	if len(partitions) == 0 {
		return
	}
	for _, batch := range batches(partitions) {
		req := &kmsg.LeaderAndISRRequest{
			Version: r.Protocol().LeaderAndISR, ControllerID: r.settings.Broker, ControllerEpoch: r.settings.Epoch, BrokerEpoch: to.Epoch,
		}
		var leaders set[int32]
		for t, partitions := range perTopic(batch) {
			states := make([]kmsg.LeaderAndISRRequestTopicPartition, len(partitions))
			for i, p := range partitions {
				leaders.add(p.state.Leader)
				states[i] = r.replicaState(p, to.ID)
			}
			req.TopicStates = append(req.TopicStates, kmsg.LeaderAndISRRequestTopicState{
				Topic: t.name, TopicID: t.id, PartitionStates: states,
			})
		}
		for _, id := range leaders.take(cmp.Compare) {
			if leader := r.brokers[id]; leader != nil {
				req.LiveLeaders = r.appendLeader(req.LiveLeaders, leader)
			}
		}
		r.envelopes = append(r.envelopes, Envelope{To: to.ID, Request: req, Replaceable: true})
	}
}

func (r *renderer) replicaState(p *partition, replica int32) kmsg.LeaderAndISRRequestTopicPartition {
	// IsNew lets a broker with a failed directory create the log, which cannot have been in there.
	filling := slices.Contains(p.assignment.Adding, replica) && !slices.Contains(p.state.ISR, replica)
	state := kmsg.LeaderAndISRRequestTopicPartition{
		Partition: p.index, ControllerEpoch: p.state.ControllerEpoch,
		Leader: p.state.Leader, LeaderEpoch: p.state.LeaderEpoch, ISR: p.state.ISR, ZKVersion: p.state.Version,
		Replicas: p.assignment.Replicas, AddingReplicas: p.assignment.Adding, RemovingReplicas: p.assignment.Removing,
		IsNew: filling || r.created.has(p), LeaderRecoveryState: p.state.RecoveryState(),
	}
	if replica == p.state.Leader {
		markEligible(p.state, &state.UnknownTags)
	}
	return state
}

func (r *renderer) appendLeader(leaders []kmsg.LeaderAndISRRequestLiveLeader, leader *broker) []kmsg.LeaderAndISRRequestLiveLeader {
	endpoint, ok := leader.Endpoint(r.settings.Listener)
	if !ok {
		r.log.Error("a leader does not advertise the inter-broker listener", "id", leader.ID, "listener", r.settings.Listener)
		return leaders
	}
	return append(leaders, kmsg.LeaderAndISRRequestLiveLeader{BrokerID: leader.ID, Host: endpoint.Host, Port: int32(endpoint.Port)})
}

// updateMetadata sends the list of brokers even when there are no partitions.
func (r *renderer) updateMetadata(to []*broker, partitions []*partition) {
	live := make([]kmsg.UpdateMetadataRequestLiveBroker, len(r.live))
	for i, b := range r.live {
		live[i] = describeBroker(b)
	}
	for _, batch := range batches(partitions) {
		var topics []kmsg.UpdateMetadataRequestTopicState
		replaceable := true
		for t, partitions := range perTopic(batch) {
			states := make([]kmsg.UpdateMetadataRequestTopicPartition, len(partitions))
			for i, p := range partitions {
				states[i] = r.describePartition(p)
			}
			topics = append(topics, kmsg.UpdateMetadataRequestTopicState{Topic: t.name, TopicID: t.id, PartitionStates: states})
			replaceable = replaceable && !t.deleting
		}
		for _, b := range to {
			r.envelopes = append(r.envelopes, Envelope{To: b.ID, Replaceable: replaceable, Request: &kmsg.UpdateMetadataRequest{
				Version: r.Protocol().UpdateMetadata, ControllerID: r.settings.Broker,
				ControllerEpoch: r.settings.Epoch, BrokerEpoch: b.Epoch,
				TopicStates: topics, LiveBrokers: live,
			}})
		}
	}
}

func describeBroker(b *broker) kmsg.UpdateMetadataRequestLiveBroker {
	described := kmsg.UpdateMetadataRequestLiveBroker{ID: b.ID}
	if b.Rack != "" {
		described.Rack = new(b.Rack)
	}
	for _, e := range b.Endpoints {
		described.Endpoints = append(described.Endpoints, kmsg.UpdateMetadataRequestLiveBrokerEndpoint{
			Host: e.Host, Port: int32(e.Port), ListenerName: e.Listener, SecurityProtocol: e.ProtocolID(),
		})
	}
	return described
}

func (r *renderer) describePartition(p *partition) kmsg.UpdateMetadataRequestTopicPartition {
	described := kmsg.UpdateMetadataRequestTopicPartition{
		Partition: p.index, ControllerEpoch: p.state.ControllerEpoch, Leader: duringDeletion,
		ISR: p.state.ISR, Replicas: p.assignment.Replicas,
	}
	if !p.topic.deleting {
		described.Leader, described.LeaderEpoch, described.ZKVersion = p.state.Leader, p.state.LeaderEpoch, p.state.Version
	}
	for _, id := range p.assignment.Replicas {
		if !r.eligible(p, id) {
			described.OfflineReplicas = append(described.OfflineReplicas, id)
		}
	}
	return described
}

func (r *renderer) stopReplica(to *broker, partitions []*partition, erase bool) {
	if len(partitions) == 0 {
		return
	}
	for _, batch := range batches(partitions) {
		req := &kmsg.StopReplicaRequest{
			Version: r.Protocol().StopReplica, ControllerID: r.settings.Broker, ControllerEpoch: r.settings.Epoch, BrokerEpoch: to.Epoch,
		}
		for t, partitions := range perTopic(batch) {
			states := make([]kmsg.StopReplicaRequestTopicPartitionState, len(partitions))
			for i, p := range partitions {
				states[i] = kmsg.StopReplicaRequestTopicPartitionState{Partition: p.index, LeaderEpoch: p.state.LeaderEpoch, Delete: erase}
				if t.deleting {
					states[i].LeaderEpoch = duringDeletion
				}
			}
			req.Topics = append(req.Topics, kmsg.StopReplicaRequestTopic{Topic: t.name, PartitionStates: states})
		}
		r.envelopes = append(r.envelopes, Envelope{To: to.ID, Request: req})
	}
}
