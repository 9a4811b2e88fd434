package node

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/delivery"
	"github.com/millrace-broker/millrace/server/internal/delivery/window"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

func TestMembersShareAPartitionAndTheirProgressOutlivesACrash(t *testing.T) {
	t.Parallel()
	b := startQueue(t)
	b.writePlaced("a", "b", "c", "d", "e")
	one, two := b.worker("one"), b.worker("two")
	one.wantGiven(2, "a/1", "b/1")
	two.wantGiven(9, "c/1", "d/1", "e/1")
	one.wantGiven(9)
	wantCode(t, one.tryAck(acks(window.Accept, 1, 2)), kerr.InvalidRecordState)
	one.ack(acks(window.Accept, 0, 0))
	two.ack(window.Ack{First: 2, Last: 4, Types: []int8{window.Accept, window.Release, window.Reject}})
	summary := b.queueSummary()
	wantEqual(t, "start and finished", []int64{summary.StartOffset, int64(summary.DeliveryComplete)}, []int64{1, 2})

	b.crash()
	b.start()
	b.worker("one").wantGiven(9, "b/1", "d/2")
}

func TestAcquiredBatchesOfEverySizeArriveWhole(t *testing.T) {
	t.Parallel()
	b := startQueue(t, "log.segment.bytes=300000")
	var values []string
	for i := range 24 {
		values = append(values, strings.Repeat(string(rune('a'+i)), []int{1, 3000, 70000}[i%3]))
	}
	b.writePlaced(values...)
	w := b.worker("one")
	take := func(count int) (got []string) {
		for len(got) < count {
			got = append(got, given(t, w.send(w.request(100)))...)
		}
		return got
	}
	var first, second []string
	var odd []window.Ack
	for i, value := range values {
		if first = append(first, value+"/1"); i%2 == 1 {
			second, odd = append(second, value+"/2"), append(odd, acks(window.Release, int64(i), int64(i)))
		}
	}
	wantEqual(t, "all in order", slices.Equal(take(24), first), true)
	w.ack(odd...)
	wantEqual(t, "the released in order", slices.Equal(take(12), second), true)

	w.ack(odd...)
	req := w.request(100)
	req.MaxBytes = 1
	wantEqual(t, "batches within one byte", len(given(t, w.send(req))), 1)
}

func TestAStrictMemberGetsPartOfABatch(t *testing.T) {
	t.Parallel()
	b := startQueue(t)
	mustProduce(t, b.connect(), placed.Topic, 0, "a", "b", "c", "d")
	w := b.worker("one")
	req := w.request(1)
	req.ShareAcquireMode = 1
	wantEqual(t, "strict", given(t, w.send(req)), []string{"a/1"})
	req = w.request(1, acks(window.Accept, 0, 0))
	req.Version = 1
	wantEqual(t, "by the batch", given(t, w.send(req)), []string{"b/1", "c/1", "d/1"})
	wantEqual(t, "start", b.queueSummary().StartOffset, 1)
}

func TestALongPollWakesForNewReleasedAndAbandonedRecords(t *testing.T) {
	t.Parallel()
	b := startQueue(t)
	one, two := b.worker("one"), b.worker("two")
	reply := one.later(9)
	b.awaitShareSessions(1)
	b.writePlaced("a")
	wantEqual(t, "new", given(t, reply()), []string{"a/1"})

	reply = two.later(9)
	b.awaitShareSessions(2)
	one.ack(acks(window.Release, 0, 0))
	wantEqual(t, "released", given(t, reply()), []string{"a/2"})

	reply = one.later(9)
	two.link.Close()
	wantEqual(t, "of a closed connection", given(t, reply()), []string{"a/3"})

	reply = b.worker("three").later(9)
	one.epoch = -1
	one.ack()
	wantEqual(t, "of a closed session", given(t, reply()), []string{"a/4"})
}

