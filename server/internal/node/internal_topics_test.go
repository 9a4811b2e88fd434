package node

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/metadata"
)

var internalTopics = []string{metadata.OffsetsTopic, metadata.TransactionsTopic}

func TestAnInternalTopicGetsNoMorePartitions(t *testing.T) {
	b := startBroker(t)
	for _, name := range internalTopics {
		b.createTopic(name, 3)
		for _, validateOnly := range []bool{true, false} {
			req := &kmsg.CreatePartitionsRequest{
				Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: 4}}, TimeoutMillis: 30_000, ValidateOnly: validateOnly,
			}
			wantCode(t, ask[*kmsg.CreatePartitionsResponse](t, b.connect(), 3, req).Topics[0].ErrorCode, kerr.InvalidTopicException)
		}
		wantEqual(t, "the partitions", len(b.cluster.Topic(name).Partitions), 3)
	}
}

func TestAClientCreatesAnInternalTopicAsTheBrokerWould(t *testing.T) {
	b := startBroker(t)
	for _, name := range internalTopics {
		conn := b.connect()
		wantCode(t, createTopics(t, conn, topicSpec(name, 4, 1))[0].ErrorCode, kerr.InvalidPartitions)
		wantCode(t, createTopics(t, conn, topicSpec(name, 3, 1, "cleanup.policy=delete"))[0].ErrorCode, kerr.InvalidConfig)
		created := createTopics(t, conn, topicSpec(name, -1, -1, "segment.bytes=5000000"))[0]
		wantEqual(t, "the partitions", created.NumPartitions, 3)
		wantEqual(t, "the policy", describedValue(t, conn, ofTopic(name), "cleanup.policy"), "compact DYNAMIC_TOPIC_CONFIG")
		wantEqual(t, "the segments", describedValue(t, conn, ofTopic(name), "segment.bytes"), "5000000 DYNAMIC_TOPIC_CONFIG")
	}
}

func TestAnInternalTopicKeepsTheSettingsThatProtectIt(t *testing.T) {
	b := startBroker(t)
	for _, name := range internalTopics {
		conn, topic := b.connect(), ofTopic(name)
		describeTopic(t, conn, 12, name, true)
		eventually(t, "the topic", func() bool { return b.cluster.Topic(name) != nil })
		for _, edit := range []string{"cleanup.policy=delete", "cleanup.policy=compact,delete"} {
			wantCode(t, sendEdits(t, conn, editRequest(topic, edit)).ErrorCode, kerr.InvalidConfig)
		}
		wantCode(t, replaceSettings(t, conn, topic, "segment.ms=600000"), kerr.InvalidConfig)
		if name == metadata.TransactionsTopic { // which would lose min.insync.replicas
			wantCode(t, replaceSettings(t, conn, topic, "cleanup.policy=compact"), kerr.InvalidConfig)
		}
		mustEdit(t, conn, topic, "segment.ms=600000", "unclean.leader.election.enable=true")
		wantEqual(t, "the policy", describedValue(t, conn, topic, "cleanup.policy"), "compact DYNAMIC_TOPIC_CONFIG")
	}
}

func TestAnInternalTopicIsDeletedOnlyOnPurpose(t *testing.T) {
	b := startBroker(t)
	for _, name := range internalTopics {
		b.createTopic(name, 3)
		req := &kmsg.DeleteTopicsRequest{TopicNames: []string{name}, TimeoutMillis: 30_000}
		wantCode(t, ask[*kmsg.DeleteTopicsResponse](t, b.connect(), 5, req).Topics[0].ErrorCode, kerr.InvalidTopicException)
		_, err := kadm.NewClient(b.client(kgo.ClientID("__admin_client"))).DeleteTopic(t.Context(), name)
		must(t, err)
	}
}
