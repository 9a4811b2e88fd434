package fetcher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// Peer reads committed batches from another broker's replica, whether that leads or follows.
//
// It does not fetch under this broker's id. Only a leader would answer that, and would take the offset for the end of our log.
type Peer struct {
	settings.Fetcher
	Link      kmsg.Requestor
	Partition kafka.Partition
	TopicID   kafka.TopicID
}

// Read returns whole batches with sound checksums, from the one that reaches offset on.
// There are none only if the peer's high watermark is not above offset.
func (p *Peer) Read(ctx context.Context, offset int64) ([]batch.Batch, error) {
	answer, err := p.fetch(ctx, offset)
	if err != nil {
		return nil, err
	}
	batches, err := SoundBatches(answer.RecordBatches, offset, answer.HighWatermark)
	switch {
	case len(batches) > 0 || offset >= answer.HighWatermark:
		return batches, nil
	case err != nil:
		return nil, fmt.Errorf("its copy is damaged too: %w", err)
	default:
		return nil, errors.New("it sent no records")
	}
}

// fetch asks again for as long as a quota holds the records back.
func (p *Peer) fetch(ctx context.Context, offset int64) (*kmsg.FetchResponseTopicPartition, error) {
	for {
		resp, err := p.request(offset).RequestWith(ctx, p.Link)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err != nil {
			return nil, err
		}
		var answer *kmsg.FetchResponseTopicPartition
		if len(resp.Topics) == 1 && len(resp.Topics[0].Partitions) == 1 {
			answer = &resp.Topics[0].Partitions[0]
		}
		switch {
		case answer != nil && answer.ErrorCode == kerr.TopicAuthorizationFailed.Code:
			return nil, fmt.Errorf("this broker's principal needs the right to read the topic: %w", kerr.TopicAuthorizationFailed)
		case answer != nil && (answer.ErrorCode != 0 || len(answer.RecordBatches) > 0 || resp.ThrottleMillis <= 0):
			return answer, kerr.ErrorForCode(answer.ErrorCode)
		case resp.ThrottleMillis <= 0:
			return nil, errors.New("its answer does not name the partition")
		}
		if err := sched.Sleep(ctx, min(time.Duration(resp.ThrottleMillis)*time.Millisecond, p.MaxBackoff)); err != nil {
			return nil, err
		}
	}
}

func (p *Peer) request(offset int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version = min(p.Version, wire.FirstFetchWithTopicID)
	if !p.TopicID.Known() {
		req.Version = min(p.Version, lastFetchByName)
	}
	req.ReplicaID, req.MaxBytes = wire.DebuggingReplica, p.PartitionMaxBytes
	at := wire.FetchPosition{Offset: offset, MaxBytes: p.PartitionMaxBytes, LogStartOffset: -1, LeaderEpoch: -1, LastFetchedEpoch: -1}
	req.Topics = []kmsg.FetchRequestTopic{{
		Topic: p.Partition.Topic, TopicID: p.TopicID,
		Partitions: []kmsg.FetchRequestTopicPartition{encodePosition(p.Partition.Index, at)},
	}}
	return req
}

// SoundBatches returns the leading batches of records that are whole, in order and below limit, and what is wrong with the next.
func SoundBatches(records []byte, offset, limit int64) (sound []batch.Batch, err error) {
	for len(records) > 0 {
		b, rest, err := batch.Next(records)
		if err == nil {
			err = b.CheckCRC()
		}
		if err == nil && (b.LastOffset() < offset || len(sound) > 0 && b.BaseOffset() < offset) {
			err = fmt.Errorf("%w: its offsets are %d to %d", batch.ErrCorrupt, b.BaseOffset(), b.LastOffset())
		}
		if err != nil {
			return sound, fmt.Errorf("the batch at offset %d: %w", offset, err)
		}
		if b.LastOffset() >= limit {
			break
		}
		sound, offset, records = append(sound, b), b.LastOffset()+1, rest
	}
	return sound, nil
}
