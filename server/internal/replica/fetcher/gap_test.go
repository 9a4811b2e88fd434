package fetcher

import (
	"context"
	"log/slog"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/quota"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// trustingLeader serves its segments as Kafka does: it believes every header, and cuts a reply at the byte limit.
type trustingLeader struct {
	segments           map[int64][]int64 // by base offset, the offsets that the batches claim
	highWatermark, end int64
	deniesReads        bool
	// hides is the base of a segment that only followers are sent. An earlier release does that to one lone empty batch.
	hides int64
}

func (*trustingLeader) Close() {}

func (l *trustingLeader) Request(_ context.Context, req kmsg.Request) (kmsg.Response, error) {
	fetch, isFetch := req.(*kmsg.FetchRequest)
	if !isFetch {
		partitions := []kmsg.ListOffsetsResponseTopicPartition{{Offset: l.end}}
		return &kmsg.ListOffsetsResponse{Topics: []kmsg.ListOffsetsResponseTopic{{Partitions: partitions}}}, nil
	}
	asked, limit := fetch.Topics[0].Partitions[0], l.end
	if fetch.ReplicaID < 0 {
		if l.deniesReads {
			return answer(kerr.TopicAuthorizationFailed.Code, -1), nil
		}
		limit = l.highWatermark
		if hidden := l.segments[l.hides]; l.hides > 0 && l.hides <= asked.FetchOffset && asked.FetchOffset <= hidden[0] {
			asked.FetchOffset = hidden[0] + 1
		}
	}
	var records batch.Batch
	for base := asked.FetchOffset; base >= 0 && records == nil && asked.FetchOffset < limit; base-- {
		for _, offset := range l.segments[base] {
			if records != nil || offset >= asked.FetchOffset {
				records = append(records, batchAt(offset)...)
			}
		}
	}
	return answer(0, l.highWatermark, records[:min(len(records), int(asked.PartitionMaxBytes))]), nil
}

// copier is a replica that takes whatever follows its end.
type copier struct {
	Replica
	epoch   int32 // of its last batch; the leader's is 1
	offsets []int64
}

func (*copier) ID() kafka.Partition  { return kafka.Partition{} }
func (*copier) Begin() (bool, error) { return true, nil }
func (*copier) StartSync()           {}
func (*copier) Sync() error          { return nil }

func (c *copier) Position() (wire.FetchPosition, kafka.TopicID, error) {
	return wire.FetchPosition{Offset: slices.Max(c.offsets) + 1, LeaderEpoch: 1, LastFetchedEpoch: c.epoch}, kafka.TopicID{}, nil
}

func (c *copier) Apply(answer *kmsg.FetchResponseTopicPartition) (Progress, error) {
	batches, err := SoundBatches(answer.RecordBatches, slices.Max(c.offsets)+1, 1<<62)
	for _, b := range batches {
		c.offsets = append(c.offsets, b.BaseOffset())
	}
	if len(batches) > 0 {
		err = nil
	}
	return Progress{Moved: true}, err
}

func TestAGapIsNotCopiedOnTheWordOfOneBatch(t *testing.T) {
	type segments = map[int64][]int64
	for name, c := range map[string]struct {
		leader trustingLeader
		epoch  int32
		want   []int64
	}{
		"false, at a segment's end":  {leader: trustingLeader{segments: segments{0: {0, 3}, 2: {2, 3, 4}}, highWatermark: 5, end: 5}},
		"false, inside a segment":    {leader: trustingLeader{segments: segments{0: {0, 3, 2, 3, 4}}, highWatermark: 5, end: 5}},
		"false, at the log's end":    {leader: trustingLeader{segments: segments{0: {0, 3}}, highWatermark: 2, end: 2}},
		"false, and not committed":   {leader: trustingLeader{segments: segments{0: {0, 3}, 2: {2, 3, 4}}, highWatermark: 1, end: 5}, epoch: 1},
		"false, and reads denied":    {leader: trustingLeader{segments: segments{0: {0, 65}, 2: {2, 3, 4}}, highWatermark: 5, end: 5, deniesReads: true}},
		"real, at a segment's end":   {leader: trustingLeader{segments: segments{0: {0, 3}, 4: {4}}, highWatermark: 5, end: 5}, want: []int64{3, 4}},
		"real, inside a segment":     {leader: trustingLeader{segments: segments{0: {0, 3, 6, 7}}, highWatermark: 8, end: 8}, want: []int64{3, 6, 7}},
		"real, and passed over":      {leader: trustingLeader{segments: segments{0: {0}, 1: {3}, 4: {4}}, highWatermark: 5, end: 5, hides: 1}, want: []int64{3, 4}},
		"real, under a new leader":   {leader: trustingLeader{segments: segments{0: {0, 3}, 4: {4}}, highWatermark: 1, end: 5}, want: []int64{3, 4}},
		"real, and reads are denied": {leader: trustingLeader{segments: segments{0: {0, 3}, 4: {4}}, highWatermark: 5, end: 5, deniesReads: true}, want: []int64{3, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			opts := &Options{
				Fetcher:  settings.Fetcher{Version: lastFetchByName, PartitionMaxBytes: int32(len(batchAt(0)))},
				Throttle: &quota.Throttle{}, Log: ratelog.New(slog.New(slog.DiscardHandler)),
			}
			f := &fetcher{
				opts: opts, link: &c.leader, wake: sched.NewSignal(), session: newSession(opts.Version),
				all: map[kafka.Partition]*following{}, resting: map[*following]struct{}{}, lagging: map[*following]struct{}{},
			}
			replica := &copier{epoch: c.epoch, offsets: []int64{0}}
			f.begin(replica)
			for range 6 {
				if err := f.round(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
			if got := replica.offsets[1:]; !slices.Equal(got, c.want) {
				t.Errorf("copied %v, want %v", got, c.want)
			}
		})
	}
}