func TestAMemberThatWaitsForLocksIsServedBeforeTheOneThatFreesThem(t *testing.T) {
	t.Parallel()
	b := startQueue(t, "group.share.partition.max.record.locks=100")
	for _, value := range []string{"a", "b"} {
		mustProduce(t, b.connect(), placed.Topic, 0, slices.Repeat([]string{value}, 100)...)
	}
	one, two := b.worker("one"), b.worker("two")
	one.wantGiven(500, slices.Repeat([]string{"a/1"}, 100)...)
	reply := two.later(500)
	b.awaitShareSessions(2)
	one.wantGiven(500) // by the end of which the other is in line
	req := one.request(500, acks(window.Accept, 0, 99))
	req.MaxWaitMillis = 50
	wantEqual(t, "given to the first", len(given(t, one.send(req))), 0)
	wantEqual(t, "given to the second", given(t, reply()), slices.Repeat([]string{"b/1"}, 100))
}

func TestEachPartitionOfASessionHasItsTurn(t *testing.T) {
	t.Parallel()
	b := startBroker(t, queueSettings(1)...)
	b.createTopic("jobs", 3)
	b.initializeQueue("jobs", 1, 0)
	w := b.workerOn("jobs", "one")
	eventually(t, "every partition to be read", func() bool {
		w.wantGiven(1)
		summaries := b.shareStates.Summaries(t.Context(), queueGroup, w.ids)
		return !slices.ContainsFunc(w.ids, func(id kafka.PartitionID) bool { return summaries[id].LeaderEpoch < 0 })
	})
	for i := range 9 {
		mustProduce(t, b.connect(), "jobs", int32(i%3), fmt.Sprint(i%3))
	}
	var got []string
	for range 3 {
		got = append(got, given(t, w.send(w.request(1)))...)
	}
	wantEqual(t, "given", slices.Sorted(slices.Values(got)), []string{"0/1", "1/1", "2/1"})
}

func TestLocksExpireUnlessRenewedAndEndAtTheLimit(t *testing.T) {
	t.Parallel()
	b := startQueue(t, "group.share.min.record.lock.duration.ms=1000", "group.share.record.lock.duration.ms=1000",
		"group.share.delivery.count.limit=2")
	b.writePlaced("a")
	one, two := b.worker("one"), b.worker("two")
	one.wantGiven(9, "a/1")
	one.ack(acks(window.Renew, 0, 0))
	mustEdit(t, b.connect(), ofGroup(queueGroup), "share.renew.acknowledge.enable=false")
	wantCode(t, one.tryAck(acks(window.Renew, 0, 0)), kerr.InvalidRecordState)
	two.wantGiven(9, "a/2")
	wantCode(t, one.tryAck(acks(window.Accept, 0, 0)), kerr.InvalidRecordState)
	eventually(t, "the record to be archived", func() bool { return b.queueSummary().StartOffset == 1 })
	two.wantGiven(9)
}

func TestAReplyThatCannotBeSentCountsAsNoDelivery(t *testing.T) {
	t.Parallel()
	b := startQueue(t)
	const count = 24 // megabytes, which no socket's buffers take
	b.writePlaced(slices.Repeat([]string{strings.Repeat("v", 1_000_000)}, count)...)
	b.worker("early").wantGiven(1, strings.Repeat("v", 1_000_000)+"/1") // so that the state is loaded
	conn, err := net.Dial("tcp", b.Addr())
	must(t, err)
	_, err = conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, b.worker("one").request(count), 1))
	must(t, err)
	_, err = conn.Read(make([]byte, 1))
	must(t, errors.Join(err, conn.Close()))
	b.awaitShareSessions(1)
	w := b.worker("two")
	got := w.send(w.request(1)).Topics[0].Partitions[0].AcquiredRecords[0]
	wantEqual(t, "offset and deliveries", []int64{got.FirstOffset, int64(got.DeliveryCount)}, []int64{1, 1})
}

