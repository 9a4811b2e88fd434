package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// checkRecords reads the topic from its start under read_committed, and wants just what is committed.
// It comes after the faults, as a consumer that is slower than delete.retention.ms may miss tombstones.
func (c *cluster) checkRecords(want *committed) {
	c.t.Helper()
	table := map[string]string{}
	for _, r := range c.consume() {
		if !want.values[r.value] {
			c.broken("the aborted record %v is read as committed", r)
		}
		r.applyTo(table)
	}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if _, exists := want.table[key]; !exists {
			c.broken("the deleted key %s is back, as %s", key, table[key])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(want.table)) {
		if table[key] != want.table[key] {
			c.broken("key %s is committed as %q, and read as %q", key, want.table[key], table[key])
		}
	}
}

// consume reads up to the end of the leader's log.
func (c *cluster) consume() (records []record) {
	var offset int64
	c.retry(func() error {
		for {
			answer := c.fetch(offset)
			if len(answer.RecordBatches) > 0 {
				records, offset = c.appendCommitted(records, offset, answer)
			} else if end := c.logEnd(); offset != end {
				return fmt.Errorf("read_committed is stuck at offset %d of %d", offset, end)
			} else {
				return nil
			}
		}
	})
	return records
}

// logEnd is that of the leader, or -1. The high watermark of one that was just elected may lag.
func (c *cluster) logEnd() int64 {
	if leader := c.state(partition.Topic).Leader; leader >= 0 {
		if _, log := c.nodes[leader].process.leading(); log != nil {
			return log.Bounds().End
		}
	}
	return -1
}

func (c *cluster) fetch(offset int64) *kmsg.FetchResponseTopicPartition {
	const readCommitted, maxBytes = 1, 1 << 20
	position := kmsg.NewFetchRequestTopicPartition()
	position.FetchOffset, position.PartitionMaxBytes = offset, maxBytes
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.IsolationLevel = 10, -1, readCommitted // the last version that only a leader answers
	req.Topics = []kmsg.FetchRequestTopic{{Topic: partition.Topic, Partitions: []kmsg.FetchRequestTopicPartition{position}}}
	resp := request(c, partition.Topic, req, func(r *kmsg.FetchResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
	return &resp.Topics[0].Partitions[0]
}

// appendCommitted leaves out what an answer says is aborted, as clients do, and returns the offset to fetch next.
func (c *cluster) appendCommitted(records []record, offset int64, answer *kmsg.FetchResponseTopicPartition) ([]record, int64) {
	aborts := slices.SortedFunc(slices.Values(answer.AbortedTransactions), func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	aborting := map[int64]bool{} // by producer id
	for data := answer.RecordBatches; len(data) > 0; {
		b, rest, err := batch.Next(data)
		c.must(err)
		for ; len(aborts) > 0 && aborts[0].FirstOffset <= b.LastOffset(); aborts = aborts[1:] {
			aborting[aborts[0].ProducerID] = true
		}
		if b.IsControl() {
			delete(aborting, b.ProducerID())
		} else if !aborting[b.ProducerID()] {
			for r, err := range b.Records(len(b)) {
				c.must(err)
				records = append(records, record{string(r.Key), string(r.Value)})
			}
		}
		data, offset = rest, b.LastOffset()+1
	}
	return records, offset
}

// groupOffset waits until no transaction can change the offset.
func (c *cluster) groupOffset() int64 { return c.fetchOffset(true) }

func (c *cluster) fetchOffset(requireStable bool) int64 {
	req := &kmsg.OffsetFetchRequest{
		Version: 7, Group: groupID, RequireStable: requireStable,
		Topics: []kmsg.OffsetFetchRequestTopic{{Topic: partition.Topic, Partitions: []int32{partition.Index}}},
	}
	resp := request(c, metadata.OffsetsTopic, req, func(r *kmsg.OffsetFetchResponse) int16 {
		if r.ErrorCode != 0 {
			return r.ErrorCode
		}
		return r.Topics[0].Partitions[0].ErrorCode
	})
	return resp.Topics[0].Partitions[0].Offset
}

func (p *producer) checkOffset() {
	p.t.Helper()
	p.awaitMarkers() // or one fetch of a follower could complete both a marker and the request, in either order
	if got, want := p.groupOffset(), p.committed.offset; got != want {
		p.broken("the group has committed the offset %d, and is told %d", want, got)
	}
}
