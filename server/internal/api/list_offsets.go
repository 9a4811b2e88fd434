package api

import (
	"errors"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/observe/lag"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

const (
	consumerReplica = -1
	anyLeaderEpoch  = -1
	readCommitted   = 1

	firstListOffsetsWithUnavailable = 5
)

// firstListOffsetsWith gives the version from which each special timestamp exists.
var firstListOffsetsWith = map[int64]int16{
	replica.Latest: 0, replica.Earliest: 0, replica.MaxTimestamp: 7, replica.EarliestLocal: 8, replica.LatestTiered: 9,
	replica.EarliestPendingUpload: 11,
}

func (s *Server) listOffsets(c *call, req *kmsg.ListOffsetsRequest) *kmsg.ListOffsetsResponse {
	mentions := map[kafka.Partition]int{}
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			mentions[kafka.Partition{Topic: topic.Topic, Index: p.Partition}]++
		}
	}
	// An answer in v0 can list every segment, so there too a partition gets only one.
	answered := map[kafka.Partition]bool{}
	resp := kmsg.NewPtrListOffsetsResponse()
	isController := req.ReplicaID == wire.DebuggingReplica && c.permitsCluster(kmsg.ACLOperationClusterAction)
	lookups := lag.MaxLookups
	for _, topic := range req.Topics {
		answers := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		var denial error
		if !isController {
			denial = c.authorizeTopic(kmsg.ACLOperationDescribe, topic.Topic)
		}
		for _, p := range topic.Partitions {
			id := kafka.Partition{Topic: topic.Topic, Index: p.Partition}
			answer := kmsg.NewListOffsetsResponseTopicPartition()
			answer.Partition, answer.Offset, answer.Timestamp, answer.LeaderEpoch = p.Partition, -1, -1, -1
			switch {
			case denial != nil:
				answer.ErrorCode = errcode.Of(denial)
			case (req.Version > 0 && mentions[id] > 1) || answered[id]:
				answer.ErrorCode = kerr.InvalidRequest.Code
			default:
				answered[id] = true
				answer.ErrorCode = errcode.Of(s.listOffset(req, id, &p, &answer))
				lookups -= s.answerTimes(id, &p.UnknownTags, &answer.UnknownTags, lookups)
			}
			answers.Partitions = append(answers.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, answers)
	}
	return resp
}

// answerTimes serves the tagged field with which another broker measures lag in seconds.
func (s *Server) answerTimes(id kafka.Partition, asked, answer *kmsg.Tags, limit int) (lookups int) {
	if asked.Len() == 0 {
		return 0
	}
	partition, err := s.Replicas.Partition(id)
	if err != nil {
		return 0
	}
	log, err := partition.Log(anyLeaderEpoch)
	if err != nil {
		return 0
	}
	return lag.AnswerTimes(log, asked, answer, limit)
}

func (s *Server) listOffset(req *kmsg.ListOffsetsRequest, id kafka.Partition,
	ask *kmsg.ListOffsetsRequestTopicPartition, answer *kmsg.ListOffsetsResponseTopicPartition,
) error {
	if first, known := firstListOffsetsWith[ask.Timestamp]; ask.Timestamp < 0 && (!known || req.Version < first) {
		return kerr.UnsupportedVersion
	}
	partition, err := s.Replicas.Partition(id)
	if err != nil {
		return err
	}
	query := replica.OffsetQuery{
		TimestampMs: ask.Timestamp, LeaderEpoch: ask.CurrentLeaderEpoch, LeaderOnly: req.ReplicaID != wire.DebuggingReplica,
	}
	if req.ReplicaID != consumerReplica {
		query.Isolation = engine.ReadToEnd
	} else if req.IsolationLevel == readCommitted {
		query.Isolation = engine.ReadCommitted
	}
	if req.Version == 0 {
		answer.OldStyleOffsets, err = partition.SegmentOffsets(query, int(ask.MaxNumOffsets))
		return err
	}
	found, err := partition.Offset(query)
	answer.Offset, answer.Timestamp, answer.LeaderEpoch = found.Offset, found.TimestampMs, found.LeaderEpoch
	if err == nil && !query.LeaderOnly && ask.Timestamp == replica.Latest {
		if report, found := partition.LogReport(); found {
			report.AddTo(&answer.UnknownTags)
		}
	}
	if errors.Is(err, kerr.OffsetNotAvailable) && req.Version < firstListOffsetsWithUnavailable {
		return kerr.LeaderNotAvailable
	}
	return err
}
