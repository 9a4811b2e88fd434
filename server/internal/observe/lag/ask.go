package lag

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/replica"
)

const (
	listOffsetsVersion = 6 // the first with tagged fields, and the newest of Kafka 2.8
	asConsumer         = -1
	requestTimeout     = 5 * time.Second
)

// reader is one group's place in one partition.
type reader struct {
	group     string
	partition kafka.Partition
}

type question struct {
	reader
	committed int64
	// finished counts the offsets past committed that a share group is done with.
	finished int64
}

func (q question) uncommitted() bool { return q.committed < 0 }

// answers are what a leader has told of its partitions.
type answers map[kafka.Partition]kmsg.ListOffsetsResponseTopicPartition

// measure asks one leader about its partitions. Beside an error, it returns what it has learnt.
func measure(ctx context.Context, leader kmsg.Requestor, questions []question) (map[reader]Partition, error) {
	slices.SortFunc(questions, func(a, b question) int { return a.partition.Compare(b.partition) })
	measured := make(map[reader]Partition, len(questions))
	var denial error
	for chunk := range slices.Chunk(questions, MaxLookups) {
		uncommitted := slices.DeleteFunc(slices.Clone(chunk), func(q question) bool { return !q.uncommitted() })
		starts, err := listOffsets(ctx, leader, replica.Earliest, byPartition(uncommitted))
		if err != nil {
			return measured, err
		}
		asked := byPartition(chunk)
		ends, err := listOffsets(ctx, leader, replica.Latest, asked)
		if err != nil {
			return measured, err
		}
		now := time.Now()
		for _, its := range asked {
			record(its, starts, ends, now, measured)
		}
		denial = cmp.Or(denial, ends.denial())
	}
	return measured, denial
}

// byPartition splits questions that are in the order of their partitions.
func byPartition(questions []question) (runs [][]question) {
	for len(questions) > 0 {
		n := 1
		for n < len(questions) && questions[n].partition == questions[0].partition {
			n++
		}
		runs = append(runs, questions[:n])
		questions = questions[n:]
	}
	return runs
}

// listOffsets asks where partitions start or end. With the ends it asks for the time at each committed offset.
func listOffsets(ctx context.Context, leader kmsg.Requestor, which int64, asked [][]question) (answers, error) {
	if len(asked) == 0 {
		return nil, nil
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.Version, req.ReplicaID = listOffsetsVersion, asConsumer
	for _, questions := range asked {
		id := questions[0].partition
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = id.Index, which
		if which == replica.Latest {
			offsets := make([]int64, len(questions))
			for i, q := range questions {
				offsets[i] = q.committed // the leader takes one below the log's start for that start
			}
			setTimesField(&p.UnknownTags, offsets)
		}
		if len(req.Topics) == 0 || req.Topics[len(req.Topics)-1].Topic != id.Topic {
			req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: id.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resp, err := req.RequestWith(ctx, leader)
	if err != nil {
		return nil, err
	}
	told := make(answers, len(asked))
	for _, topic := range resp.Topics {
		for _, answer := range topic.Partitions {
			told[kafka.Partition{Topic: topic.Topic, Index: answer.Partition}] = answer
		}
	}
	return told, nil
}

func (a answers) of(id kafka.Partition) (answer kmsg.ListOffsetsResponseTopicPartition, known bool) {
	answer, known = a[id]
	return answer, known && answer.ErrorCode == 0
}

// denial returns the one error among the answers that will not pass by itself.
func (a answers) denial() error {
	for id, answer := range a {
		if answer.ErrorCode == kerr.TopicAuthorizationFailed.Code {
			return fmt.Errorf("this broker's principal may not describe the topic %s", id.Topic)
		}
	}
	return nil
}

// record enters in measured what the answers tell of the questions about one partition.
func record(questions []question, starts, ends answers, now time.Time, measured map[reader]Partition) {
	id := questions[0].partition
	start, startKnown := starts.of(id)
	end, endKnown := ends.of(id)
	if !endKnown {
		return
	}
	times := timesField(&end.UnknownTags, len(questions))
	for i, q := range questions {
		next := q.committed
		if q.uncommitted() {
			if !startKnown {
				continue
			}
			next = start.Offset
		}
		p := Partition{ID: id, Committed: q.committed, End: end.Offset, Records: max(end.Offset-next-q.finished, 0), Age: Unknown}
		switch {
		case p.Records == 0, i < len(times) && times[i] == nothingToRead:
			p.Age = 0
		case i < len(times) && times[i] >= 0:
			p.Age = max(now.Sub(time.UnixMilli(times[i])), 0)
		}
		measured[q.reader] = p
	}
}
