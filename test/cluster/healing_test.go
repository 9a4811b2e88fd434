//go:build integration

package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// Kafka is the controller, and the only other replica. It follows at first, and so must answer as a follower too.
func TestADamagedLeaderIsMendedFromKafka(t *testing.T) {
	const topic, records = "rotten", 30
	r := startRig(t, harness.StartZooKeeper(t), nil, harness.Millrace, harness.Kafka)
	ours, kafka := r.broker(1), r.broker(2)
	if r.controller() == ours {
		ours.Stop()
		r.controller()
		ours.Start()
	}
	_, err := znode.CreateTopic(t.Context(), r.store, znode.NewTopic{
		Name: topic, Replicas: [][]int32{{1, 2}}, Config: map[string]string{"segment.bytes": "1048576"},
	})
	harness.Check(t, err)
	r.awaitInSync(topic)
	r.restoreLeaders(topic)
	value := func(i int) []byte { return fmt.Appendf(nil, "value-%02d%s", i, strings.Repeat(".", 100_000)) }
	producer := ours.Client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for i := range records {
		harness.Check(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: value(i)}).FirstErr())
	}

	segment, err := os.OpenFile(filepath.Join(partitionDir(ours, topic, 0), "00000000000000000000.log"), os.O_WRONLY, 0)
	harness.Check(t, err)
	_, err = segment.WriteAt([]byte("########"), 350_000)
	harness.Check(t, errors.Join(err, segment.Close()))

	consumer := kafka.Client(kgo.ConsumeTopics(topic), kgo.MetadataMinAge(100*time.Millisecond))
	next := 0
	harness.Eventually(t, "the consumer to get every record", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for _, record := range consumer.PollFetches(ctx).Records() {
			if !bytes.Equal(record.Value, value(next)) {
				t.Fatalf("record %d is %.8q", next, record.Value)
			}
			next++
		}
		if next < records {
			return fmt.Errorf("it has %d", next)
		}
		return nil
	})
	ours.AwaitLog("mended a log")
	r.awaitLeader(topic, 2)
	r.awaitInSync(topic)
	harness.AwaitIdenticalReplicas(t, r.brokers, topic, 1)
	r.restoreLeaders(topic)
}
