package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

const (
	firstMetadataWithAutoCreateFlag = 4
	firstMetadataWithListenerError  = 6
	firstMetadataByTopicID          = 12
)

func (s *Server) metadata(c *call, req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	names, ids := askedTopics(req)
	if req.Version < firstMetadataByTopicID && slices.ContainsFunc(req.Topics, isByID) {
		return refuseMetadata(req)
	}
	resp := kmsg.NewPtrMetadataResponse()
	resp.ClusterID, resp.ControllerID = &s.ClusterID, s.Metadata.Controller()
	for _, broker := range s.Metadata.Brokers() {
		if at, ok := broker.Endpoint(c.listener); ok {
			resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{
				NodeID: broker.ID, Host: at.Host, Port: at.Port, Rack: broker.Rack,
			})
		}
	}
	switch {
	case asksForAllTopics(req):
		topics := s.Metadata.Topics()
		resp.Topics = slices.Grow(resp.Topics, len(topics))
		for _, topic := range topics {
			if c.permits(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, topic.Name) {
				resp.Topics = append(resp.Topics, s.describeTopic(c, topic))
			}
		}
	case len(ids) > 0:
		resp.Topics = s.describeTopicsByID(c, ids)
	default:
		mayCreate := req.AllowAutoTopicCreation || req.Version < firstMetadataWithAutoCreateFlag
		resp.Topics = s.describeTopicsByName(c, names, mayCreate && s.AutoCreateTopics)
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = c.authorizedClusterOperations()
	}
	for i := range resp.Topics {
		if t := &resp.Topics[i]; req.IncludeTopicAuthorizedOperations && t.Topic != nil && t.ErrorCode != kerr.TopicAuthorizationFailed.Code {
			t.AuthorizedOperations = c.authorizedOperations(topicOperations, kmsg.ACLResourceTypeTopic, *t.Topic)
		}
	}
	return resp
}

func asksForAllTopics(req *kmsg.MetadataRequest) bool {
	return req.Topics == nil || (req.Version == 0 && len(req.Topics) == 0)
}

func isByID(ask kmsg.MetadataRequestTopic) bool {
	return kafka.TopicID(ask.TopicID).Known() || ask.Topic == nil
}

// refuseMetadata is for the versions that have a field for topic ids, but no use for it.
func refuseMetadata(req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	resp := kmsg.NewPtrMetadataResponse()
	for _, ask := range req.Topics {
		topic := kmsg.NewMetadataResponseTopic()
		topic.Topic, topic.TopicID, topic.ErrorCode = new(textOf(ask.Topic)), ask.TopicID, kerr.InvalidRequest.Code
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// askedTopics returns the names and the ids in a request, each once.
func askedTopics(req *kmsg.MetadataRequest) (names []string, ids []kafka.TopicID) {
	for _, topic := range req.Topics {
		switch {
		case kafka.TopicID(topic.TopicID).Known():
			ids = append(ids, topic.TopicID)
		case topic.Topic != nil:
			names = append(names, *topic.Topic)
		}
	}
	return withoutRepeats(names), withoutRepeats(ids)
}

func (s *Server) describeTopicsByID(c *call, ids []kafka.TopicID) (topics []kmsg.MetadataResponseTopic) {
	for _, id := range ids {
		nameless := kmsg.NewMetadataResponseTopic()
		topic := s.Metadata.TopicByID(id)
		if topic == nil {
			nameless.TopicID, nameless.ErrorCode = id, kerr.UnknownTopicID.Code
		} else if denial := c.authorizeTopic(kmsg.ACLOperationDescribe, topic.Name); denial != nil {
			nameless.TopicID, nameless.ErrorCode = id, errcode.Of(denial)
		} else {
			topics = append(topics, s.describeTopic(c, topic))
			continue
		}
		topics = append(topics, nameless)
	}
	return topics
}

func (s *Server) describeTopicsByName(c *call, names []string, create bool) (topics []kmsg.MetadataResponseTopic) {
	var missing []string
	for _, name := range names {
		topic, denial := s.Metadata.Topic(name), c.authorizeTopic(kmsg.ACLOperationDescribe, name)
		if denial == nil && topic == nil && create && !c.mayCreate(name) {
			denial = kerr.TopicAuthorizationFailed
		}
		switch {
		case denial != nil:
			denied := namedTopic(name, denial)
			denied.IsInternal = false
			topics = append(topics, denied)
		case topic != nil:
			topics = append(topics, s.describeTopic(c, topic))
		case kafka.CheckTopic(name) != nil:
			topics = append(topics, namedTopic(name, kerr.InvalidTopicException))
		case create:
			missing = append(missing, name)
		default:
			topics = append(topics, namedTopic(name, kerr.UnknownTopicOrPartition))
		}
	}
	if len(missing) > 0 {
		for i, err := range s.Admin.AutoCreate(c.ctx, missing, s.mutationCharge(c)) {
			topics = append(topics, namedTopic(missing[i], err))
		}
	}
	return topics
}

func namedTopic(name string, err error) kmsg.MetadataResponseTopic {
	topic := kmsg.NewMetadataResponseTopic()
	topic.Topic, topic.ErrorCode, topic.IsInternal = &name, errcode.Of(err), metadata.IsInternal(name)
	return topic
}

func (s *Server) describeTopic(c *call, topic *metadata.Topic) kmsg.MetadataResponseTopic {
	out := namedTopic(topic.Name, nil)
	out.TopicID = topic.ID
	out.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for i, p := range topic.Partitions {
		out.Partitions[i] = s.describePartition(c, p)
	}
	return out
}

func (s *Server) describePartition(c *call, p *metadata.Partition) kmsg.MetadataResponseTopicPartition {
	out := kmsg.MetadataResponseTopicPartition{
		Partition: p.Index, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR, OfflineReplicas: p.Offline,
	}
	unreachable := func(id int32) bool { _, ok := s.Metadata.Broker(id).Endpoint(c.listener); return !ok }
	// The oldest clients fail on a replica that is not in the list of brokers.
	if c.Version == 0 && slices.ContainsFunc(p.Replicas, unreachable) {
		out.Replicas = slices.DeleteFunc(slices.Clone(p.Replicas), unreachable)
		out.ISR = slices.DeleteFunc(slices.Clone(p.ISR), unreachable)
		out.ErrorCode = kerr.ReplicaNotAvailable.Code
	}
	if unreachable(p.Leader) {
		out.Leader, out.ErrorCode = metadata.NoBroker, kerr.LeaderNotAvailable.Code
		if c.Version >= firstMetadataWithListenerError && s.Metadata.Broker(p.Leader) != nil {
			out.ErrorCode = kerr.ListenerNotFound.Code
		}
	}
	return out
}
