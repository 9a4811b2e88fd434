package simulation

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

const (
	groupID  = "g"
	noOffset = -1
	// tombstone is the value that deletes a key.
	tombstone = ""
)

// committed is what the client has been told is committed, and so what it must read back.
type committed struct {
	values map[string]bool   // each is written once
	table  map[string]string // the latest value of each key that is not deleted
	offset int64             // the group's
}

func newCommitted() *committed {
	return &committed{values: map[string]bool{}, table: map[string]string{}, offset: noOffset}
}

type record struct{ key, value string }

func (r record) applyTo(table map[string]string) {
	if r.value == tombstone {
		delete(table, r.key)
	} else {
		table[r.key] = r.value
	}
}

// producer is transactional. Its transactions never time out and it repeats each request until that
// succeeds, so it knows how every one of them has ended.
type producer struct {
	*cluster
	committed *committed
	id        string
	identity  batch.Producer
	v2        bool // it adds no partitions, and has an epoch for each transaction

	// These belong to the open transaction.
	written []record
	offset  int64
}

// newProducer comes before the faults: an InitProducerId that arrived late would fence the producer.
func (c *cluster) newProducer(id string, committed *committed) *producer {
	const timeout = 15 * time.Minute
	req := kmsg.NewPtrInitProducerIDRequest()
	req.Version, req.TransactionalID, req.TransactionTimeoutMillis = 4, &id, int32(timeout.Milliseconds())
	granted := request(c, metadata.TransactionsTopic, req, func(r *kmsg.InitProducerIDResponse) int16 { return r.ErrorCode })
	return &producer{
		cluster: c, committed: committed, id: id, offset: noOffset, v2: c.chance(50),
		identity: batch.Producer{ID: granted.ProducerID, Epoch: granted.ProducerEpoch},
	}
}

func (p *producer) version(v1, v2 int16) int16 {
	if p.v2 {
		return v2
	}
	return v1
}

func (p *producer) newValue() string {
	p.records++
	return fmt.Sprint("v", p.records)
}

// write sends one batch, and begins a transaction if none is open.
func (p *producer) write(records ...record) {
	if len(p.written) == 0 && !p.v2 {
		p.addPartition()
	}
	builder := batch.Builder{Producer: &p.identity, Transactional: true}
	for _, r := range records {
		var value []byte
		if r.value != tombstone {
			value = []byte(r.value)
		}
		builder.Add(time.Now().UnixMilli(), []byte(r.key), value)
	}
	p.note("%s writes %v", p.id, records)
	req := &kmsg.ProduceRequest{Version: p.version(11, 12), TransactionID: &p.id, Topics: []kmsg.ProduceRequestTopic{{
		Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Build()}},
	}}}
	request(p.cluster, partition.Topic, req, func(r *kmsg.ProduceResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
	p.identity.BaseSequence += int32(len(records))
	p.written = append(p.written, records...)
}

func (p *producer) addPartition() {
	req := &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: p.id, ProducerID: p.identity.ID, ProducerEpoch: p.identity.Epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: partition.Topic, Partitions: []int32{partition.Index}}},
	}
	request(p.cluster, metadata.TransactionsTopic, req, func(r *kmsg.AddPartitionsToTxnResponse) int16 {
		return r.Topics[0].Partitions[0].ErrorCode
	})
}

// sendOffset makes an offset of the group part of the transaction.
func (p *producer) sendOffset(offset int64) {
	p.note("%s sends the offset %d", p.id, offset)
	add := &kmsg.AddOffsetsToTxnRequest{
		Version: 3, TransactionalID: p.id, ProducerID: p.identity.ID, ProducerEpoch: p.identity.Epoch, Group: groupID,
	}
	if !p.v2 {
		request(p.cluster, metadata.TransactionsTopic, add, func(r *kmsg.AddOffsetsToTxnResponse) int16 { return r.ErrorCode })
	}
	commit := &kmsg.TxnOffsetCommitRequest{
		Version: p.version(3, 5), TransactionalID: p.id, ProducerID: p.identity.ID, ProducerEpoch: p.identity.Epoch, Group: groupID, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: partition.Topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}},
		}},
	}
	request(p.cluster, metadata.OffsetsTopic, commit, func(r *kmsg.TxnOffsetCommitResponse) int16 {
		return r.Topics[0].Partitions[0].ErrorCode
	})
	p.offset = offset
}

func (p *producer) end(commit bool) {
	p.note("%s ends its transaction, with commit=%t", p.id, commit)
	req := &kmsg.EndTxnRequest{
		Version: p.version(3, 5), TransactionalID: p.id, ProducerID: p.identity.ID, ProducerEpoch: p.identity.Epoch, Commit: commit,
	}
	next := request(p.cluster, metadata.TransactionsTopic, req, func(r *kmsg.EndTxnResponse) int16 { return r.ErrorCode })
	if p.v2 {
		p.identity = batch.Producer{ID: next.ProducerID, Epoch: next.ProducerEpoch}
	}
	if commit {
		for _, r := range p.written {
			p.committed.values[r.value] = true
			r.applyTo(p.committed.table)
		}
		if p.offset != noOffset {
			p.committed.offset = p.offset
		}
	}
	p.written, p.offset = nil, noOffset
}

// awaitMarkers waits until the coordinator is done with the transaction that has ended.
func (p *producer) awaitMarkers() {
	req := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{p.id}}
	p.retry(func() error {
		resp := request(p.cluster, metadata.TransactionsTopic, req, func(r *kmsg.DescribeTransactionsResponse) int16 {
			return r.TransactionStates[0].ErrorCode
		})
		if strings.HasPrefix(resp.TransactionStates[0].State, "Prepare") {
			return errors.New("a transaction lacks its markers")
		}
		return nil
	})
}
