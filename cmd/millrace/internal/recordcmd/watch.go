package recordcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// watch detects what kgo does not report: brokers that are gone, a login that is revoked, a topic that has
// changed, and offsets without records.
type watch struct {
	*consumer
	reader                *client.Client
	lastRecord, lastCheck time.Time
	lastWarning           string    // so that it is not repeated
	missing               bool      // whether the last check found no topic
	shareObstacle         error     // why a share group was not drained at the last check, if that is known
	assignedSince         time.Time // zero unless a share group had a member for each partition at the last check
}

var errLoginRevoked = errors.New("the cluster no longer accepts the login; check the username and password in sasl.jaas.config")

// checkInterval is how often a reader that follows a topic checks on it.
const checkInterval = 2 * time.Second

// check runs after each poll, and asks the cluster about the topic if that is due.
func (w *watch) check(ctx context.Context, records int) error {
	if records > 0 {
		w.lastRecord = time.Now()
	}
	if w.exit && min(time.Since(w.lastRecord), time.Since(w.lastCheck)) < idleAfter || !w.exit && time.Since(w.lastCheck) < checkInterval {
		return nil
	}
	if w.exit && w.positions.atEnd() {
		return nil
	}
	if w.exit && time.Since(w.lastRecord) > w.reader.Timeout() {
		cause := cmp.Or(w.describeObstacles(0), w.shareObstacle, context.DeadlineExceeded)
		stopped := fmt.Errorf("stopped before the end, after %s: %w", cli.Count(w.printed, "record", "records"), cause)
		return errors.Join(stopped, brokersFaults(ctx, w.reader, w.topic))
	}
	brief, cancel := context.WithTimeout(ctx, checkInterval)
	defer cancel()
	topic, err := w.reader.Topic(brief, w.topic)
	w.lastCheck = time.Now()
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition) && w.missing:
		return err
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return errLoginRevoked
	case err != nil: // a broker that has just started knows no topics yet, and the others are retried by kgo
	case w.exit && w.protocol == shareProtocol:
		w.finishIfDrained(brief)
	case w.exit:
		if w.protocol == consumerProtocol {
			w.confirmAssignment(brief)
		}
		w.skipEmptyEnds(ctx, topic)
	case w.group == "" && len(w.partitions) == 0:
		w.addPartitions(topic)
	}
	w.missing = errors.Is(err, kerr.UnknownTopicOrPartition)
	w.warnIfHeldUp()
	return nil
}

func (w *watch) warnIfHeldUp() {
	warning := ""
	if err := cmp.Or(w.reader.Unreachable(), w.describeObstacles(idleAfter)); err != nil && !w.exit {
		warning = err.Error()
	}
	if warning != "" && warning != w.lastWarning {
		cli.Notef(w.cmd, "warning: %s; still trying", warning)
	}
	w.lastWarning = warning
}

func (w *watch) addPartitions(topic kadm.TopicDetail) {
	for index := range topic.Partitions {
		if _, known := w.positions.starts[index]; !known {
			w.positions.starts[index] = 0
			w.positions.resume(index, 0)
			w.reader.AddConsumePartitions(map[string]map[int32]kgo.Offset{w.topic: {index: kgo.NewOffset().AtStart()}})
		}
	}
}

// skipEmptyEnds finishes the partitions that have nothing left to print before their end, because compaction or
// retention has removed it or its transaction was aborted. kgo skips such offsets silently.
func (w *watch) skipEmptyEnds(ctx context.Context, topic kadm.TopicDetail) {
	ctx, cancel := w.reader.WithTimeout(ctx)
	defer cancel()
	unfinished, _ := w.positions.unfinished()
	for index, next := range unfinished {
		for next != unknown && next < w.positions.ranges[index].End {
			beyond := w.nextRecord(ctx, topic, index, next)
			if beyond <= next {
				break
			}
			next, w.lastRecord = beyond, time.Now()
			w.positions.advance(index, next-1)
		}
	}
}

// nextRecord skips the offsets without records that begin at offset. If the fetch fails, it returns offset.
func (w *watch) nextRecord(ctx context.Context, topic kadm.TopicDetail, index int32, offset int64) int64 {
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = index, offset, 1<<20
	req := kmsg.NewPtrFetchRequest()
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	if w.committed {
		req.IsolationLevel = 1
	}
	resp, err := req.RequestWith(ctx, w.reader.Broker(int(topic.Partitions[index].Leader)))
	if err != nil || len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return offset
	}
	answer := &resp.Topics[0].Partitions[0]
	if answer.ErrorCode == kerr.OffsetOutOfRange.Code {
		starts, _ := w.reader.Admin.ListStartOffsets(ctx, topic.Topic)
		return max(offset, starts[topic.Topic][index].Offset)
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: w.isolation()}
	fetched, beyond := kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
	switch {
	case fetched.Err != nil:
		return offset
	case len(fetched.Records) > 0:
		return fetched.Records[0].Offset
	}
	return beyond
}
