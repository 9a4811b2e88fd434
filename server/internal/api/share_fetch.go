package api

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/delivery"
	"github.com/millrace-broker/millrace/server/internal/delivery/window"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/network"
	"github.com/millrace-broker/millrace/server/internal/quota"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

// recordLimitMode is the ShareAcquireMode in which MaxRecords holds even within a batch.
const recordLimitMode = 1

// slowShareFetch is the time after which it is worth a system call to see whether the member still waits.
const slowShareFetch = 100 * time.Millisecond

func (s *session) shareFetch(header wire.Header, body []byte) error {
	s.awaitFirstUpdate(&s.call)
	began, watch := stats.Now(), startStopwatch(s.meter(&s.call, quota.Request))
	decoded, err := s.decode(&s.call, body)
	if err != nil {
		return err
	}
	message, _ := decoded.(*kmsg.ShareFetchRequest)
	req, bytes := shareFetchOf(message), s.meter(&s.call, quota.Fetch)
	resp, refusal := s.serveShare(req, func() error {
		s.limitShareFetch(req.Fetch, bytes)
		if message.ShareAcquireMode < 0 || message.ShareAcquireMode > recordLimitMode {
			return errcode.New(kerr.InvalidRequest, "%d is not an acquire mode", message.ShareAcquireMode)
		}
		return nil
	})
	defer resp.Release()
	if began.Elapsed() > slowShareFetch && s.conn.PeerHungUp() {
		resp.Recall()
	}
	size := 0
	for _, a := range resp.Answers {
		if sent := a.Bytes(); sent > 0 {
			a.Replica().Count(stats.BytesOut, sent)
			size += sent
		}
	}
	if size == 0 && resp.CutShort {
		s.conn.Pause(min(req.Fetch.MaxWait, earlyAnswerPause))
	}
	throttleMs := s.throttle(max(bytes.Charge(float64(size)), watch.charge(watch.elapsed()-resp.Waited)))
	s.countShare(resp, refusal, began)

	w := s.conn.Writer()
	frame := kbin.AppendInt32(wire.AppendResponseHeader(w.Begin(), header.Key, header.CorrelationID, true), throttleMs)
	frame = kbin.AppendInt32(appendError(frame, refusal), int32(resp.RecordLock.Milliseconds()))
	w.End(s.appendShareAnswers(frame, resp.Answers, func(dst []byte, a *delivery.Answer, leader wire.Leader) []byte {
		dst = appendShareLeader(appendError(appendError(dst, a.Err), a.AckErr), leader)
		return appendShareRecords(w, dst, a)
	}))
	w.Holds(len(resp.Answers) * entryBytes)
	s.conn.EndWait()
	if err = reportUnreadableShare(s.conn.Flush(), resp.Answers); err != nil {
		resp.Recall()
	}
	return err
}

func shareFetchOf(m *kmsg.ShareFetchRequest) *delivery.Request {
	req := &delivery.Request{
		Group: orEmpty(m.GroupID), Member: orEmpty(m.MemberID), Epoch: m.ShareSessionEpoch, Renews: m.IsRenewAck,
		Fetch: &delivery.Fetch{
			MaxWait: time.Duration(m.MaxWaitMillis) * time.Millisecond, Strict: m.ShareAcquireMode == recordLimitMode,
			MaxBytes: int(m.MaxBytes), MaxRecords: int(m.MaxRecords), BatchSize: int(m.BatchSize),
		},
	}
	for _, t := range m.Topics {
		for _, p := range t.Partitions {
			named := delivery.Partition{ID: kafka.PartitionID{Topic: t.TopicID, Index: p.Partition}}
			for _, b := range p.AcknowledgementBatches {
				named.Acks = append(named.Acks, window.Ack{First: b.FirstOffset, Last: b.LastOffset, Types: b.AcknowledgeTypes})
			}
			req.Partitions = append(req.Partitions, named)
		}
	}
	for _, t := range m.ForgottenTopicsData {
		for _, index := range t.Partitions {
			req.Fetch.Forgotten = append(req.Fetch.Forgotten, kafka.PartitionID{Topic: t.TopicID, Index: index})
		}
	}
	return req
}

// limitShareFetch applies the limits that Fetch has.
func (s *session) limitShareFetch(f *delivery.Fetch, bytes quota.Meter) {
	if s.conn.Reserved() {
		f.MaxWait = min(f.MaxWait, reservedWaitMs*time.Millisecond)
	}
	if left := s.login.Lifetime(); left > 0 {
		f.MaxWait = min(f.MaxWait, left)
	}
	f.MaxBytes = int(bytes.Portion(int32(f.MaxBytes)))
	if bytes.Overdrawn() {
		f.MaxRecords = 0
	}
}

func appendShareRecords(w *network.Writer, dst []byte, a *delivery.Answer) []byte {
	dst = kbin.AppendCompactArrayLen(dst, a.Bytes())
	for i := range a.Records {
		w.Splice(dst, &a.Records[i])
	}
	dst = kbin.AppendCompactArrayLen(dst, len(a.Acquired))
	for _, r := range a.Acquired {
		dst = append(kbin.AppendInt16(kbin.AppendInt64(kbin.AppendInt64(dst, r.First), r.Last), r.Deliveries), noTags)
	}
	return dst
}

func reportUnreadableShare(err error, answers []*delivery.Answer) error {
	if failure, unreadable := errors.AsType[*network.UnreadableError](err); unreadable {
		for _, a := range answers {
			for i := range a.Records {
				if failure.Concerns(&a.Records[i]) {
					a.Replica().SendFailed(a.Acquired[0].First, failure)
				}
			}
		}
	}
	return err
}
