package api

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/delivery"
	"github.com/millrace-broker/millrace/server/internal/delivery/window"
	"github.com/millrace-broker/millrace/server/internal/quota"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

const firstShareAcknowledgeWithLock = 2

func (s *session) shareAcknowledge(header wire.Header, body []byte) error {
	s.awaitFirstUpdate(&s.call)
	began, watch := stats.Now(), startStopwatch(s.meter(&s.call, quota.Request))
	decoded, err := s.decode(&s.call, body)
	if err != nil {
		return err
	}
	message, _ := decoded.(*kmsg.ShareAcknowledgeRequest)
	resp, refusal := s.serveShare(shareAcknowledgeOf(message), nil)
	throttleMs := s.throttle(watch.charge(watch.elapsed() - resp.Waited))
	s.countShare(resp, refusal, began)

	w := s.conn.Writer()
	frame := kbin.AppendInt32(wire.AppendResponseHeader(w.Begin(), header.Key, header.CorrelationID, true), throttleMs)
	frame = appendError(frame, refusal)
	if header.Version >= firstShareAcknowledgeWithLock {
		frame = kbin.AppendInt32(frame, int32(resp.RecordLock.Milliseconds()))
	}
	w.End(s.appendShareAnswers(frame, resp.Answers, func(dst []byte, a *delivery.Answer, leader wire.Leader) []byte {
		return appendShareLeader(appendError(dst, a.AckErr), leader)
	}))
	s.conn.EndWait()
	return s.conn.Flush()
}

func shareAcknowledgeOf(m *kmsg.ShareAcknowledgeRequest) *delivery.Request {
	req := &delivery.Request{Group: orEmpty(m.GroupID), Member: orEmpty(m.MemberID), Epoch: m.ShareSessionEpoch, Renews: m.IsRenewAck}
	for _, t := range m.Topics {
		for _, p := range t.Partitions {
			named := delivery.Partition{ID: kafka.PartitionID{Topic: t.TopicID, Index: p.Partition}}
			for _, b := range p.AcknowledgementBatches {
				named.Acks = append(named.Acks, window.Ack{First: b.FirstOffset, Last: b.LastOffset, Types: b.AcknowledgeTypes})
			}
			req.Partitions = append(req.Partitions, named)
		}
	}
	return req
}
