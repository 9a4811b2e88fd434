//go:build integration

package cluster

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// BenchmarkIdleCluster reports the CPU of the busiest of three brokers that each
// hold 10,000 replicas, with a record in every one. An iteration is a minute,
// which takes in each of the checkpoints.
func BenchmarkIdleCluster(b *testing.B) {
	r := startRig(b, harness.StartZooKeeper(b), nil, three...)
	r.fill(10_000)
	r.writeToEveryPartition()
	time.Sleep(10 * time.Second) // for the last high watermarks to be saved
	before, began := r.cpuTimes(), time.Now()
	for b.Loop() {
		time.Sleep(time.Minute)
	}
	used := r.cpuTimes()
	for i := range used {
		used[i] -= before[i]
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*slices.Max(used).Seconds()/time.Since(began).Seconds(), "max-%core")
}

func (r *rig) writeToEveryPartition() {
	r.tb.Helper()
	view, err := r.view(r.broker(1))
	harness.Check(r.tb, err)
	var records []*kgo.Record
	for _, topic := range view.Topics {
		for _, p := range topic.Partitions {
			records = append(records, &kgo.Record{Topic: *topic.Topic, Partition: p.Partition, Value: []byte("v")})
		}
	}
	client := harness.NewClient(r.tb, harness.Addrs(r.brokers), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	harness.Check(r.tb, client.ProduceSync(r.tb.Context(), records...).FirstErr())
}

func (r *rig) cpuTimes() (times []time.Duration) {
	r.tb.Helper()
	for _, b := range r.brokers {
		times = append(times, b.CPU())
	}
	return times
}
