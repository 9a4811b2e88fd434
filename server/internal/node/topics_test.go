package node

import (
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

func describeTopic(t *testing.T, to kmsg.Requestor, version int16, name string, create bool) kmsg.MetadataResponseTopic {
	t.Helper()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics, req.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: &name}}, create
	return ask[*kmsg.MetadataResponse](t, to, version, req).Topics[0]
}

func TestCreateTopicsAnswersOnceTheTopicTakesWrites(t *testing.T) {
	b := startBroker(t, "num.partitions=4")
	conn := b.connect()
	created := createTopics(t, conn, topicSpec("orders", -1, -1, "retention.ms=1234"))[0]
	wantCode(t, created.ErrorCode, nil)
	mustProduce(t, conn, "orders", 3, "a")
	described := describeTopic(t, conn, 12, "orders", false)
	if created.NumPartitions != 4 || len(described.Partitions) != 4 || created.TopicID != described.TopicID || !kafka.TopicID(created.TopicID).Known() {
		t.Errorf("created %d partitions with id %x; described %d with %x", created.NumPartitions, created.TopicID, len(described.Partitions), described.TopicID)
	}
	retention := created.Configs[slices.IndexFunc(created.Configs, func(c kmsg.CreateTopicsResponseTopicConfig) bool { return c.Name == "retention.ms" })]
	wantEqual(t, "retention.ms", deref(retention.Value), "1234")
}

func TestCreateTopicsRefusals(t *testing.T) {
	b := startBroker(t, "millrace.max.partitions=100")
	b.createTopic("a.b", 1)
	conn := b.connect()
	placed := func(partitions int32, assignment ...kmsg.CreateTopicsRequestTopicReplicaAssignment) kmsg.CreateTopicsRequestTopic {
		spec := topicSpec("placed", partitions, -1)
		spec.ReplicaAssignment = assignment
		return spec
	}
	type replicas = kmsg.CreateTopicsRequestTopicReplicaAssignment
	for _, test := range []struct {
		spec kmsg.CreateTopicsRequestTopic
		want error
	}{
		{topicSpec("a.b", 1, 1), kerr.TopicAlreadyExists},
		{topicSpec("a_b", 1, 1), kerr.InvalidTopicException},
		{topicSpec("../up", 1, 1), kerr.InvalidTopicException},
		{topicSpec(strings.Repeat("x", 32000), 1, 1), kerr.InvalidTopicException},
		{topicSpec("__cluster_metadata", 1, 1), kerr.InvalidRequest},
		{topicSpec("none", 0, 1), kerr.InvalidPartitions},
		{topicSpec("huge", 1<<31-1, 1), kerr.PolicyViolation},
		{topicSpec("wide", 1, 2), kerr.InvalidReplicationFactor},
		{topicSpec("set", 1, 1, "retention.ms=soon"), kerr.InvalidConfig},
		{topicSpec("set", 1, 1, "no.such.key=1"), kerr.InvalidConfig},
		{placed(1, replicas{Replicas: []int32{b.id}}), kerr.InvalidRequest},
		{placed(-1, replicas{Partition: 1, Replicas: []int32{b.id}}), kerr.InvalidReplicaAssignment},
		{placed(-1, replicas{Replicas: []int32{b.id, b.id}}), kerr.InvalidReplicaAssignment},
		{placed(-1, replicas{}), kerr.InvalidReplicaAssignment},
	} {
		wantCode(t, createTopics(t, conn, test.spec)[0].ErrorCode, test.want)
	}
	wantCode(t, createTopics(t, conn, topicSpec("twice", 1, 1), topicSpec("twice", 1, 1))[1].ErrorCode, kerr.InvalidRequest)
	checked := &kmsg.CreateTopicsRequest{ValidateOnly: true, Topics: []kmsg.CreateTopicsRequestTopic{topicSpec("checked", 1, 1)}}
	wantCode(t, ask[*kmsg.CreateTopicsResponse](t, conn, 7, checked).Topics[0].ErrorCode, nil)
	names, err := znode.TopicNames(t.Context(), b.store)
	must(t, err)
	wantEqual(t, "topics", names, []string{"a.b"})
}

