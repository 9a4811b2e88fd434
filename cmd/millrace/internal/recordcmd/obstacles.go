package recordcmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/internal/health"
	"github.com/millrace-broker/millrace/internal/kafka"
)

const (
	// recreatedAfter is how often a broker must fail to know a topic's id, before the topic is taken to be a new one.
	recreatedAfter = 6
	// obstacleLife is how long after its last error a partition counts as refused. It exceeds kgo's longest back-off.
	obstacleLife = 10 * time.Second
)

// obstacle is an error that kgo is retrying in one partition.
type obstacle struct {
	err         error
	count       int
	first, last time.Time
}

// obstacles are by partition. A record from there clears one.
type obstacles map[int32]obstacle

// note reports whether the failure is one that retrying may get past.
func (o obstacles) note(failure kgo.FetchError) bool {
	switch {
	case failure.Topic == "":
		return false
	case failure.Partition < 0: // the topic's metadata, which the watch looks at too
		return kerr.IsRetriable(failure.Err)
	case !kerr.IsRetriable(failure.Err):
		return false
	}
	known, now := o[failure.Partition], time.Now()
	if !errors.Is(known.err, failure.Err) || now.Sub(known.last) > obstacleLife {
		known = obstacle{err: failure.Err, first: now}
	}
	known.count++
	known.last = now
	o[failure.Partition] = known
	return !errors.Is(failure.Err, kerr.UnknownTopicID) || known.count < recreatedAfter
}

// describeObstacles tells of those that have lasted at least so long, or returns nil.
func (c *consumer) describeObstacles(lasted time.Duration) error {
	described := map[int32]error{}
	for index, o := range c.obstacles {
		if o.last.Sub(o.first) >= lasted && time.Since(o.last) < obstacleLife {
			described[index] = c.partitionError(index, o.err)
		}
	}
	return firstFew(described)
}

// partitionError says where the reading of a partition stopped, and why.
func (c *consumer) partitionError(index int32, err error) error {
	place := fmt.Sprint("partition ", kafka.Partition{Topic: c.topic, Index: index})
	if offset := c.positions.at(index); offset != unknown {
		place += fmt.Sprint(", offset ", offset)
	}
	switch {
	case errors.Is(err, kerr.CorruptMessage):
		err = client.Refusal(err, "the broker's log is damaged there")
	case errors.Is(err, kerr.KafkaStorageError):
		err = client.Refusal(err, "the broker cannot read its log there")
	case strings.Contains(err.Error(), "calculated crc"): // kgo has no type for it
		err = fmt.Errorf("the batch that the broker sent is damaged (%w); `millrace log verify --topic %s` has the brokers check their copies",
			err, c.topic)
	default:
		err = client.Refusal(err, "")
	}
	return fmt.Errorf("%s: %w", place, err)
}

// brokersFaults returns what the brokers know to be wrong with a topic. It is nil also if they cannot or may not be asked.
func brokersFaults(ctx context.Context, c *client.Client, topic string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkInterval)
	defer cancel()
	detail, err := c.Topic(ctx, topic)
	if err != nil {
		return nil
	}
	described := map[int32]error{}
	question := func(int32) health.Question { return health.Question{Topics: []string{topic}} }
	for _, answer := range c.AskHealth(ctx, hostsOf(detail), question) {
		if len(answer.Faults) > 0 {
			worst := client.Finding{Broker: answer.Broker, Fault: answer.Faults[0]}
			described[answer.Broker] = fmt.Errorf("%s (`millrace cluster health` has the next step)", worst)
		}
	}
	return firstFew(described)
}

func hostsOf(topic kadm.TopicDetail) (brokers []int32) {
	for _, partition := range topic.Partitions {
		brokers = append(brokers, partition.Replicas...)
	}
	slices.Sort(brokers)
	return slices.Compact(brokers)
}
