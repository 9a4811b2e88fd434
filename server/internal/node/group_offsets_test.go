package node

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

func TestOffsetsAtEveryVersion(t *testing.T) {
	b := startGroupBroker(t)
	for version := range int16(10) {
		g := b.groupClient(fmt.Sprint("v", version))
		req := g.commitRequest("a", 10, 11, 12)
		partitions := req.Topics[0].Partitions
		partitions[0].Metadata, partitions[0].LeaderEpoch = new("note"), 3
		partitions[1].Metadata = new(strings.Repeat("x", 4097))
		answers := ask[*kmsg.OffsetCommitResponse](t, g.conn, version, req).Topics[0].Partitions
		wantCode(t, answers[0].ErrorCode, nil)
		wantCode(t, answers[1].ErrorCode, kerr.OffsetMetadataTooLarge)
		wantCode(t, answers[2].ErrorCode, kerr.UnknownTopicOrPartition)

		b.reloadGroups()
		asked := []int32{0, 1, 0}
		resp := ask[*kmsg.OffsetFetchResponse](t, g.conn, version, &kmsg.OffsetFetchRequest{
			Group: g.group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "a", Partitions: asked}},
			Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.group, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: "a", Partitions: asked}}}},
		})
		var got []string
		show := func(p kmsg.OffsetFetchResponseTopicPartition) {
			got = append(got, fmt.Sprintf("%d %d %q %d", p.Offset, p.LeaderEpoch, deref(p.Metadata), p.ErrorCode))
		}
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				show(p)
			}
		}
		for _, group := range resp.Groups {
			for _, p := range group.Topics[0].Partitions {
				show(kmsg.OffsetFetchResponseTopicPartition(p))
			}
		}
		want := []string{`10 -1 "note" 0`, `-1 -1 "" 0`}
		if version == 0 {
			want = []string{`10 -1 "" 0`, `-1 -1 "" 3`}
			g.wantOffsets(false) // they are kept apart
		} else if version >= 6 {
			want[0] = `10 3 "note" 0`
		}
		wantEqual(t, g.group, got, want)
	}
	none := ask[*kmsg.OffsetFetchResponse](t, b.connect(), 7, &kmsg.OffsetFetchRequest{Group: "v9", Topics: []kmsg.OffsetFetchRequestTopic{}})
	wantEqual(t, "topics for an empty list", len(none.Topics), 0)
}

func TestRefusedCommitsChangeNothing(t *testing.T) {
	b := startGroupBroker(t)
	member, stranger := b.groupClient("g", "a").enter(), b.groupClient("g")
	member.commit("a", 1)
	stale, huge, unknown := member.commitRequest("a", 2), member.commitRequest("a", 2), member.commitRequest("a", 2)
	stale.Generation--
	huge.Topics[0].Partitions[0].Metadata = new(strings.Repeat("x", 4096))
	huge.Topics = slices.Repeat(huge.Topics, 300)
	unknown.Group = "unknown"
	for req, want := range map[*kmsg.OffsetCommitRequest]error{
		stale: kerr.IllegalGeneration, huge: kerr.InvalidCommitOffsetSize, unknown: kerr.IllegalGeneration,
		stranger.commitRequest("a", 2): kerr.UnknownMemberID,
	} {
		if err := member.tryCommit(req); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	member.wantOffsets(true, "a-0=1")
	b.reloadGroups()
	member.wantOffsets(true, "a-0=1")
}

func TestOffsetDelete(t *testing.T) {
	b := startGroupBroker(t)
	deleteOffsets := func(g *groupClient, topics ...string) (codes []int16) {
		req := &kmsg.OffsetDeleteRequest{Group: g.group}
		for _, topic := range topics {
			req.Topics = append(req.Topics, kmsg.OffsetDeleteRequestTopic{Topic: topic, Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 1)})
		}
		resp := ask[*kmsg.OffsetDeleteResponse](t, g.conn, 0, req)
		for _, topic := range resp.Topics {
			codes = append(codes, topic.Partitions[0].ErrorCode)
		}
		return append(codes, resp.ErrorCode)
	}
	g := b.groupClient("g", "a")
	wantEqual(t, "no group", deleteOffsets(g, "a"), []int16{kerr.GroupIDNotFound.Code})
	g.enter().commit("a", 1)
	g.commit("b", 2, 3)
	wantEqual(t, "consumers", deleteOffsets(g, "a", "b", "c"), []int16{kerr.GroupSubscribedToTopic.Code, 0, kerr.UnknownTopicOrPartition.Code, 0})
	wantCode(t, g.leave(5), nil)
	wantEqual(t, "empty", deleteOffsets(g, "a"), []int16{0, 0})
	b.reloadGroups()
	g.wantOffsets(true, "b-1=3")

	worker := b.groupClient("workers")
	worker.protocolType = "connect"
	wantEqual(t, "other members", deleteOffsets(worker.enter(), "a"), []int16{kerr.NonEmptyGroup.Code})
}

