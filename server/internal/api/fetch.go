package api

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/fetch"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/network"
	"github.com/millrace-broker/millrace/server/internal/quota"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

const (
	firstFetchWithBatches      = 4
	firstFetchWithStorageError = 6
	firstFetchWithZstd         = 10

	// reservedWaitMs cuts the long poll of a request that holds memory which others may be waiting for.
	reservedWaitMs = 1000
	// earlyAnswerPause is how long a consumer's next request stays unread after a long poll was cut short for
	// want of memory. That wait takes none, and keeps the consumer from asking in a busy loop.
	earlyAnswerPause = 250 * time.Millisecond
	// spareEntries is the room that a long poll may keep beyond twice what it names.
	spareEntries = 64
)

// noAborted is an empty list, which a read_committed consumer gets in place of null.
var noAborted = []wire.AbortedTxn{}

// consumer is a connection's state for Fetch requests, a follower's too.
type consumer struct {
	reader    *fetch.Reader
	*exchange // during a request
	spare     network.Scratch[exchange]

	// These are made once, so that a fetch allocates nothing.
	authorize func(topic string) error
	mayWait   func() (<-chan struct{}, bool)
}

// exchange is a request and its response.
type exchange struct {
	request  wire.FetchRequest
	response wire.FetchResponse
}

// room is how many partitions it has memory for, which an earlier request may have left it.
func (e *exchange) room() int {
	return max(cap(e.request.Partitions), cap(e.request.Forgotten), cap(e.response.Partitions))
}

// entries is how many partitions the request names.
func (e *exchange) entries() int { return max(len(e.request.Partitions), len(e.request.Forgotten)) }

// trim lets go of the room that a larger request has left.
func (e *exchange) trim() {
	if e.room() > 2*e.entries()+spareEntries {
		e.request.Partitions = append([]wire.FetchPartition(nil), e.request.Partitions...)
		e.request.Forgotten = append([]wire.FetchKey(nil), e.request.Forgotten...)
		e.response.Partitions = nil
	}
}

// mayPoll counts what a consumer's request holds while it waits for records. A session's partitions have their own limit.
func (s *session) mayPoll() (giveWay <-chan struct{}, ok bool) {
	s.consumer.trim()
	return s.conn.TryPollWith(s.consumer.entries() * entryBytes)
}

// pauseAfterEarlyAnswer spends some of what is left of a long poll's wait before the next request.
func (s *session) pauseAfterEarlyAnswer() {
	c, setting := s.consumer, "millrace.max.waiting.request.bytes"
	if s.conn.Reserved() {
		setting = "millrace.max.request.handling.bytes"
	}
	s.peerLog.Warn("answered a long poll early: "+setting+" is used up", "peer", s.conn.Peer)
	left := time.Duration(c.request.MaxWaitMs)*time.Millisecond - c.reader.Waited()
	s.conn.Pause(min(left, earlyAnswerPause))
}

// downConvert returns no records if there is no memory even to wait for some. The consumer then asks again.
func (s *session) downConvert(cursors []*fetch.Cursor) ([][]byte, error) {
	err := s.call.reserveLater(fetch.ConversionBytes(cursors), len(cursors)*entryBytes)
	if errors.Is(err, errNoRoomToWait) {
		for _, cursor := range cursors {
			cursor.Range.Release()
		}
		s.conn.Pause(earlyAnswerPause)
		return make([][]byte, len(cursors)), nil
	}
	if err != nil {
		return nil, err
	}
	return s.consumer.reader.DownConvert(cursors, &s.consumer.request), nil
}

func (s *session) fetch(header wire.Header, body []byte) error {
	if s.consumer == nil {
		s.consumer = &consumer{reader: s.Fetches.NewReader(), mayWait: s.mayPoll}
		s.consumer.authorize = func(topic string) error { return s.call.authorizeTopic(kmsg.ACLOperationRead, topic) }
	}
	c := s.consumer
	c.exchange = c.spare.Get()
	defer c.reset()
	if err := s.decodeStream(body, func(maxPartitions int) (int, error) {
		err := c.request.Decode(body, header.Version, maxPartitions)
		return c.entries(), err
	}); err != nil {
		return err
	}
	defer s.countFetch(stats.Now())
	if s.conn.Reserved() {
		c.request.MaxWaitMs = min(c.request.MaxWaitMs, reservedWaitMs)
	}
	if left := s.login.Lifetime(); left > 0 { // so that the peer gets no record that comes after its session's end
		c.request.MaxWaitMs = int32(min(int64(c.request.MaxWaitMs), left.Milliseconds()))
	}
	var bytes, requests quota.Meter
	if c.request.ReplicaID < 0 {
		bytes, requests = s.meter(&s.call, quota.Fetch), s.meter(&s.call, quota.Request)
		c.request.MaxBytes = bytes.Portion(c.request.MaxBytes)
	}
	watch, terms := startStopwatch(requests), s.fetchTerms(bytes)
	if follower := c.request.ReplicaID >= 0 && terms.Denial == nil; !follower {
		terms.MayWait = c.mayWait
	}
	sessionID, cursors, err := c.reader.Fetch(s.conn.Context(), &c.request, terms)
	if err == nil {
		defer c.reader.Finish()
	}
	c.response.SessionID, c.response.ErrorCode = sessionID, errcode.Of(err)

	var converted [][]byte
	if header.Version < firstFetchWithBatches {
		if converted, err = s.downConvert(cursors); err != nil {
			return err
		}
	}
	size := 0
	for i, cursor := range cursors {
		result := s.fetchResult(cursor, c)
		if converted != nil && result.ErrorCode == 0 {
			result.RecordsLen = len(converted[i])
		}
		c.response.Partitions = append(c.response.Partitions, result)
		size += result.RecordsLen
		c.countSent(cursor, result.RecordsLen)
		if cursor.Range.Len() > 0 { // also if they could not be converted
			cursor.Sending(c.request.ReplicaID >= 0)
		}
	}
	if size == 0 && c.reader.CutShort() {
		s.pauseAfterEarlyAnswer()
	}
	c.response.ThrottleMs = s.throttle(max(bytes.Charge(float64(size)), watch.charge(watch.elapsed()-c.reader.Waited())))

	w := s.conn.Writer()
	frame := wire.AppendResponseHeader(w.Begin(), kmsg.Fetch, header.CorrelationID, s.flexible)
	w.End(c.response.AppendTo(frame, header.Version, func(dst []byte, i int) []byte {
		if converted != nil {
			dst = append(dst, converted[i]...)
			converted[i] = nil
			return dst
		}
		w.Splice(dst, &cursors[i].Range)
		return dst
	}))
	// From here on it is up to the peer how long the memory is held.
	w.Holds(len(cursors) * entryBytes)
	s.conn.EndWait()
	return reportUnreadable(s.conn.Flush(), cursors)
}

