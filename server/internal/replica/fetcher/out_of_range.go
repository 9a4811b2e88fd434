package fetcher

import (
	"cmp"
	"context"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// followerListOffsetsVersion is the first that checks the leader epoch and needs nothing newer.
const followerListOffsetsVersion = 4

// The timestamps that ask for the bounds of a log.
const latest, earliest = -1, -2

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
	ends, err := f.listOffsets(ctx, follows, latest)
	if err != nil {
		return err
	}
	starts, err := f.listOffsets(ctx, follows, earliest)
	if err != nil {
		return err
	}
	for _, follow := range follows {
		start, end := starts[follow.ID()], ends[follow.ID()]
		if err := cmp.Or(start.err, end.err); err != nil {
			f.reschedule(follow, err)
			continue
		}
		f.reschedule(follow, follow.BringInRange(start.offset, end.offset))
	}
	return nil
}

func (f *fetcher) listOffsets(ctx context.Context, follows []*following, timestamp int64) (map[kafka.Partition]listed, error) {
	req := kmsg.NewPtrListOffsetsRequest()
	req.Version, req.ReplicaID = followerListOffsetsVersion, f.opts.BrokerID
	answers := map[kafka.Partition]listed{}
	for _, follow := range follows {
		id := follow.ID()
		at, _, err := follow.Position()
		answers[id] = listed{err: cmp.Or[error](err, kerr.UnknownTopicOrPartition)}
		if err == nil {
			query := kmsg.ListOffsetsRequestTopicPartition{Partition: id.Index, CurrentLeaderEpoch: at.LeaderEpoch, Timestamp: timestamp}
			req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{
				Topic: id.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{query},
			})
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