func TestATopicMadeAgainStartsEmptyWithItsNewSettings(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 2, "max.message.bytes=100")
	conn := b.connect()
	mustProduce(t, conn, "orders", 0, "old")
	req := &kmsg.DeleteTopicsRequest{TimeoutMillis: longWait, Topics: []kmsg.DeleteTopicsRequestTopic{
		{TopicID: b.cluster.Topic("orders").ID}, {Topic: new("nothing")}, {TopicID: kafka.TopicID{1}},
	}}
	deleted := ask[*kmsg.DeleteTopicsResponse](t, conn, 6, req).Topics
	for i, want := range []error{nil, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID} {
		wantCode(t, deleted[i].ErrorCode, want)
	}
	wantCode(t, describeTopic(t, conn, 12, "orders", false).ErrorCode, kerr.UnknownTopicOrPartition)

	eventually(t, "the name", func() bool { return createTopics(t, conn, topicSpec("orders", 1, 1))[0].ErrorCode == 0 })
	wantEqual(t, "first offset", produce(t, conn, "orders", 0, plainBatch(strings.Repeat("new", 100))).BaseOffset, 0)
}

func TestMetadataCreatesTopicsOnlyWhenAllowed(t *testing.T) {
	b := startBroker(t)
	conn := b.connect()
	wantCode(t, describeTopic(t, conn, 12, "asked", false).ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, describeTopic(t, conn, 12, "bad name", true).ErrorCode, kerr.InvalidTopicException)
	wantCode(t, describeTopic(t, conn, 12, "new", true).ErrorCode, kerr.LeaderNotAvailable)
	wantCode(t, describeTopic(t, conn, 3, "old", false).ErrorCode, kerr.LeaderNotAvailable) // v3 has no flag to say no
	eventually(t, "both topics", func() bool { return len(b.cluster.Topics()) == 2 })

	for version := range int16(14) {
		all := ask[*kmsg.MetadataResponse](t, conn, version, kmsg.NewPtrMetadataRequest())
		if len(all.Topics) != 2 || all.Topics[0].Partitions[0].Leader != b.id {
			t.Errorf("v%d lists %+v", version, all.Topics)
		}
	}
	none := ask[*kmsg.MetadataResponse](t, conn, 1, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	wantEqual(t, "topics for an empty list", len(none.Topics), 0)
	byID := ask[*kmsg.MetadataResponse](t, conn, 12, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{
		{TopicID: b.cluster.Topic("old").ID}, {TopicID: kafka.TopicID{1}},
	}}).Topics
	wantEqual(t, "name for the id", deref(byID[0].Topic), "old")
	wantCode(t, byID[1].ErrorCode, kerr.UnknownTopicID)

	strict := startBroker(t, "auto.create.topics.enable=false")
	wantCode(t, describeTopic(t, strict.connect(), 12, "new", true).ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestCreatePartitions(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	conn := b.connect()
	extend := func(topic string, count int32, placed ...kmsg.CreatePartitionsRequestTopicAssignment) int16 {
		req := &kmsg.CreatePartitionsRequest{TimeoutMillis: longWait, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: count, Assignment: placed}}}
		return ask[*kmsg.CreatePartitionsResponse](t, conn, 3, req).Topics[0].ErrorCode
	}
	wantCode(t, extend("orders", 3), nil)
	mustProduce(t, conn, "orders", 2, "a")
	wantCode(t, extend("orders", 3), kerr.InvalidPartitions)
	wantCode(t, extend("nothing", 3), kerr.UnknownTopicOrPartition)
	wantCode(t, extend("orders", 4, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: []int32{5}}), kerr.InvalidReplicaAssignment)
}

func TestATopicsSettingsFollowTheirZnode(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	must(t, znode.SetConfig(t.Context(), b.store, znode.TopicEntity("orders"), map[string]string{"max.message.bytes": "10"}))
	conn := b.connect()
	eventually(t, "the new limit", func() bool {
		return produce(t, conn, "orders", 0, plainBatch("a")).ErrorCode == kerr.MessageTooLarge.Code
	})
}