// reportUnreadable passes on the outcome of a send, and tells the partition whose records made it fail.
func reportUnreadable(err error, cursors []*fetch.Cursor) error {
	if failure, unreadable := errors.AsType[*network.UnreadableError](err); unreadable {
		for _, cursor := range cursors {
			if failure.Concerns(&cursor.Range) {
				cursor.Partition.SendFailed(cursor.Offset, failure)
			}
		}
	}
	return err
}

func (s *session) fetchTerms(bytes quota.Meter) fetch.Terms {
	terms := fetch.Terms{Withhold: bytes.Overdrawn()}
	switch {
	case !s.call.guarded() && s.interceptor == nil:
	case s.consumer.request.ReplicaID == wire.DebuggingReplica && s.call.permitsCluster(kmsg.ACLOperationClusterAction):
		// A broker that mends its replica needs no more rights than one that follows.
	case s.consumer.request.ReplicaID < 0:
		terms.Authorize = s.consumer.authorize
	case s.call.authorizeCluster(kmsg.ACLOperationClusterAction) != nil:
		terms.Denial = kerr.TopicAuthorizationFailed
	}
	return terms
}

func (s *session) fetchResult(cursor *fetch.Cursor, c *consumer) wire.FetchResult {
	err, version := cursor.Err, c.request.Version
	if err == nil && version < firstFetchWithZstd && cursor.Settings.StoresZstd() {
		err = kerr.UnsupportedCompressionType
	}
	if err != nil {
		return s.fetchFailure(cursor, err, c)
	}
	bounds := cursor.Range.Bounds
	result := wire.FetchResult{
		FetchKey: cursor.FetchKey, RecordsLen: cursor.Range.Len(),
		HighWatermark: bounds.HighWatermark, LastStableOffset: bounds.LastStable, LogStartOffset: bounds.Start,
		PreferredReplica: cursor.Preferred, Diverging: cursor.Diverging, CatchUp: cursor.CatchUp,
	}
	if c.request.ReadCommitted && c.request.ReplicaID < 0 {
		result.Aborted = noAborted
		for _, txn := range cursor.Range.Aborted {
			result.Aborted = append(result.Aborted, wire.AbortedTxn{ProducerID: txn.ProducerID, FirstOffset: txn.FirstOffset})
		}
	}
	return result
}

func (s *session) fetchFailure(cursor *fetch.Cursor, err error, c *consumer) wire.FetchResult {
	result := wire.FetchResult{
		FetchKey: cursor.FetchKey, ErrorCode: errcode.Of(err),
		HighWatermark: -1, LastStableOffset: -1, LogStartOffset: -1, PreferredReplica: metadata.NoBroker, CatchUp: cursor.CatchUp,
	}
	switch version := c.request.Version; result.ErrorCode {
	case kerr.KafkaStorageError.Code:
		if version < firstFetchWithStorageError {
			result.ErrorCode = kerr.NotLeaderForPartition.Code
		}
	case kerr.NotLeaderForPartition.Code, kerr.FencedLeaderEpoch.Code:
		if topic := s.Metadata.TopicByID(cursor.TopicID); topic != nil && version >= wire.FirstFetchWithLeader {
			result.Leader = s.pointToLeader(kafka.Partition{Topic: topic.Name, Index: cursor.Index}, &c.response.Nodes)
		}
	case kerr.UnknownServerError.Code, kerr.CorruptMessage.Code:
		if cursor.Partition != nil { // or else the fetch was refused before any read
			s.peerLog.Warn("cannot read a partition", "partition", cursor.Partition.ID(), "offset", cursor.Offset, "error", err)
		}
	}
	return result
}

// reset lets go of the request's buffer, which the decoded strings point into.
func (c *consumer) reset() {
	clear(c.request.Partitions)
	clear(c.request.Forgotten)
	clear(c.response.Partitions)
	c.request.Rack = ""
	c.response = wire.FetchResponse{Partitions: c.response.Partitions[:0]}
	if c.room() > keptPartitions {
		*c.exchange = exchange{}
	}
	c.exchange = nil
}
