package api

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/delivery"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

// What ShareFetch and ShareAcknowledge have in common.

// noTags ends a struct in a flexible message.
const noTags = 0

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

// serveShare returns an empty response with an error. Prepare, if it is set, runs once the request is found sound.
func (s *session) serveShare(req *delivery.Request, prepare func() error) (*delivery.Response, error) {
	err := s.call.authorizeGroup(kmsg.ACLOperationRead, req.Group)
	if err == nil {
		err = req.Check()
	}
	if err == nil && prepare != nil {
		err = prepare()
	}
	if err != nil {
		return &delivery.Response{}, err
	}
	if s.sharer == nil {
		s.sharer = s.Delivery.NewConn(delivery.Peer{
			Authorize: func(topic string) error { return s.call.authorizeTopic(kmsg.ACLOperationRead, topic) },
			HungUp:    s.conn.PeerHungUp,
			MayWait:   func(named int) (<-chan struct{}, bool) { return s.conn.TryPollWith(named * entryBytes) },
		})
	}
	resp, err := s.sharer.Serve(s.conn.Context(), req)
	if err != nil {
		return &delivery.Response{}, err
	}
	return resp, nil
}

func (s *session) countShare(resp *delivery.Response, refusal error, began stats.Moment) {
	counters, spent := s.counters.Of(s.call.Key), began.Elapsed()
	if s.call.Key == kmsg.ShareFetch {
		spent -= resp.Waited
	}
	counters.Latency.Observe(spent, 1)
	counters.Fail(errcode.Of(refusal))
	for _, a := range resp.Answers {
		counters.Fail(errcode.Of(a.Err))
		counters.Fail(errcode.Of(a.AckErr))
	}
}

// appendShareAnswers ends a response with its topics and endpoints. Fields adds what follows a partition's index.
func (s *session) appendShareAnswers(
	dst []byte, answers []*delivery.Answer, fields func([]byte, *delivery.Answer, wire.Leader) []byte,
) []byte {
	var starts []int // of each topic's answers
	for i, a := range answers {
		if i == 0 || answers[i-1].ID.Topic != a.ID.Topic {
			starts = append(starts, i)
		}
	}
	dst = kbin.AppendCompactArrayLen(dst, len(starts))
	starts = append(starts, len(answers))
	var nodes []wire.Node
	for i := range len(starts) - 1 {
		topic := answers[starts[i]:starts[i+1]]
		dst = kbin.AppendCompactArrayLen(kbin.AppendUuid(dst, topic[0].ID.Topic), len(topic))
		for _, a := range topic {
			dst = append(fields(kbin.AppendInt32(dst, a.ID.Index), a, s.shareLeader(a, &nodes)), noTags)
		}
		dst = append(dst, noTags)
	}
	dst = kbin.AppendCompactArrayLen(dst, len(nodes))
	for _, n := range nodes {
		dst = kbin.AppendInt32(kbin.AppendCompactString(kbin.AppendInt32(dst, n.ID), n.Host), n.Port)
		dst = append(kbin.AppendCompactNullableString(dst, n.Rack), noTags)
	}
	return append(dst, noTags)
}

func (s *session) shareLeader(a *delivery.Answer, nodes *[]wire.Node) wire.Leader {
	moved := kerr.NotLeaderForPartition.Code
	if a.Topic != nil && (errcode.Of(a.Err) == moved || errcode.Of(a.AckErr) == moved) {
		if leader := s.pointToLeader(kafka.Partition{Topic: a.Topic.Name, Index: a.ID.Index}, nodes); leader != nil {
			return *leader
		}
	}
	return wire.Leader{ID: -1, Epoch: -1}
}

func appendShareLeader(dst []byte, leader wire.Leader) []byte {
	return append(kbin.AppendInt32(kbin.AppendInt32(dst, leader.ID), leader.Epoch), noTags)
}

func appendError(dst []byte, err error) []byte {
	return kbin.AppendCompactNullableString(kbin.AppendInt16(dst, errcode.Of(err)), errcode.Message(err))
}
