//go:build integration

package interop

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const smallDiskBytes = 64 << 20

func newBrokerOn(t *testing.T, disk harness.Mount) *harness.Broker {
	t.Helper()
	broker := harness.NewBroker(t, harness.Millrace, harness.Settings{"log.dirs": disk.Dir, "log.segment.bytes": "4194304"})
	broker.Wrapper = disk.Enter
	return broker
}

// ackedRecords remembers what a broker has acknowledged, by topic and offset.
type ackedRecords map[string]map[int64][]byte

func (acked ackedRecords) produce(t *testing.T, client *kgo.Client, topic string) error {
	t.Helper()
	random := rand.New(rand.NewPCG(uint64(len(acked[topic])), uint64(len(topic))))
	value := make([]byte, 1+random.IntN(200<<10))
	for i := range value {
		value[i] = byte(random.Uint32())
	}
	record, err := client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: value}).First()
	if err != nil {
		return err
	}
	if _, reused := acked[topic][record.Offset]; reused {
		t.Fatalf("offset %d of %s was acknowledged twice", record.Offset, topic)
	}
	acked[topic][record.Offset] = value
	return nil
}

func (acked ackedRecords) verify(t *testing.T, broker *harness.Broker) {
	t.Helper()
	for topic, values := range acked {
		broker.AwaitTopics(topic)
		// Without retries nothing else is in the log, unless a refused write was kept.
		consumeAll(t, broker.Addr(), topic, int64(len(values)), func(r *kgo.Record) {
			if !bytes.Equal(r.Value, values[r.Offset]) {
				t.Fatalf("offset %d of %s is not what was acknowledged", r.Offset, topic)
			}
		})
	}
}

func TestABrokerOutlivesAFullDisk(t *testing.T) {
	for name, toTheLastByte := range map[string]bool{"filled by producers": false, "and then by another program": true} {
		t.Run(name, func(t *testing.T) {
			disk := harness.MountTmpfs(t, fmt.Sprint("size=", smallDiskBytes))
			broker := newBrokerOn(t, disk)
			broker.Start()
			acked := ackedRecords{"kept": {}, "doomed": {}}
			for topic := range acked {
				broker.CreateTopic(topic, 1, 1, nil)
			}
			producer := broker.Client(kgo.DisableIdempotentWrite(), kgo.RecordRetries(0), kgo.ProducerLinger(0))
			var refusal error
			for refusal == nil {
				refusal = errors.Join(acked.produce(t, producer, "kept"), acked.produce(t, producer, "doomed"))
			}
			if code, ok := errors.AsType[*kerr.Error](refusal); !ok || !code.Retriable {
				t.Fatalf("a full disk gave %v, which a client would not retry", refusal)
			}
			if stored := len(acked["kept"]) + len(acked["doomed"]); stored*(100<<10) < smallDiskBytes/2 {
				t.Fatalf("refused after only %d records: %v", stored, refusal)
			}
			acked.verify(t, broker)

			for _, stop := range []func(){broker.Stop, broker.Kill} {
				if toTheLastByte {
					disk.Fill(t)
				}
				stop()
				if toTheLastByte {
					disk.Fill(t)
				}
				broker.Start()
				acked.verify(t, broker)
			}

			_, err := kadm.NewClient(broker.Client()).DeleteTopic(t.Context(), "doomed")
			harness.Check(t, err)
			delete(acked, "doomed")
			producer = broker.Client(kgo.DisableIdempotentWrite(), kgo.RecordRetries(0), kgo.ProducerLinger(0))
			harness.Eventually(t, "writes to be taken again", func() error { return acked.produce(t, producer, "kept") })
			acked.verify(t, broker)
			broker.Stop()
		})
	}
}

func TestStartUpNamesAReadOnlyDirectory(t *testing.T) {
	disk := harness.MountTmpfs(t, "ro")
	wantRefusal(t, newBrokerOn(t, disk), disk.Dir, "read-only", "log.dirs")
}
