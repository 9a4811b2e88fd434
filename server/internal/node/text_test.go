package node

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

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

func (b *testBroker) deleteListedGroup(name string) {
	b.t.Helper()
	deleted := ask[*kmsg.DeleteGroupsResponse](b.t, b.connect(), 2, &kmsg.DeleteGroupsRequest{Groups: []string{name}})
	wantCode(b.t, deleted.Groups[0].ErrorCode, nil)
	wantEqual(b.t, "the name in the answer", deleted.Groups[0].Group, name)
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
	wantEqual(t, "groups", b.listedGroups(), []string{replacedName})
	b.deleteListedGroup(replacedName)
	wantEqual(t, "groups", b.listedGroups(), nil)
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

// storeRaw writes a record into partition 0 of an internal topic, as no request can.
func (b *testBroker) storeRaw(topic string, key, value encodable) {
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
}

func (b *testBroker) connectAs(clientID string) *wire.Client {
	dial := func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", b.Addr()) }
	client := wire.NewClient(wire.ClientOptions{Dial: dial, ClientID: clientID, Timeout: testPatience})
	b.t.Cleanup(client.Close)
	return client
}

// Names that requests once could store: two that read alike, and one whose last character is cut short.
var storedNames = []string{latinName, "caf\xe8", "caf\xe2\x82"}

// replacedNames are those, as they are listed.
var replacedNames = []string{replacedName, replacedName, replacedName + "\uFFFD"}

func TestStoredGroupsThatAreNotUTF8KeepTheirOwnOffsetsAndCanBeDeleted(t *testing.T) {
	b := startGroupBroker(t)
	for i, name := range storedNames {
		b.storeRaw(coordrecord.OffsetsTopic, coordrecord.OffsetKey{Group: name, Partition: kafka.Partition{Topic: "a"}},
			coordrecord.Offset{Offset: int64(i), CommitTimeMs: time.Now().UnixMilli()})
	}
	restart := func() {
		b.restartWith()
		testCluster{b}.groupCoordinator("")
	}
	restart()
	for i, name := range storedNames {
		b.groupClient(name).wantOffsets(false, fmt.Sprint("a-0=", i))
		b.groupClient(name).commit("a", int64(10+i))
	}
	restart()
	for i, name := range storedNames {
		b.groupClient(name).wantOffsets(false, fmt.Sprint("a-0=", 10+i))
	}

	wantEqual(t, "groups", slices.Sorted(slices.Values(b.listedGroups())), replacedNames)
	for _, name := range replacedNames {
		b.deleteListedGroup(name)
	}
	restart()
	wantEqual(t, "groups", b.listedGroups(), nil)
}

func TestStoredTransactionalIDsThatAreNotUTF8KeepTheirOwnProducers(t *testing.T) {
	b := startBroker(t, "transaction.state.log.num.partitions=1")
	newTxnProducer(testCluster{b}, "").coordinator()
	for i, name := range storedNames {
		b.storeRaw(coordrecord.TransactionsTopic, coordrecord.TxnKey{TransactionalID: name},
			coordrecord.Txn{ProducerID: int64(5 + i), TimeoutMs: 1000, UpdateTimeMs: time.Now().UnixMilli(), StartTimeMs: -1})
	}
	b.restartWith()
	wantEqual(t, "transactional ids", slices.Sorted(slices.Values(b.listedTransactions())), replacedNames)
	for i, name := range storedNames {
		req := &kmsg.InitProducerIDRequest{TransactionalID: &name, TransactionTimeoutMillis: 1000, ProducerID: -1, ProducerEpoch: -1}
		wantEqual(t, "producer id", ask[*kmsg.InitProducerIDResponse](t, b.connect(), 4, req).ProducerID, int64(5+i))
	}
}
