package node

import (
	"bytes"
	"context"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
)

// A name in Latin-1, and what Kafka makes of it.
const latinName, replacedName = "caf\xe9", "caf\uFFFD"

func (b *testBroker) listedGroups() (ids []string) {
	for _, g := range ask[*kmsg.ListGroupsResponse](b.t, b.connect(), 4, kmsg.NewPtrListGroupsRequest()).Groups {
		ids = append(ids, g.Group)
	}
	return ids
}

func (b *testBroker) deleteReplacedName() {
	b.t.Helper()
	wantEqual(b.t, "groups", b.listedGroups(), []string{replacedName})
	deleted := ask[*kmsg.DeleteGroupsResponse](b.t, b.connect(), 2, &kmsg.DeleteGroupsRequest{Groups: []string{replacedName}})
	wantCode(b.t, deleted.Groups[0].ErrorCode, nil)
	wantEqual(b.t, "groups", b.listedGroups(), nil)
}

func TestAGroupWhoseStringsAreNotUTF8CanBeDeletedByItsListedName(t *testing.T) {
	b := startGroupBroker(t)
	member := b.groupClient(latinName, "a")
	member.instance = new(latinName)
	member.conn = b.connectAs(latinName)
	commit := member.enter().commitRequest("a", 7)
	commit.Topics[0].Partitions[0].Metadata = new(latinName)
	must(t, member.tryCommit(commit))

	described := member.describe(5).Members[0]
	fetched := ask[*kmsg.OffsetFetchResponse](t, member.conn, 7, &kmsg.OffsetFetchRequest{Group: latinName})
	for _, got := range []string{described.ClientID, deref(described.InstanceID), deref(fetched.Topics[0].Partitions[0].Metadata)} {
		wantEqual(t, "a string of the member's", got, replacedName)
	}
	wantCode(t, member.leave(4), nil)
	b.deleteReplacedName()
}

func TestAnIDThatOutgrowsAStringOnceReplacedIsRefused(t *testing.T) {
	b := startGroupBroker(t)
	if g := b.groupClient(strings.Repeat("\xff", 20_000)); g.tryCommit(g.commitRequest("a", 7)) == nil {
		t.Error("the commit was accepted")
	}
	wantEqual(t, "groups", b.listedGroups(), nil)
}

func TestATransactionalIDThatIsNotUTF8IsTheSameInEveryRequest(t *testing.T) {
	b := startBroker(t)
	b.createTopic(txnTopic, 1)
	p := startTxnProducer(testCluster{b}, latinName)
	p.add(0)
	p.write(0, "x")
	p.commit()
	p.wantCommitted(0, "x")
	wantEqual(t, "transactional ids", b.listedTransactions(), []string{replacedName})
}

func (b *testBroker) listedTransactions() (ids []string) {
	var resp *kmsg.ListTransactionsResponse
	eventually(b.t, "the transactions to load", func() bool {
		resp = ask[*kmsg.ListTransactionsResponse](b.t, b.connect(), 0, kmsg.NewPtrListTransactionsRequest())
		return resp.ErrorCode == 0
	})
	for _, state := range resp.TransactionStates {
		ids = append(ids, state.TransactionalID)
	}
	return ids
}

type encodable interface{ Encode() ([]byte, error) }

// storeRaw writes a record into partition 0 of an internal topic, as no request can, and restarts the broker.
func (b *testBroker) storeRaw(topic string, key, value encodable) (encodedKey []byte) {
	b.t.Helper()
	encodedKey, err := key.Encode()
	must(b.t, err)
	encodedValue, err := value.Encode()
	must(b.t, err)
	var builder batch.Builder
	builder.Add(time.Now().UnixMilli(), encodedKey, encodedValue)
	req := produceRequest(topic, 0, -1, builder.Build())
	admin := b.connectAs(coordrecord.AdminClientID)
	wantCode(b.t, ask[*kmsg.ProduceResponse](b.t, admin, 9, req).Topics[0].Partitions[0].ErrorCode, nil)
	b.stop()
	b.start()
	return encodedKey
}

func (b *testBroker) connectAs(clientID string) *wire.Client {
	dial := func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", b.Addr()) }
	client := wire.NewClient(wire.ClientOptions{Dial: dial, ClientID: clientID, Timeout: testPatience})
	b.t.Cleanup(client.Close)
	return client
}

// hasTombstone reports whether compaction will remove a key, which would else outlive the tombstone of its new spelling.
func (b *testBroker) hasTombstone(topic string, key []byte) (found bool) {
	fetched := ask[*kmsg.FetchResponse](b.t, b.connect(), 12, fetchRequest(topic, 0))
	partition, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &fetched.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	return slices.ContainsFunc(partition.Records, func(r *kgo.Record) bool { return bytes.Equal(r.Key, key) && r.Value == nil })
}

func TestAStoredGroupThatIsNotUTF8KeepsItsOffsetsAndCanBeDeletedForGood(t *testing.T) {
	b := startGroupBroker(t)
	groupKey := b.storeRaw(coordrecord.OffsetsTopic, coordrecord.GroupKey{Group: latinName},
		coordrecord.Group{ProtocolType: latinName, StateTimeMs: time.Now().UnixMilli()})
	offsetKey := b.storeRaw(coordrecord.OffsetsTopic, coordrecord.OffsetKey{Group: latinName, Partition: kafka.Partition{Topic: "a"}},
		coordrecord.Offset{Offset: 7, CommitTimeMs: time.Now().UnixMilli()})
	testCluster{b}.groupCoordinator("")
	b.groupClient(latinName).wantOffsets(false, "a-0=7")
	wantEqual(t, "protocol type", b.groupClient(latinName).describe(5).ProtocolType, replacedName)
	b.deleteReplacedName()
	for _, key := range [][]byte{groupKey, offsetKey} {
		wantEqual(t, "a tombstone under the stored key", b.hasTombstone(coordrecord.OffsetsTopic, key), true)
	}
}

func TestAStoredTransactionalIDThatIsNotUTF8IsKeptAndExpiresForGood(t *testing.T) {
	b := startBroker(t, "transaction.state.log.num.partitions=1")
	newTxnProducer(testCluster{b}, "").coordinator()
	key := b.storeRaw(coordrecord.TransactionsTopic, coordrecord.TxnKey{TransactionalID: latinName},
		coordrecord.Txn{ProducerID: 5, TimeoutMs: 1000, UpdateTimeMs: time.Now().UnixMilli(), StartTimeMs: -1})
	wantEqual(t, "transactional ids", b.listedTransactions(), []string{replacedName})
	b.restartWith("transactional.id.expiration.ms=1", "transaction.remove.expired.transaction.cleanup.interval.ms=10")
	eventually(t, "a tombstone under the stored key", func() bool { return b.hasTombstone(coordrecord.TransactionsTopic, key) })
}
