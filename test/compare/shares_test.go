//go:build integration && linux

package compare

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

const (
	queueTopic      = "queue"
	queuePartitions = 8
	queueBytes      = 512 * mib
	// recordsPerFetch is the default of Java's share consumer.
	recordsPerFetch = 500
)

var (
	cpuPerThousand = figure{name: "CPU µs/1,000 records", of: func(r round) float64 { return 1000 * cpuPerRecord.of(r) }}
	recordRate     = figure{name: "records/s", moreIsBetter: true, of: func(r round) float64 { return float64(r.Records) / r.Elapsed.Seconds() }}
)

func shareContests() (contests []contest) {
	for _, members := range []int{1, 10, 100, 1000} {
		contests = append(contests, contest{
			fmt.Sprint("Share group of ", members), []goal{{cpuPerThousand, 3}, {recordRate, 0}},
			func(t target) func(target) round { return t.fillQueue(members).drain },
		})
	}
	return contests
}

// queue is a topic with a backlog, which each round reads from the start as a new share group.
type queue struct {
	topicID         [16]byte
	records         int64
	members, rounds int
}

func (t target) fillQueue(members int) *queue {
	if len(t.cluster.files(queueTopic+"-0")) == 0 {
		o := load.Defaults()
		o.Topic, o.Partitions, o.RecordBytes, o.BatchBytes, o.Bytes, o.Duration = queueTopic, queuePartitions, 100, 16*kib, queueBytes, 0
		t.measure(o, 0)
	}
	admin := kadm.NewClient(t.cluster.brokers[0].Client())
	defer admin.Close()
	ends, err := admin.ListEndOffsets(t.b.Context(), queueTopic)
	harness.Check(t.b, err)
	topics, err := admin.ListTopics(t.b.Context(), queueTopic)
	harness.Check(t.b, err)
	q := &queue{topicID: topics[queueTopic].ID, members: members}
	ends.Each(func(end kadm.ListedOffset) { q.records += end.Offset })
	return q
}

// rewind makes a share group that starts at offset 0.
func (t target) rewind(group string) {
	conn := t.connect()
	defer conn.Close()
	t.awaitCoordinator(conn, group)
	topic := kmsg.AlterShareGroupOffsetsRequestTopic{Topic: queueTopic}
	for p := range int32(queuePartitions) {
		topic.Partitions = append(topic.Partitions, kmsg.AlterShareGroupOffsetsRequestTopicPartition{Partition: p})
	}
	req := &kmsg.AlterShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{topic}}
	harness.Eventually(t.b, "start offsets", func() error {
		resp, err := req.RequestWith(t.b.Context(), conn)
		if err != nil {
			return err
		}
		code := resp.ErrorCode
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				code = cmp.Or(code, p.ErrorCode)
			}
		}
		return kerr.ErrorForCode(code)
	})
}

// drain lasts for a round or three quarters of the backlog, after which some partitions would be empty. Sessions are open before it.
func (q *queue) drain(t target) round {
	q.rounds++
	group := fmt.Sprint("share-", q.members, "-", q.rounds)
	t.rewind(group)
	members := make([]*shareMember, q.members)
	for i := range members {
		members[i] = &shareMember{t: t, conn: t.connect(), group: group, id: kafka.NewID(), topicID: q.topicID}
		defer members[i].conn.Close()
		for p := i % queuePartitions; p < queuePartitions; p += q.members {
			members[i].partitions = append(members[i].partitions, kmsg.ShareFetchRequestTopicPartition{Partition: int32(p)})
		}
		_, err := members[i].fetch(0)
		harness.Check(t.b, err)
	}
	return t.timed(load.Options{Duration: *roundTime}, func() (result load.Result) {
		var accepted atomic.Int64
		var reading errgroup.Group
		began := time.Now()
		for _, m := range members {
			reading.Go(func() error {
				for time.Since(began) < *roundTime && accepted.Load() < q.records*3/4 {
					records, err := m.fetch(500)
					if err != nil {
						return err
					}
					accepted.Add(records)
				}
				return nil
			})
		}
		harness.Check(t.b, reading.Wait())
		result.Records, result.Elapsed = accepted.Load(), time.Since(began)
		return result
	})
}

// shareMember accepts with each fetch what the one before has brought, as Java's consumer does by default.
type shareMember struct {
	t         target
	conn      *wire.Client
	group, id string
	topicID   [16]byte
	epoch     int32
	// partitions are for the next request: all at first, and then those with acknowledgements.
	partitions []kmsg.ShareFetchRequestTopicPartition
	held       int64
}

func (m *shareMember) fetch(waitMs int32) (accepted int64, err error) {
	req := &kmsg.ShareFetchRequest{
		Version: 2, GroupID: &m.group, MemberID: &m.id, ShareSessionEpoch: m.epoch,
		MaxWaitMillis: waitMs, MinBytes: 1, MaxBytes: 50 * mib, MaxRecords: recordsPerFetch, BatchSize: recordsPerFetch,
	}
	if m.partitions != nil {
		req.Topics = []kmsg.ShareFetchRequestTopic{{TopicID: m.topicID, Partitions: m.partitions}}
	}
	resp, err := req.RequestWith(m.t.b.Context(), m.conn)
	if err != nil {
		return 0, err
	}
	code := resp.ErrorCode
	accepted, m.held, m.partitions, m.epoch = m.held, 0, nil, m.epoch+1
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			code = cmp.Or(code, p.ErrorCode, p.AcknowledgeErrorCode)
			answer := kmsg.ShareFetchRequestTopicPartition{Partition: p.Partition}
			for _, r := range p.AcquiredRecords {
				m.held += r.LastOffset - r.FirstOffset + 1
				answer.AcknowledgementBatches = append(answer.AcknowledgementBatches, kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{
					FirstOffset: r.FirstOffset, LastOffset: r.LastOffset, AcknowledgeTypes: []int8{1},
				})
			}
			if answer.AcknowledgementBatches != nil {
				m.partitions = append(m.partitions, answer)
			}
		}
	}
	return accepted, kerr.ErrorForCode(code)
}
