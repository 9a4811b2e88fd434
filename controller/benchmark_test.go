package controller_test

import (
	"fmt"
	"testing"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

// BenchmarkFailover times a new controller from its start until the surviving brokers know every
// leader. The old controller's broker was in every ISR, so every state node is read and rewritten.
// The store is in memory, so this is the controller's own cost.
func BenchmarkFailover(b *testing.B) {
	for _, partitions := range []int{1000, 10_000} {
		for _, perTopic := range []int{1, 100} {
			b.Run(fmt.Sprintf("partitions=%d/per-topic=%d", partitions, perTopic), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					b.StopTimer()
					c := populatedCluster(b, partitions, perTopic)
					second, third := c.brokers[2], c.brokers[3]
					c.stop(c.brokers[1])
					clear(second.leaders)
					clear(third.leaders)
					b.StartTimer()

					c.stand(second, second.session)
					c.await(func() bool { return len(second.leaders) == partitions && len(third.leaders) == partitions })

					b.StopTimer()
					c.close()
					b.StartTimer()
				}
			})
		}
	}
}

// populatedCluster has three brokers that each hold every partition, and broker 1 as controller.
func populatedCluster(b *testing.B, partitions, perTopic int) *cluster {
	b.Helper()
	c := newCluster(b)
	c.register(2)
	c.register(3)
	topics := make([]znode.NewTopic, partitions/perTopic)
	for i := range int32(partitions) {
		topic := &topics[int(i)/perTopic]
		topic.Name = fmt.Sprint("topic-", int(i)/perTopic)
		topic.Replicas = append(topic.Replicas, []int32{1 + i%3, 1 + (i+1)%3, 1 + (i+2)%3})
	}
	for _, creation := range znode.CreateTopics(b.Context(), c.admin, topics) {
		must(b, creation.Err)
	}
	first := c.start(1)
	c.await(func() bool { return len(first.leaders) == partitions })
	return c
}