func TestShareSessionsAreCountedAndCapped(t *testing.T) {
	t.Parallel()
	b := startQueue(t, "group.share.max.share.sessions=1")
	w := b.worker("one")
	at := func(epoch int32, acks ...window.Ack) int16 {
		w.epoch = epoch
		return w.send(w.request(0, acks...)).ErrorCode
	}
	wantCode(t, at(1), kerr.ShareSessionNotFound)
	wantCode(t, at(0, acks(window.Accept, 0, 0)), kerr.InvalidRequest)
	wantCode(t, at(0), nil)
	wantCode(t, at(2), kerr.InvalidShareSessionEpoch)
	wantCode(t, at(1), nil)
	w.epoch = 0
	wantCode(t, w.tryAck(), kerr.InvalidShareSessionEpoch)
	other := b.worker("two")
	wantCode(t, other.send(other.request(0)).ErrorCode, kerr.ShareSessionLimitReached)

	// A session that is opened again keeps its records, and belongs to the new connection.
	b.writePlaced("a")
	w.epoch = 0
	w.wantGiven(9, "a/1")
	again := b.worker("one")
	again.wantGiven(9)
	w.link.Close()
	again.wantGiven(9)
	again.ack(acks(window.Accept, 0, 0))
	again.link.Close()
	b.awaitShareSessions(0)
}

func TestTheFirstStartIsStoredAndFollowsTheGroupsSetting(t *testing.T) {
	t.Parallel()
	for reset, want := range map[string][]string{
		"latest": {"new/1"}, "earliest": {"old/1", "recent/1", "new/1"}, "by_duration:PT1H": {"recent/1", "new/1"},
	} {
		b := startBroker(t, queueSettings(1)...)
		b.createTopic(placed.Topic, 1, "retention.ms=-1")
		var old batch.Builder
		old.Add(1000, nil, []byte("old"))
		wantCode(t, produce(t, b.connect(), placed.Topic, 0, old.Build()).ErrorCode, nil)
		b.writePlaced("recent")
		mustEdit(t, b.connect(), ofGroup(queueGroup), "share.auto.offset.reset="+reset)
		w := b.worker("one")
		b.initializeQueue(placed.Topic, 1, -1)
		req := w.request(9)
		req.MaxWaitMillis = 0
		w.send(req)
		eventually(t, "a start", func() bool { return b.queueSummary().StartOffset >= 0 })
		b.writePlaced("new")
		b.crash()
		b.start()
		b.initializeQueue(placed.Topic, 2, -1)
		b.worker("one").wantGiven(9, want...)
	}
}

func TestAReadCommittedGroupIsGivenNoAbortedRecordsOrMarkers(t *testing.T) {
	t.Parallel()
	b, p := startTxnBroker(t, queueSettings(1)...)
	mustEdit(t, b.connect(), ofGroup(queueGroup), "share.isolation.level=read_committed")
	b.initializeQueue(txnTopic, 1, 0)
	w := b.workerOn(txnTopic, "one")
	w.ids = w.ids[:1]
	p.add(0)
	p.write(0, "aborted")
	mustProduce(t, b.connect(), txnTopic, 0, "plain")
	p.write(0, "aborted too")
	w.wantGiven(9)
	p.abort()
	w.wantGiven(1, "plain/1") // so that the next read begins inside the transaction
	p.add(0)
	p.write(0, "committed")
	w.wantGiven(9)
	p.commit()
	w.wantGiven(9, "committed/1")
	w.ack(acks(window.Accept, 1, 1), acks(window.Accept, 4, 4))
	wantEqual(t, "start", b.shareStates.Summaries(t.Context(), queueGroup, w.ids)[w.ids[0]].StartOffset, 6)
}