func TestDeletingATopicDeletesItsOffsets(t *testing.T) {
	b := startGroupBroker(t, "message.max.bytes=700") // so that tombstones take several batches
	b.createTopic("wide", 8)
	both, only := b.groupClient("both"), b.groupClient("only")
	both.commit("wide", 1, 2, 3, 4, 5, 6, 7, 8)
	both.commit("b", 9)
	only.commit("wide", 1)
	req := &kmsg.DeleteTopicsRequest{TopicNames: []string{"wide"}, TimeoutMillis: int32(testPatience.Milliseconds())}
	wantCode(t, ask[*kmsg.DeleteTopicsResponse](t, both.conn, 5, req).Topics[0].ErrorCode, nil)
	only.awaitState("Dead")
	both.commit("b", 9) // which follows the tombstones
	b.reloadGroups()
	both.wantOffsets(true, "b-0=9")
}

// commitLongAgo commits through version 1, in which the client says when.
func (g *groupClient) commitLongAgo(topic string) {
	g.tb.Helper()
	req := g.commitRequest(topic, 1)
	req.Version, req.Topics[0].Partitions[0].Timestamp = 1, 1
	must(g.tb, g.tryCommit(req))
}

func (b *testBroker) expireOffsets() {
	b.t.Helper()
	must(b.t, b.scheduler.RunNow("offset-expiration"))
	b.groupClient("after the tombstones").commit("a", 0)
}

func TestOffsetsExpireOnlyWhenNobodyCanNeedThem(t *testing.T) {
	b := startGroupBroker(t)
	g, tool, brief := b.groupClient("g", "a").enter(), b.groupClient("tool"), b.groupClient("brief")
	g.commitLongAgo("a")
	g.commitLongAgo("b")
	tool.commitLongAgo("a")
	req := brief.commitRequest("a", 1)
	req.Version, req.RetentionTimeMillis = 4, 0
	must(t, brief.tryCommit(req))
	brief.commit("b", 2)

	// The newcomer wants b, which the last generation did not (KAFKA-13636).
	newcomer := b.groupClient("g", "b")
	entered := newcomer.enterLater()
	g.awaitState("PreparingRebalance")
	b.expireOffsets()
	g.wantOffsets(true, "a-0=1", "b-0=1")
	brief.wantOffsets(true, "b-0=2")
	wantEqual(t, "a group without members or offsets", tool.describe(5).State, "Dead")

	wantCode(t, g.leave(5), nil)
	must(t, <-entered)
	b.expireOffsets()
	g.wantOffsets(true, "b-0=1")

	wantCode(t, newcomer.leave(5), nil)
	b.expireOffsets()
	b.reloadGroups()
	b.expireOffsets()
	g.wantOffsets(true, "b-0=1") // its retention began when the last member left
}

func TestGroupsLoadInSmallReadsPastUnreadableRecords(t *testing.T) {
	b := startGroupBroker(t, "offsets.load.buffer.size=200", "offsets.topic.segment.bytes=1000", "offsets.topic.compression.codec=1")
	g := b.groupClient("g")
	for offset := range int64(20) {
		g.commit("a", offset, 100+offset)
	}
	key, err := coordrecord.GroupKey{Group: "broken"}.Encode()
	must(t, err)
	var builder batch.Builder
	builder.Add(testTimestamp, []byte{0, 99, 1, 2}, []byte("from a newer broker"))
	builder.Add(testTimestamp, key, []byte{0, 3, 0xff})
	p, err := b.replicas.Partition(kafka.Partition{Topic: metadata.OffsetsTopic})
	must(t, err)
	writes := []replica.Write{{Partition: p, Records: builder.Build()}}
	new(replica.Appender).Append(writes, replica.AppendOptions{})
	must(t, writes[0].Err)
	g.commit("a", 20)

	b.crash()
	b.start()
	g = testCluster{b}.groupCoordinator("g").groupClient("g")
	g.wantOffsets(true, "a-0=20", "a-1=119")
	b.awaitLog("records=2")
}

// offsetTransaction commits a group's offsets in transactions, by hand.
type offsetTransaction struct {
	*groupClient
	client     *kgo.Client
	producerID int64
	epoch      int16
}

func (b *testBroker) offsetTransaction(group string) *offsetTransaction {
	b.t.Helper()
	client := b.client(kgo.TransactionalID(group), kgo.MaxVersions(kversion.V3_9_0())) // whose EndTxn keeps the epoch
	x := &offsetTransaction{groupClient: b.groupClient(group), client: client}
	var err error
	x.producerID, x.epoch, err = x.client.ProducerID(b.t.Context())
	must(b.t, err)
	return x
}

