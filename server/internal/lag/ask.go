package lag

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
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
	partition engine.Partition
}

type question struct {
	reader
	committed int64
}

// measure asks one leader about its partitions. Beside an error, it returns what it has learnt.
func measure(ctx context.Context, leader kmsg.Requestor, questions []question) (map[reader]Partition, error) {
	slices.SortFunc(questions, func(a, b question) int { return a.partition.Compare(b.partition) })
	measured := make(map[reader]Partition, len(questions))
	var denial error
	for chunk := range slices.Chunk(questions, MaxLookups) {
		req, asked := request(chunk)
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		resp, err := req.RequestWith(ctx, leader)
		cancel()
		if err != nil {
			return measured, err
		}
		denial = cmp.Or(denial, record(resp, asked, time.Now(), measured))
	}
	return measured, denial
}

// request takes questions in the order of their partitions, and returns them by partition too.
func request(questions []question) (*kmsg.ListOffsetsRequest, map[engine.Partition][]question) {
	req := kmsg.NewPtrListOffsetsRequest()
	req.Version, req.ReplicaID = listOffsetsVersion, asConsumer
	asked := map[engine.Partition][]question{}
	for len(questions) > 0 {
		id := questions[0].partition
		var offsets []int64
		for len(offsets) < len(questions) && questions[len(offsets)].partition == id {
			offsets = append(offsets, questions[len(offsets)].committed)
		}
		asked[id], questions = questions[:len(offsets)], questions[len(offsets):]

		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = id.Index, replica.Latest
		setTimesField(&p.UnknownTags, offsets)
		if len(req.Topics) == 0 || req.Topics[len(req.Topics)-1].Topic != id.Topic {
			req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: id.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	return req, asked
}

// record enters a leader's answers in measured. Of their errors, it returns the one that will not pass by itself.
func record(resp *kmsg.ListOffsetsResponse, asked map[engine.Partition][]question, now time.Time, measured map[reader]Partition) (denial error) {
	for _, topic := range resp.Topics {
		for _, answer := range topic.Partitions {
			if answer.ErrorCode == kerr.TopicAuthorizationFailed.Code {
				denial = fmt.Errorf("this broker's principal may not describe the topic %s", topic.Topic)
			}
			if answer.ErrorCode != 0 {
				continue
			}
			questions := asked[engine.Partition{Topic: topic.Topic, Index: answer.Partition}]
			times := timesField(&answer.UnknownTags, len(questions))
			for i, q := range questions {
				p := Partition{ID: q.partition, Committed: q.committed, End: answer.Offset, Records: max(answer.Offset-q.committed, 0), Age: Unknown}
				switch {
				case p.Records == 0, i < len(times) && times[i] == nothingToRead:
					p.Age = 0
				case i < len(times) && times[i] >= 0:
					p.Age = max(now.Sub(time.UnixMilli(times[i])), 0)
				}
				measured[q.reader] = p
			}
		}
	}
	return denial
}
