package api

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/admin"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// createdTopicBytes is about what it takes to answer for a new topic, with all its settings.
const createdTopicBytes = 8 << 10

var errRepeatedTopic = errcode.New(kerr.InvalidRequest, "the request names this topic more than once")

// within returns a context for the time-out that a request carries.
func (c *call) within(timeoutMs int32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.ctx, time.Duration(timeoutMs)*time.Millisecond)
}

// unawaited is the outcome of a change that the client will not wait for, however fast the controller is.
func unawaited(timeoutMs int32) error { return unless(timeoutMs > 0, kerr.RequestTimedOut) }

func (s *Server) createTopics(c *call, req *kmsg.CreateTopicsRequest) (*kmsg.CreateTopicsResponse, error) {
	mentions := map[string]int{}
	for _, topic := range req.Topics {
		mentions[topic.Topic]++
	}
	active := s.Controller.Active()
	topics := make([]admin.NewTopic, len(req.Topics))
	for i := range topics {
		topics[i] = newTopic(&req.Topics[i])
		switch {
		case !active:
			topics[i].Err = kerr.NotController
		case mentions[topics[i].Name] > 1:
			topics[i].Err = errRepeatedTopic
		case !c.mayCreate(topics[i].Name):
			topics[i].Err = kerr.TopicAuthorizationFailed
		case topics[i].Err == nil:
			topics[i].Err = c.intercepted(topics[i].Name)
		}
	}
	s.Admin.CreateTopics(c.ctx, topics, req.ValidateOnly, s.mutationCharge(c))

	wait, cancel := c.within(req.TimeoutMillis)
	defer cancel()
	described := 0
	for i := range topics {
		topic := &topics[i]
		if topic.Err == nil && !req.ValidateOnly {
			topic.Err = cmp.Or(s.Admin.AwaitLeaders(wait, topic.Name, len(topic.Replicas)), unawaited(req.TimeoutMillis))
		}
		if topic.Err == nil {
			described++
		}
	}
	// The topics that were created count toward millrace.max.partitions, and the others take little.
	withSettings := true
	if !req.ValidateOnly {
		err := c.reserveLater(described*createdTopicBytes, (len(topics)-described)*entryBytes)
		if errors.Is(err, errNoRoomToWait) { // They exist by now, so a retry would be refused.
			withSettings = false
		} else if err != nil {
			return nil, err
		}
	}
	resp := kmsg.NewPtrCreateTopicsResponse()
	for i := range topics {
		resp.Topics = append(resp.Topics, c.createdTopic(&topics[i], withSettings))
	}
	return resp, nil
}

func newTopic(ask *kmsg.CreateTopicsRequestTopic) admin.NewTopic {
	topic := admin.NewTopic{
		Name: ask.Topic, Partitions: int(ask.NumPartitions), Factor: int(ask.ReplicationFactor),
		Replicas: make([][]int32, len(ask.ReplicaAssignment)), Config: map[string]string{},
	}
	for _, placed := range ask.ReplicaAssignment {
		if placed.Partition < 0 || int(placed.Partition) >= len(topic.Replicas) || topic.Replicas[placed.Partition] != nil {
			topic.Err = errcode.New(kerr.InvalidReplicaAssignment, "partitions must be numbered from 0, each once and without gaps")
			break
		}
		topic.Replicas[placed.Partition] = placed.Replicas
	}
	if len(topic.Replicas) > 0 && (topic.Partitions != admin.UseDefault || topic.Factor != admin.UseDefault) {
		topic.Err = errcode.New(kerr.InvalidRequest, "give either a replica assignment or the counts of partitions and replicas, not both")
	}
	for _, setting := range ask.Configs {
		if setting.Value == nil {
			topic.Err = errcode.New(kerr.InvalidConfig, "the setting %s has no value", setting.Name)
			break
		}
		topic.Config[setting.Name] = *setting.Value
	}
	return topic
}

func (c *call) createdTopic(topic *admin.NewTopic, withSettings bool) kmsg.CreateTopicsResponseTopic {
	out := kmsg.NewCreateTopicsResponseTopic()
	out.Topic, out.TopicID = topic.Name, topic.ID
	out.ErrorCode, out.ErrorMessage = errcode.Of(topic.Err), errcode.Message(topic.Err)
	out.Configs = []kmsg.CreateTopicsResponseTopicConfig{}
	if !c.permits(kmsg.ACLOperationDescribeConfigs, kmsg.ACLResourceTypeTopic, topic.Name) {
		out.TopicID, out.ConfigErrorCode = kafka.TopicID{}, kerr.TopicAuthorizationFailed.Code
		return out
	}
	if topic.Err != nil {
		return out
	}
	out.NumPartitions, out.ReplicationFactor = int32(len(topic.Replicas)), int16(len(topic.Replicas[0]))
	if !withSettings {
		out.ConfigErrorCode = kerr.RequestTimedOut.Code
		return out
	}
	entries := topic.Settings.Describe()
	out.Configs = slices.Grow(out.Configs, len(entries))
	for _, entry := range entries {
		out.Configs = append(out.Configs, kmsg.CreateTopicsResponseTopicConfig{
			Name: entry.Name, Value: entry.Value, ReadOnly: entry.ReadOnly, Source: entry.Source, IsSensitive: entry.Sensitive,
		})
	}
	return out
}