func (x *offsetTransaction) begin() {
	x.tb.Helper()
	req := &kmsg.AddOffsetsToTxnRequest{TransactionalID: x.group, ProducerID: x.producerID, ProducerEpoch: x.epoch, Group: x.group}
	eventually(x.tb, "the transaction to begin", func() bool { return ask[*kmsg.AddOffsetsToTxnResponse](x.tb, x.client, 3, req).ErrorCode == 0 })
}

func (x *offsetTransaction) stage(version int16, offset int64) int16 {
	return ask[*kmsg.TxnOffsetCommitResponse](x.tb, x.conn, version, &kmsg.TxnOffsetCommitRequest{
		TransactionalID: x.group, ProducerID: x.producerID, ProducerEpoch: x.epoch, Group: x.group, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "a", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
	}).Topics[0].Partitions[0].ErrorCode
}

func (x *offsetTransaction) end(commit bool, want string) {
	x.tb.Helper()
	req := &kmsg.EndTxnRequest{TransactionalID: x.group, ProducerID: x.producerID, ProducerEpoch: x.epoch, Commit: commit}
	wantCode(x.tb, ask[*kmsg.EndTxnResponse](x.tb, x.client, 3, req).ErrorCode, nil)
	eventually(x.tb, "stable offsets", func() bool { return !slices.Contains(x.offsets(true), "a-0=UNSTABLE_OFFSET_COMMIT") })
	x.wantOffsets(true, want)
}

// Left out, it would read as no offset even between the answer to EndTxn and the marker.
func TestAFirstOffsetThatIsPendingIsListedAsUnstable(t *testing.T) {
	x := startGroupBroker(t).offsetTransaction("g")
	x.begin()
	wantCode(t, x.stage(4, 7), nil)
	x.wantOffsets(true, "a-0=UNSTABLE_OFFSET_COMMIT")
	wantEqual(t, "offsets that need not be stable", len(x.offsets(false)), 0)
	x.end(true, "a-0=7")
}

func TestPendingOffsetsAreWithheldFromAStableFetch(t *testing.T) {
	b := startGroupBroker(t)
	x := b.offsetTransaction("g")
	x.commit("a", 100)
	committed := "a-0=100"
	for version := range int16(5) {
		x.begin()
		wantCode(t, x.stage(version, int64(version)), nil)
		if version >= 2 {
			b.reloadGroups()
		}
		x.wantOffsets(true, "a-0=UNSTABLE_OFFSET_COMMIT")
		x.wantOffsets(false, committed)
		commit := version%2 == 0
		if commit {
			committed = fmt.Sprint("a-0=", version)
		}
		x.end(commit, committed)
	}

	// A plain commit that is written after the transaction's stands, here and after a load.
	x.begin()
	wantCode(t, x.stage(4, 50), nil)
	x.commit("a", 60)
	x.end(true, "a-0=60")
	b.reloadGroups()
	x.wantOffsets(true, "a-0=60")
}

func TestOffsetsAfterTheirTransactionsMarkerAreRefused(t *testing.T) {
	b := startGroupBroker(t)
	x := b.offsetTransaction("g")
	x.commit("a", 1)
	x.begin()
	wantCode(t, x.stage(4, 2), nil)
	x.end(false, "a-0=1")
	var code int16
	eventually(t, "the transaction to be over", func() bool { code = x.stage(3, 3); return code != kerr.CoordinatorNotAvailable.Code })
	wantCode(t, code, kerr.InvalidTxnState)
	wantCode(t, x.stage(4, 3), kerr.TransactionAbortable)
	x.producerID = -1
	wantCode(t, x.stage(4, 3), kerr.InvalidProducerIDMapping)
	x.wantOffsets(true, "a-0=1")
}

// Kafka's cleaner gives up on a partition in which it must rewrite a producer's batch with a negative sequence.
func TestTransactionalOffsetsAreWrittenAtSequenceZeroAndAreNoDuplicates(t *testing.T) {
	b := startGroupBroker(t)
	x := b.offsetTransaction("g")
	x.begin()
	wantCode(t, x.stage(4, 1), nil)
	wantCode(t, x.stage(4, 2), nil)
	var sequences []int32
	fetched := ask[*kmsg.FetchResponse](t, x.conn, 12, fetchRequest(metadata.OffsetsTopic, 0))
	for data := fetched.Topics[0].Partitions[0].RecordBatches; len(data) > 0; {
		written, rest, err := batch.Next(data)
		must(t, err)
		sequences, data = append(sequences, written.BaseSequence()), rest
	}
	wantEqual(t, "sequences", sequences, []int32{0, 0})
	x.end(true, "a-0=2")
}
