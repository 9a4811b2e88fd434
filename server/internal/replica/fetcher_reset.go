package replica

import (
	"cmp"
	"context"
	"errors"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
)

// followerListOffsetsVersion is the first that checks the leader epoch and needs nothing newer.
const followerListOffsetsVersion = 4

// listed is a leader's answer for one partition.
type listed struct {
	offset int64
	err    error
}

// resetOutOfRange deals with followers whose log ends outside the leader's:
// beyond it after an unclean election, or before it after a long absence.
func (f *fetcher) resetOutOfRange(ctx context.Context, follows []*following) error {
	if len(follows) == 0 {
		return nil
	}
	ends, err := f.listOffsets(ctx, follows, Latest)
	if err != nil {
		return err
	}
	starts, err := f.listOffsets(ctx, follows, Earliest)
	if err != nil {
		return err
	}
	for _, follow := range follows {
		start, end := starts[follow.partition.id], ends[follow.partition.id]
		if err := cmp.Or(start.err, end.err); err != nil {
			f.reschedule(follow, err)
			continue
		}
		f.reschedule(follow, follow.partition.rewind(follow.term, func(log *engine.Log) error {
			return bringInRange(log, start.offset, end.offset)
		}))
	}
	return nil
}

func bringInRange(log *engine.Log, start, end int64) error {
	switch ours := log.Bounds(); {
	case ours.End > end:
		return log.Truncate(end)
	case ours.End < start:
		return log.Reset(start)
	default:
		return errors.New("the leader calls an offset out of range that lies within its log")
	}
}

func (f *fetcher) listOffsets(ctx context.Context, follows []*following, timestamp int64) (map[kafka.Partition]listed, error) {
	req := kmsg.NewPtrListOffsetsRequest()
	req.Version, req.ReplicaID = followerListOffsetsVersion, f.m.opts.BrokerID
	answers := map[kafka.Partition]listed{}
	for _, follow := range follows {
		id := follow.partition.id
		at, _, err := follow.partition.position(follow.term)
		answers[id] = listed{err: cmp.Or[error](err, kerr.UnknownTopicOrPartition)}
		if err == nil {
			query := kmsg.ListOffsetsRequestTopicPartition{Partition: id.Index, CurrentLeaderEpoch: at.LeaderEpoch, Timestamp: timestamp}
			req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: id.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{query}})
		}
	}
	resp, err := req.RequestWith(ctx, f.link)
	if err != nil {
		return nil, err
	}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			answer := listed{p.Offset, kerr.ErrorForCode(p.ErrorCode)}
			if answer.err == nil && p.Offset < 0 {
				answer.err = kerr.OffsetNotAvailable
			}
			answers[kafka.Partition{Topic: topic.Topic, Index: p.Partition}] = answer
		}
	}
	return answers, nil
}
