package controller_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

func TestAPinnedControllerSendsOlderRequests(t *testing.T) {
	c := newCluster(t)
	c.settings.Protocol = protocol(t, "2.8")
	c.createTopic("t", []int32{1})
	b := c.start(1)
	got := map[kmsg.Key]int16{}
	await := func(key kmsg.Key) {
		c.await(func() bool {
			for _, req := range b.received {
				got[kmsg.Key(req.Key())] = req.GetVersion()
			}
			_, sent := got[key]
			return sent
		})
	}
	await(kmsg.LeaderAndISR)
	c.write(store.Create(znode.DeletionsPath+"/t", nil, store.Persistent))
	await(kmsg.StopReplica)
	if want := map[kmsg.Key]int16{kmsg.LeaderAndISR: 5, kmsg.UpdateMetadata: 7, kmsg.StopReplica: 3}; !maps.Equal(got, want) {
		t.Errorf("it sent the versions %v, want %v", got, want)
	}
}

func TestAnOldLeaderIsToldTheISRWithoutAReplicaThatMayNotJoin(t *testing.T) {
	c := newCluster(t)
	c.createTopic("t", []int32{1, 2})
	b := c.start(1)
	c.await(func() bool { return b.leaders[kafka.Partition{Topic: "t"}] == 1 })
	resp := b.AlterPartition(t.Context(), &kmsg.AlterPartitionRequest{BrokerID: 1, BrokerEpoch: b.epoch, Topics: []kmsg.AlterPartitionRequestTopic{
		{Topic: "t", Partitions: []kmsg.AlterPartitionRequestTopicPartition{{NewISR: []int32{1, 2}}}},
	}})
	if got := resp.Topics[0].Partitions[0]; got.ErrorCode != 0 || !slices.Equal(got.ISR, []int32{1}) || got.PartitionEpoch != 1 {
		t.Errorf("got %+v", got)
	}
}