func TestAGroupPassesOverWhatTheLogHasDropped(t *testing.T) {
	t.Parallel()
	b := startQueue(t)
	b.writePlaced("a", "b", "c", "d")
	w := b.worker("one")
	w.wantGiven(2, "a/1", "b/1")
	w.ack(acks(window.Release, 1, 1))
	hosted, err := b.replicas.Partition(placed)
	must(t, err)
	_, err = hosted.DeleteRecords(3)
	must(t, err)
	w.wantGiven(9, "d/1")
	w.ack(acks(window.Accept, 0, 0), acks(window.Accept, 3, 3))
	wantEqual(t, "start", b.queueSummary().StartOffset, 4)
}

func TestAGroupIsGivenWhatCompactionHasLeft(t *testing.T) {
	t.Parallel()
	b := startBroker(t, queueSettings(1, "log.cleaner.backoff.ms=10")...)
	b.createTopic(placed.Topic, 1, "cleanup.policy=compact", "segment.bytes=100", "min.cleanable.dirty.ratio=0")
	b.writeKeyed("x=kept", "k=1", "k=2", "k=3", "y=last")
	eventually(t, "compaction", func() bool { return slices.Equal(b.keysHeld(), []string{"x", "k", "y"}) })
	b.initializeQueue(placed.Topic, 1, 0)
	w := b.worker("one")
	w.wantGiven(9, "kept/1", "3/1", "last/1")
	w.ack(acks(window.Accept, 0, 0), acks(window.Accept, 3, 4))
	wantEqual(t, "start", b.queueSummary().StartOffset, 5)
}

