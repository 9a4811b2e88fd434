package api

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// markersAtOnce bounds the memory for a request. None is refused for its size: a coordinator would only send it again.
const markersAtOnce = 4096

// expectedMarkerCodes are those that Kafka's coordinator handles. After any other it never finishes the transaction.
var expectedMarkerCodes = []int16{
	0, kerr.UnknownTopicOrPartition.Code, kerr.NotLeaderForPartition.Code, kerr.NotEnoughReplicas.Code,
	kerr.NotEnoughReplicasAfterAppend.Code, kerr.RequestTimedOut.Code, kerr.KafkaStorageError.Code,
	kerr.InvalidProducerEpoch.Code, kerr.TransactionCoordinatorFenced.Code,
}

// dueMarker is one marker for one partition, and the place for its answer.
type dueMarker struct {
	*kmsg.WriteTxnMarkersRequestMarker
	target engine.Partition
	code   *int16
}

func (s *Server) writeTxnMarkers(c *call, req *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	deadline := time.Now().Add(config.RequestTimeout.Of(s.Config()))
	resp := &kmsg.WriteTxnMarkersResponse{Markers: make([]kmsg.WriteTxnMarkersResponseMarker, len(req.Markers))}
	var denial error
	if !s.permitsCluster(c, kmsg.ACLOperationAlter) { // with which an operator aborts a hanging transaction
		denial = s.authorizeCluster(c, kmsg.ACLOperationClusterAction)
	}
	var due []dueMarker
	for i := range req.Markers {
		marker, answer := &req.Markers[i], &resp.Markers[i]
		answer.ProducerID = marker.ProducerID
		for _, t := range marker.Topics {
			results := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(t.Partitions))
			answer.Topics = append(answer.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic, Partitions: results})
			for j, index := range t.Partitions {
				results[j].Partition, results[j].ErrorCode = index, errcode.Of(cmp.Or[error](denial, kerr.InvalidRequest))
				if denial == nil && marker.ProducerID >= 0 && marker.ProducerEpoch >= 0 {
					due = append(due, dueMarker{marker, engine.Partition{Topic: t.Topic, Index: index}, &results[j].ErrorCode})
				}
				if len(due) == markersAtOnce {
					s.appendMarkers(c, due, deadline)
					due = due[:0]
				}
			}
		}
	}
	s.appendMarkers(c, due, deadline)
	s.markers.done(c.origin)
	return resp
}

func (s *Server) appendMarkers(c *call, due []dueMarker, deadline time.Time) {
	nowMs := time.Now().UnixMilli()
	writes := make([]replica.Write, len(due))
	for i, m := range due {
		w := &writes[i]
		if w.Partition, w.Err = s.Replicas.Partition(m.target); w.Err == nil {
			w.Records = batch.NewMarker(m.ProducerID, m.ProducerEpoch, batch.Marker{Commit: m.Committed, CoordinatorEpoch: m.CoordinatorEpoch}, nowMs)
		} else {
			w.Err = kerr.UnknownTopicOrPartition // even if other brokers have it
		}
	}
	s.markers.appendInOrder(c.origin, due, writes)
	replica.Await(c.ctx, writes, deadline)
	for i, m := range due {
		err := writes[i].Err
		if err == nil && m.target.Topic == metadata.OffsetsTopic {
			s.Groups.CompleteTransaction(c.ctx, m.target.Index, m.ProducerID, m.Committed, writes[i].Result.FirstOffset)
		}
		if *m.code = errcode.Of(err); !slices.Contains(expectedMarkerCodes, *m.code) {
			s.peerLog.Warn("cannot write a transaction marker", "partition", m.target, "producer", m.ProducerID, "error", err)
			*m.code = kerr.KafkaStorageError.Code
		}
	}
}
