package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/health"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/observe/faults"
)

// Faults returns where the answers on health come from.
func (s *Server) Faults() *faults.Source { return s.faults }

func (s *Server) describeLogDirs(c *call, req *kmsg.DescribeLogDirsRequest) *kmsg.DescribeLogDirsResponse {
	switch question, err := health.QuestionIn(&req.UnknownTags); {
	case err != nil:
		return &kmsg.DescribeLogDirsResponse{ErrorCode: kerr.InvalidRequest.Code}
	case question != nil:
		return s.describeHealth(c, question)
	default:
		return s.describeDirs(req)
	}
}

func (s *Server) describeHealth(c *call, question *health.Question) *kmsg.DescribeLogDirsResponse {
	resp := kmsg.NewPtrDescribeLogDirsResponse()
	var progress *health.ScrubProgress
	if question.Scrub != nil {
		if err := c.authorizeCluster(kmsg.ACLOperationAlter); err != nil {
			resp.ErrorCode = errcode.Of(err)
			return resp
		}
		progress = s.faults.Scrub(*question.Scrub, question.Topics)
	}
	// After the progress, so that it has all that a finished scrub has found.
	report := s.faults.Report(question.Topics...)
	report.Scrub = progress
	if s.Quorum != nil {
		report.Quorum = s.Quorum()
	}
	report.AddTo(&resp.UnknownTags)
	return resp
}

func (s *Server) describeDirs(req *kmsg.DescribeLogDirsRequest) *kmsg.DescribeLogDirsResponse {
	byDir := map[string][]kmsg.DescribeLogDirsResponseDirTopic{}
	add := func(log *engine.Log, lag int64, future bool) {
		id, topics := log.Partition(), byDir[log.Dir()]
		if len(topics) == 0 || topics[len(topics)-1].Topic != id.Topic {
			topics = append(topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: id.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions,
			kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: id.Index, Size: log.Size(), OffsetLag: max(lag, 0), IsFuture: future})
		byDir[log.Dir()] = topics
	}
	for _, log := range s.askedLogs(req) {
		add(log, 0, false)
		if future := s.Engine.Future(log.Partition()); future != nil {
			add(future, log.Bounds().End-future.Bounds().End, true)
		}
	}
	resp := kmsg.NewPtrDescribeLogDirsResponse()
	for _, dir := range s.Engine.Dirs() {
		out := kmsg.NewDescribeLogDirsResponseDir()
		out.Dir = dir.Path
		if dir.Offline {
			out.ErrorCode = kerr.KafkaStorageError.Code
		} else {
			out.Topics, out.TotalBytes, out.UsableBytes = byDir[dir.Path], dir.TotalBytes, dir.UsableBytes
		}
		resp.Dirs = append(resp.Dirs, out)
	}
	return resp
}

// askedLogs returns the logs that a request names, or all of them, in order and each once.
func (s *Server) askedLogs(req *kmsg.DescribeLogDirsRequest) (logs []*engine.Log) {
	if req.Topics == nil {
		logs = s.Engine.Logs()
	}
	for _, topic := range req.Topics {
		for _, index := range topic.Partitions {
			if log, err := s.Engine.Log(kafka.Partition{Topic: topic.Topic, Index: index}); err == nil {
				logs = append(logs, log)
			}
		}
	}
	slices.SortFunc(logs, func(a, b *engine.Log) int { return a.Partition().Compare(b.Partition()) })
	return slices.Compact(logs)
}