func TestALeaderDoesNotDeliverFromAStateThatWasReplaced(t *testing.T) {
	t.Parallel()
	b := startQueue(t)
	b.writePlaced("a", "b", "c", "d")
	w := b.worker("one")
	w.wantGiven(1, "a/1")
	b.initializeQueue(placed.Topic, 2, 2)
	w.wantGiven(1, "c/1")

	remake := func() {
		wantEqual(t, "failures", len(b.shareStates.Delete(t.Context(), queueGroup, 3, w.ids)), 0)
		b.initializeQueue(placed.Topic, 2, 1) // with the same epoch
	}
	remake()
	w.wantGiven(1, "b/1")
	remake()
	wantCode(t, w.tryAck(acks(window.Accept, 1, 1)), kerr.NotLeaderForPartition)
	w.wantGiven(1, "b/1")

	b.shareStates.Delete(t.Context(), queueGroup, 3, w.ids)
	wantCode(t, w.send(w.request(1)).Topics[0].Partitions[0].ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestAGroupCoordinatorsLateRequestsEraseNoProgress(t *testing.T) {
	t.Parallel()
	b := startQueue(t)
	b.writePlaced("a", "b")
	b.initializeQueue(placed.Topic, 3, 0)
	w := b.worker("one")
	w.wantGiven(1, "a/1")
	w.ack(acks(window.Accept, 0, 0))
	b.initializeQueue(placed.Topic, 3, 0)
	wantEqual(t, "refused deletions", len(b.shareStates.Delete(t.Context(), queueGroup, 2, w.ids)), 1)
	w.wantGiven(9, "b/1")
}

func TestAStartBeyondTheLogMovesToItsEnd(t *testing.T) {
	t.Parallel()
	b := startQueue(t)
	b.writePlaced("a")
	b.initializeQueue(placed.Topic, 2, 50)
	reply := b.worker("one").later(9)
	eventually(t, "the start to move", func() bool { return b.queueSummary().StartOffset == 1 })
	b.writePlaced("b")
	wantEqual(t, "given", given(t, reply()), []string{"b/1"})
}

func TestTheStateLogIsTrimmedAndKeepsEveryLiveState(t *testing.T) {
	t.Parallel()
	b := startQueue(t, "share.coordinator.state.topic.prune.interval.ms=20", "share.coordinator.snapshot.update.records.per.snapshot=7")
	b.createTopic("idle", 1)
	b.initializeQueue("idle", 4, 0)
	w := b.worker("one")
	for i := range int64(30) {
		b.writePlaced("v")
		w.wantGiven(1, "v/1")
		if i > 0 {
			w.ack(acks(window.Accept, i, i))
		}
	}
	eventually(t, "the log to be trimmed", func() bool {
		log, err := b.engine.Log(kafka.Partition{Topic: metadata.ShareStateTopic})
		return err == nil && log.Bounds().End-log.Bounds().Start <= 4
	})
	b.stop()
	b.start()
	idle := b.partitionIDs("idle")
	wantEqual(t, "the idle state's epoch", b.shareStates.Summaries(t.Context(), queueGroup, idle)[idle[0]].StateEpoch, 4)
	wantEqual(t, "finished", b.queueSummary().DeliveryComplete, 29)
}

func TestADeletedTopicEndsItsDeliveryAndItsState(t *testing.T) {
	t.Parallel()
	b := startQueue(t, "share.coordinator.state.topic.prune.interval.ms=20")
	w := b.worker("one")
	w.wantGiven(9)
	testCluster{b}.deletePlaced()
	eventually(t, "the topic to be unknown", func() bool {
		return w.send(w.request(9)).Topics[0].Partitions[0].ErrorCode == kerr.UnknownTopicID.Code
	})
	b.awaitLog("dropping share groups' state of deleted topics")
	w.link.Close()
	eventually(t, "all memory to be free", func() bool {
		must(t, b.scheduler.RunNow("share-partition-sweep"))
		return b.delivery.Counts() == delivery.Counts{}
	})
}

func TestShareGroupsKeepToTheirMemory(t *testing.T) {
	t.Parallel()
	b := startQueue(t, "millrace.max.share.state.bytes=1000", "millrace.max.share.delivery.bytes=4500")
	more := &kmsg.InitializeShareGroupStateRequest{GroupID: "more", Topics: []kmsg.InitializeShareGroupStateRequestTopic{{
		TopicID: b.cluster.Topic(placed.Topic).ID, Partitions: []kmsg.InitializeShareGroupStateRequestTopicPartition{{}},
	}}}
	refused := ask[*kmsg.InitializeShareGroupStateResponse](t, b.connect(), 0, more).Topics[0].Partitions[0]
	wantCode(t, refused.ErrorCode, kerr.CoordinatorNotAvailable)

	mustProduce(t, b.connect(), placed.Topic, 0, slices.Repeat([]string{"v"}, 100)...)
	w, other := b.worker("one"), b.worker("two")
	w.wantGiven(100, slices.Repeat([]string{"v/1"}, 32)...)
	wantCode(t, other.send(other.request(9)).ErrorCode, kerr.ShareSessionLimitReached)
	wantEqual(t, "given next", len(given(t, w.send(w.request(100, acks(window.Accept, 0, 31))))), 32)
}

func TestAnIdleSharePartitionIsEvictedAndLoadedAgain(t *testing.T) {
	t.Parallel()
	b := startQueue(t, "millrace.max.share.delivery.bytes=4200") // which is short, so that it need not idle for long
	b.writePlaced("a", "b")
	w := b.worker("one")
	w.wantGiven(9, "a/1", "b/1")
	w.ack(acks(window.Release, 0, 0), acks(window.Accept, 1, 1))
	eventually(t, "the eviction", func() bool { return b.delivery.Counts().Partitions == 0 })
	w.wantGiven(9, "a/2")
}

func TestTheShareStateTopicIsProtected(t *testing.T) {
	t.Parallel()
	b := startQueue(t)
	link := b.connect()
	wantCode(t, produce(t, link, metadata.ShareStateTopic, 0, plainBatch("a")).ErrorCode, kerr.InvalidTopicException)
	for _, edit := range []string{"cleanup.policy=compact", "retention.ms=1000", "retention.ms", "retention.bytes=1"} {
		wantCode(t, sendEdits(t, link, editRequest(ofTopic(metadata.ShareStateTopic), edit)).ErrorCode, kerr.InvalidConfig)
	}
	keys := []string{queueGroup + ":" + b.partitionIDs(placed.Topic)[0].String(), queueGroup}
	found := ask[*kmsg.FindCoordinatorResponse](t, link, 6, &kmsg.FindCoordinatorRequest{CoordinatorType: 2, CoordinatorKeys: keys})
	wantEqual(t, "coordinator", found.Coordinators[0].NodeID, b.id)
	wantCode(t, found.Coordinators[1].ErrorCode, kerr.InvalidRequest)
}

func TestNoRetentionAppliesToTheShareStateTopic(t *testing.T) {
	t.Parallel()
	b := startQueue(t, "log.retention.bytes=0")
	asKafkaMakesIt := map[string]string{"cleanup.policy": "delete", "retention.ms": "-1"}
	must(t, znode.SetConfig(t.Context(), b.store, znode.TopicEntity(metadata.ShareStateTopic), asKafkaMakesIt))
	restart := func() {
		b.stop()
		b.start()
		wantEqual(t, "start", b.queueSummary().StartOffset, 0)
	}
	restart()
	must(t, b.engine.EnforceRetention(t.Context()))
	restart()
}

func TestAMemberThatLosesItsRightToATopicCanNeitherFetchNorAcknowledge(t *testing.T) {
	t.Parallel()
	b := startQueue(t, guardedSettings...)
	b.writePlaced("a", "b")
	inGroup := rightTo(opRead, kmsg.ACLResourceTypeGroup, queueGroup)
	b.grantOnly(inGroup, rightTo(opRead, kmsg.ACLResourceTypeTopic, placed.Topic))
	w := b.worker("one")
	w.link = b.connectAsUser("alice")
	w.wantGiven(1, "a/1")
	b.grantOnly(inGroup)
	wantCode(t, w.tryAck(acks(window.Accept, 0, 0)), kerr.TopicAuthorizationFailed)
	wantCode(t, w.send(w.request(1)).Topics[0].Partitions[0].ErrorCode, kerr.TopicAuthorizationFailed)
}

func TestAMemberOverItsFetchQuotaIsThrottled(t *testing.T) {
	t.Parallel()
	b := startQueue(t)
	b.writePlaced(strings.Repeat("v", 100_000))
	b.setQuota("client-id=test", "consumer_byte_rate", 1000)
	w := b.worker("one")
	resp := w.send(w.request(1))
	wantEqual(t, "given and throttled", len(given(t, resp)) == 1 && resp.ThrottleMillis > 0, true)
}

func TestMetricsShowShareSessionsAndRecordsInFlight(t *testing.T) {
	t.Parallel()
	b := startQueue(t, withHTTP)
	b.writePlaced("a", "b", "c")
	w := b.worker("one")
	w.wantGiven(9, "a/1", "b/1", "c/1")
	w.ack(acks(window.Accept, 0, 0))
	b.awaitMetrics(series{"millrace_share_sessions": 1, "millrace_share_records_in_flight": 2})
}

func TestAGroupBeginsByASettingThatItsLeaderHasNotHeardOf(t *testing.T) {
	t.Parallel()
	b := startBroker(t, queueSettings(1)...)
	b.createTopic(placed.Topic, 1)
	b.writePlaced("early")
	mustEdit(t, b.connect(), ofGroup(queueGroup), "share.auto.offset.reset=latest")
	unannounced := []byte(`{"version":1,"config":{"share.auto.offset.reset":"earliest"}}`)
	_, err := b.store.Multi(t.Context(), store.Set(znode.GroupEntity(queueGroup).Path(), unannounced, store.AnyVersion))
	must(t, err)
	b.initializeQueue(placed.Topic, 1, -1)
	b.worker("one").wantGiven(9, "early/1")
}
