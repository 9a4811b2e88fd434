//go:build interop

package apps

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestMirrorMakerCopiesKafkaToMillrace(t *testing.T) {
	const topic, mirrored, group, partitions, count = "orders", "kafka.orders", "billing", 3, 900
	kafka, millrace := startCluster(t, harness.Kafka), startMillrace(t)
	kafka.brokers[0].CreateTopic(topic, partitions, 1, harness.Settings{"retention.ms": "86400123"})
	producer := kafka.producer(t)
	produce(t, producer, topic, partitions, numberedLines(0, count)...)

	harness.StartProcess(t, applications(t).Tool(t, "org.apache.kafka.connect.mirror.MirrorMaker", tempFile(t, harness.Settings{
		"clusters": "kafka,millrace", "kafka.bootstrap.servers": kafka.servers, "millrace.bootstrap.servers": millrace.servers,
		"kafka->millrace.enabled": "true", "millrace->kafka.emit.heartbeats.enabled": "false", "plugin.discovery": "service_load",
		"replication.factor": "3", "offset-syncs.topic.location": "target", "offset.lag.max": "0", "offset.flush.interval.ms": "1000",
		"sync.group.offsets.enabled": "true", "sync.group.offsets.interval.seconds": "1", "emit.checkpoints.interval.seconds": "1",
		"refresh.groups.interval.seconds": "1", "sync.topic.acls.enabled": "false",
	}.String())).Args...)
	millrace.awaitSetting(t, mirrored, "retention.ms", "86400123")
	millrace.readCommitted(t, mirrored, count)
	produce(t, producer, topic, partitions, numberedLines(count, count)...)

	describe := func(records []*kgo.Record) (lines []string) {
		for _, r := range records {
			lines = append(lines, fmt.Sprintf("%d %d %d %s %s", r.Partition, r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value))
		}
		return slices.Sorted(slices.Values(lines))
	}
	if got, want := describe(millrace.readCommitted(t, mirrored, 2*count)), describe(kafka.readCommitted(t, topic, 2*count)); !slices.Equal(got, want) {
		t.Errorf("Millrace's %d records differ from Kafka's %d", len(got), len(want))
	}

	const end = 2 * count / partitions
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, end, -1)
	harness.Eventually(t, "Kafka to take the group's offset", func() error { return kafka.admin.CommitAllOffsets(t.Context(), group, offsets) })
	harness.Eventually(t, "the group's offset to be mirrored", func() error {
		got, err := millrace.admin.FetchOffsets(t.Context(), group)
		if err == nil && got[mirrored][0].At != end {
			err = fmt.Errorf("it has %+v", got)
		}
		return err
	})
}
