package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

const firstDeleteTopicsWithDisabledError = 3

// errDeletesInternalTopic stops a tool that deletes whatever matches a pattern.
var errDeletesInternalTopic = errcode.New(kerr.InvalidTopicException,
	"deleting an internal topic loses offsets or transactions; if you mean that, use the client id %s", coordrecord.AdminClientID)

func (s *Server) deleteTopics(c *call, req *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
	for i := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &req.TopicNames[i]})
	}
	resp := kmsg.NewPtrDeleteTopicsResponse()
	namedTwice := func(t kmsg.DeleteTopicsRequestTopic) bool { return t.Topic != nil && kafka.TopicID(t.TopicID).Known() }
	if slices.ContainsFunc(req.Topics, namedTwice) {
		for _, ask := range req.Topics {
			resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{
				Topic: ask.Topic, TopicID: ask.TopicID,
				ErrorCode: kerr.InvalidRequest.Code, ErrorMessage: new("give each topic by name or by id, not both"),
			})
		}
		return resp
	}
	var doomed []*metadata.Topic
	var positions []int
	charge := s.mutationCharge(c)
	for i, ask := range req.Topics {
		topic, err := s.topicToDelete(c, &ask)
		if err == nil {
			err = charge(len(topic.Partitions))
		}
		if err == nil {
			doomed = append(doomed, topic)
			positions = append(positions, i)
		}
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{
			Topic: ask.Topic, TopicID: ask.TopicID, ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err),
		})
	}
	if len(doomed) == 0 {
		return resp
	}
	wait, cancel := c.within(req.TimeoutMillis)
	defer cancel()
	for i, err := range s.Admin.DeleteTopics(c.ctx, wait, doomed) {
		answer, err := &resp.Topics[positions[i]], cmp.Or(err, unawaited(req.TimeoutMillis))
		answer.ErrorCode, answer.ErrorMessage = errcode.Of(err), errcode.Message(err)
	}
	return resp
}

func (s *Server) topicToDelete(c *call, ask *kmsg.DeleteTopicsRequestTopic) (*metadata.Topic, error) {
	switch {
	case !s.Controller.Active():
		return nil, kerr.NotController
	case !s.DeleteTopics && c.Version < firstDeleteTopicsWithDisabledError:
		return nil, kerr.InvalidRequest
	case !s.DeleteTopics:
		return nil, kerr.TopicDeletionDisabled
	}
	topic, unknown := s.Metadata.TopicByID(ask.TopicID), kerr.UnknownTopicID
	if ask.Topic != nil {
		topic, unknown = s.Metadata.Topic(*ask.Topic), kerr.UnknownTopicOrPartition
	}
	if ask.Topic == nil && topic != nil {
		if err := c.authorizeTopic(kmsg.ACLOperationDescribe, topic.Name); err != nil {
			return nil, err // without the name
		}
		ask.Topic = &topic.Name
	}
	if ask.Topic != nil {
		if err := c.authorizeTopic(kmsg.ACLOperationDelete, *ask.Topic); err != nil {
			return nil, err
		}
	}
	if topic == nil {
		return nil, unknown
	}
	if metadata.IsInternal(topic.Name) && c.ClientID != coordrecord.AdminClientID {
		return nil, errDeletesInternalTopic
	}
	return topic, nil
}
