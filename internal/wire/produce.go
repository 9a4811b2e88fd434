package wire

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// ErrTooManyPartitions reports a request that names more partitions than allowed.
var ErrTooManyPartitions = errors.New("too many partitions in one request")

const (
	firstFlexibleProduce = 9
	// FirstProduceWithLeader is the first version whose errors can name the new leader.
	FirstProduceWithLeader = 10
	// FirstProduceWithTopicID is the first version that names topics by id.
	FirstProduceWithTopicID = 13
)

// ProduceRequest is a Produce request, v0 to v13, with its topics flattened.
type ProduceRequest struct {
	TransactionalID    string
	HasTransactionalID bool
	Acks               int16
	TimeoutMs          int32
	Partitions         []ProducePartition
}

// ProducePartition is the data that a request brings for one partition.
type ProducePartition struct {
	kafka.Partition
	// TopicID takes the place of the topic's name from v13 on.
	TopicID kafka.TopicID
	Records []byte
}

// Decode replaces r with the request in body, reusing r's memory.
func (r *ProduceRequest) Decode(body []byte, version int16, maxPartitions int) error {
	d := newDecoder(body, version >= firstFlexibleProduce)
	*r = ProduceRequest{Partitions: r.Partitions[:0]}
	if version >= 3 {
		r.TransactionalID, r.HasTransactionalID = d.nullableText()
	}
	r.Acks, r.TimeoutMs = d.Int16(), d.Int32()
	for topics := d.arrayLen(); topics > 0 && d.Ok(); topics-- {
		var data ProducePartition
		if version >= FirstProduceWithTopicID {
			data.TopicID = d.Uuid()
		} else {
			data.Topic = d.text()
		}
		partitions := d.arrayLen()
		if err := checkPartitionCount(len(r.Partitions)+partitions, maxPartitions); err != nil {
			return err
		}
		for ; partitions > 0 && d.Ok(); partitions-- {
			data.Index, data.Records = d.Int32(), d.nullableBytes()
			r.Partitions = append(r.Partitions, data)
			d.skipTags()
		}
		d.skipTags()
	}
	d.skipTags()
	return d.finish()
}

func checkPartitionCount(count, limit int) error {
	if count > limit {
		return fmt.Errorf("%w: more than %d", ErrTooManyPartitions, limit)
	}
	return nil
}

// ProduceResponse is the answer to a ProduceRequest.
type ProduceResponse struct {
	Partitions []ProduceResult
	ThrottleMs int32
	Nodes      []Node
}

// ProduceResult is the outcome for one partition.
type ProduceResult struct {
	kafka.Partition
	TopicID         kafka.TopicID
	ErrorCode       int16
	BaseOffset      int64
	LogAppendTimeMs int64
	LogStartOffset  int64
	RecordErrors    []RecordError
	ErrorMessage    *string
	Leader          *Leader
}

// RecordError names a record that got its batch refused.
type RecordError struct {
	Index   int32
	Message string
}

// AppendTo appends the response's body.
func (r *ProduceResponse) AppendTo(dst []byte, version int16) []byte {
	e := encoding{version >= firstFlexibleProduce}
	results := r.Partitions
	sameTopic := func(i, j int) bool {
		return results[i].TopicID == results[j].TopicID && results[i].Topic == results[j].Topic
	}
	dst = e.count(dst, countRuns(len(results), sameTopic))
	runs(len(results), sameTopic, func(from, to int) {
		if version >= FirstProduceWithTopicID {
			dst = kbin.AppendUuid(dst, results[from].TopicID)
		} else {
			dst = e.text(dst, results[from].Topic)
		}
		dst = e.count(dst, to-from)
		for i := from; i < to; i++ {
			dst = results[i].appendTo(dst, e, version)
		}
		dst = e.noTags(dst)
	})
	if version >= 1 {
		dst = kbin.AppendInt32(dst, r.ThrottleMs)
	}
	if version < FirstProduceWithLeader {
		return e.noTags(dst)
	}
	return appendNodesTag(dst, e, r.Nodes)
}

func (p *ProduceResult) appendTo(dst []byte, e encoding, version int16) []byte {
	dst = kbin.AppendInt32(dst, p.Index)
	dst = kbin.AppendInt16(dst, p.ErrorCode)
	dst = kbin.AppendInt64(dst, p.BaseOffset)
	if version >= 2 {
		dst = kbin.AppendInt64(dst, p.LogAppendTimeMs)
	}
	if version >= 5 {
		dst = kbin.AppendInt64(dst, p.LogStartOffset)
	}
	if version >= 8 {
		dst = e.count(dst, len(p.RecordErrors))
		for i := range p.RecordErrors {
			dst = kbin.AppendInt32(dst, p.RecordErrors[i].Index)
			dst = e.nullableText(dst, &p.RecordErrors[i].Message)
			dst = e.noTags(dst)
		}
		dst = e.nullableText(dst, p.ErrorMessage)
	}
	if p.Leader == nil || version < FirstProduceWithLeader {
		return e.noTags(dst)
	}
	return appendLeaderTag(append(dst, 1), 0, p.Leader)
}
