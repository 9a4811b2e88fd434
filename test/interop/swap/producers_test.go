//go:build integration

package swap

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// This file has the producers whose work one broker begins and the next must finish.

func (h *holdings) transactor(id string) *kgo.Client {
	h.t.Helper()
	h.transactionalIDs = append(h.transactionalIDs, id)
	return h.client(kgo.TransactionalID(id), kgo.TransactionTimeout(longestTransaction))
}

func (h *holdings) begin(client *kgo.Client, value string) {
	h.t.Helper()
	harness.Check(h.t, client.BeginTransaction())
	h.send(client, &kgo.Record{Topic: transacted, Value: []byte(value)})
}

// addTransactions leaves two open: one that its producer will commit, with an offset, and one that will be fenced.
func (h *holdings) addTransactions() {
	h.t.Helper()
	h.open = h.transactor(h.name("survivor"))
	for n := range 8 {
		value, commit := fmt.Sprint(h.name("life"), " ", n, strings.Repeat(".", 200)), n%2 == 0
		h.begin(h.open, value)
		harness.Check(h.t, h.open.EndTransaction(patient(h.t), kgo.TransactionEndTry(commit)))
		if commit {
			h.values[transacted] = append(h.values[transacted], value)
		}
	}
	h.begin(h.open, h.name("open"))
	h.addOffsetToTransaction(h.name("survivor"), int64(h.life))
	abandoned := h.transactor(h.name("abandoned"))
	defer abandoned.Close()
	h.begin(abandoned, "abandoned")
}

func (h *holdings) addOffsetToTransaction(id string, offset int64) {
	h.t.Helper()
	producer, epoch, err := h.open.ProducerID(patient(h.t))
	harness.Check(h.t, err)
	h.eventually("an offset to join the transaction", func(ctx context.Context, client *kgo.Client) error {
		add := kmsg.AddOffsetsToTxnRequest{TransactionalID: id, ProducerID: producer, ProducerEpoch: epoch, Group: transactedGroup}
		added, err := add.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		commit := kmsg.NewPtrTxnOffsetCommitRequest()
		commit.TransactionalID, commit.ProducerID, commit.ProducerEpoch, commit.Group = id, producer, epoch, transactedGroup
		commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: compressed, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}}
		stored, err := commit.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		return errors.Join(kerr.ErrorForCode(added.ErrorCode), kerr.ErrorForCode(stored.Topics[0].Partitions[0].ErrorCode))
	})
}

// resume finishes what the broker before left open.
func (h *holdings) resume() {
	h.t.Helper()
	h.retry()
	h.send(h.open, &kgo.Record{Topic: transacted, Value: []byte(h.name("continued"))})
	harness.Check(h.t, h.open.EndTransaction(patient(h.t), kgo.TryCommit))
	h.open.Close()
	h.values[transacted] = append(h.values[transacted], h.name("open"), h.name("continued"))
	h.offsets[transactedGroup] = int64(h.life)
	successor := h.transactor(h.name("abandoned"))
	defer successor.Close()
	_, _, err := successor.ProducerID(patient(h.t))
	harness.Check(h.t, err)
	h.eventually("the transactions to end", func(ctx context.Context, client *kgo.Client) error {
		_, err := settledTransactions(ctx, kadm.NewClient(client), h.transactionalIDs...)
		return err
	})
	h.check()
}

// settledTransactions fails while markers are on their way.
func settledTransactions(ctx context.Context, admin *kadm.Client, ids ...string) (kadm.DescribedTransactions, error) {
	described, err := admin.DescribeTransactions(ctx, ids...)
	for id, transaction := range described {
		if err = errors.Join(err, transaction.Err); strings.HasPrefix(transaction.State, "Prepare") {
			err = errors.Join(err, fmt.Errorf("%s is in %s", id, transaction.State))
		}
	}
	return described, err
}

// retrier is an idempotent producer that acts as if its last answer had been lost with the broker.
type retrier struct {
	id       int64
	sequence int32
	last     []byte
	offset   int64
}

// addRetriable starts a producer, whose id must be above those of earlier brokers.
func (h *holdings) addRetriable() {
	h.t.Helper()
	client := h.client()
	defer client.Close()
	id, _, err := client.ProducerID(patient(h.t))
	harness.Check(h.t, err)
	if h.life > 1 && id <= h.retrier.id {
		h.t.Fatalf("producer id %d was given out after %d", id, h.retrier.id)
	}
	h.retrier = retrier{id: id}
	for range 3 {
		h.sendNext()
	}
}

func (h *holdings) sendNext() {
	h.t.Helper()
	r := &h.retrier
	value := fmt.Sprint(h.name("life"), " ", r.sequence)
	r.last = encodeBatch(r.id, r.sequence, value)
	r.offset = h.produceBatch(r.last)
	r.sequence++
	h.values[retried] = append(h.values[retried], value)
}

func (h *holdings) retry() {
	h.t.Helper()
	if offset := h.produceBatch(h.retrier.last); offset != h.retrier.offset {
		h.t.Errorf("a batch at offset %d was taken again at %d", h.retrier.offset, offset)
	}
	h.sendNext()
}

func (h *holdings) produceBatch(batch []byte) (offset int64) {
	h.t.Helper()
	client := h.client(harness.ByName())
	defer client.Close()
	resp, err := (&kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: retried, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}}).RequestWith(patient(h.t), client.SeedBrokers()[0])
	harness.Check(h.t, err)
	answer := resp.Topics[0].Partitions[0]
	harness.Check(h.t, kerr.ErrorForCode(answer.ErrorCode))
	return answer.BaseOffset
}

// encodeBatch uses none of Millrace's code. The value must be short enough for a length of one byte.
func encodeBatch(producer int64, sequence int32, value string) []byte {
	const lengthAt, epochAt, crcAt, attributesAt = 8, 12, 17, 21
	record, now := kmsg.Record{Value: []byte(value)}, time.Now().UnixMilli()
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	encoded := (&kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: producer, FirstSequence: sequence, NumRecords: 1, Records: record.AppendTo(nil),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[lengthAt:], uint32(len(encoded)-epochAt))
	binary.BigEndian.PutUint32(encoded[crcAt:], crc32.Checksum(encoded[attributesAt:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}
