package api

import (
	"errors"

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
)

// noAborted is an empty list, which a read_committed consumer gets in place of null.
var noAborted = []wire.AbortedTxn{}

// consumer is a connection's state for Fetch requests, a follower's too.
type consumer struct {
	reader    *fetch.Reader
	*exchange // during a request
	spare     network.Scratch[exchange]

	authorize func(topic string) error // made once, so that a fetch allocates nothing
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

func (s *session) fetch(header wire.Header, body []byte) error {
	if s.consumer == nil {
		s.consumer = &consumer{reader: s.Fetches.NewReader()}
		s.consumer.authorize = func(topic string) error { return s.call.authorizeTopic(kmsg.ACLOperationRead, topic) }
	}
	c := s.consumer
	c.exchange = c.spare.Get()
	defer c.reset()
	if err := s.decodeStream(body, func(maxPartitions int) (int, error) {
		err := c.request.Decode(body, header.Version, maxPartitions)
		return max(len(c.request.Partitions), len(c.request.Forgotten)), err
	}); err != nil {
		return err
	}
	defer s.countFetch(stats.Now())
	if s.conn.Reserved() {
		c.request.MaxWaitMs = min(c.request.MaxWaitMs, reservedWaitMs)
	}
	var bytes, requests quota.Meter
	if c.request.ReplicaID < 0 {
		bytes, requests = s.meter(&s.call, quota.Fetch), s.meter(&s.call, quota.Request)
		c.request.MaxBytes = bytes.Portion(c.request.MaxBytes)
	}
	watch, terms := startStopwatch(requests), s.fetchTerms(bytes)
	defer s.conn.WaitsWith(0)
	if follower := c.request.ReplicaID >= 0 && terms.Denial == nil; !follower && !s.conn.Reserved() {
		s.conn.WaitsWith(c.room() * entryBytes)
	}
	sessionID, cursors, err := c.reader.Fetch(s.conn.Context(), &c.request, terms)
	if err == nil {
		defer c.reader.Finish()
	}
	c.response.SessionID, c.response.ErrorCode = sessionID, errcode.Of(err)

	var converted [][]byte
	if header.Version < firstFetchWithBatches {
		if err := s.call.reserveLater(fetch.ConversionBytes(cursors), len(cursors)*entryBytes); err != nil {
			return err
		}
		converted = c.reader.DownConvert(cursors, &c.request)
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
	s.conn.WaitsWith(0)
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
	case !s.call.guarded():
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
		s.peerLog.Warn("cannot read a partition", "partition", cursor.Partition.ID(), "offset", cursor.Offset, "error", err)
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
