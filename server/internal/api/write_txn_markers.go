package api

import (
	"cmp"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/coordinator/txn"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// markersAtOnce bounds the memory for a request. None is refused for its size: a coordinator would only send it again.
const markersAtOnce = 4096

func (s *Server) writeTxnMarkers(c *call, req *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	deadline := time.Now().Add(s.MarkerTimeout)
	resp := &kmsg.WriteTxnMarkersResponse{Markers: make([]kmsg.WriteTxnMarkersResponseMarker, len(req.Markers))}
	var denial error
	if !c.permitsCluster(kmsg.ACLOperationAlter) { // with which an operator aborts a hanging transaction
		denial = c.authorizeCluster(kmsg.ACLOperationClusterAction)
	}
	var due []txn.Marker
	for i := range req.Markers {
		marker, answer := &req.Markers[i], &resp.Markers[i]
		answer.ProducerID = marker.ProducerID
		for _, t := range marker.Topics {
			results := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(t.Partitions))
			answer.Topics = append(answer.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic, Partitions: results})
			for j, index := range t.Partitions {
				results[j].Partition, results[j].ErrorCode = index, errcode.Of(cmp.Or[error](denial, kerr.InvalidRequest))
				if denial == nil && marker.ProducerID >= 0 && marker.ProducerEpoch >= 0 {
					due = append(due, txn.Marker{
						WriteTxnMarkersRequestMarker: marker,
						Partition:                    kafka.Partition{Topic: t.Topic, Index: index},
						ErrorCode:                    &results[j].ErrorCode,
					})
				}
				if len(due) == markersAtOnce {
					s.Markers.Write(c.ctx, c.origin, due, deadline)
					due = due[:0]
				}
			}
		}
	}
	s.Markers.Write(c.ctx, c.origin, due, deadline)
	s.Markers.Done(c.origin)
	return resp
}
