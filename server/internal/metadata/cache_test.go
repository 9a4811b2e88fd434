package metadata

import (
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/millrace-broker/millrace/internal/kafka"
)

func TestUpdatesMergeAsAMapWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cache, model := NewCache(), map[int32]int32{}
		id := kafka.TopicID{1}
		for range rapid.IntRange(1, 10).Draw(t, "updates") {
			if rapid.IntRange(0, 5).Draw(t, "recreated") == 0 {
				id[0]++
				clear(model)
			}
			update := kmsg.UpdateMetadataRequestTopicState{Topic: "t", TopicID: id}
			for range rapid.IntRange(0, 8).Draw(t, "partitions") {
				index, leader := rapid.Int32Range(0, 6).Draw(t, "index"), rapid.Int32Range(deletedLeader, 2).Draw(t, "leader")
				update.PartitionStates = append(update.PartitionStates, kmsg.UpdateMetadataRequestTopicPartition{Partition: index, Leader: leader})
				if model[index] = leader; leader == deletedLeader {
					delete(model, index)
				}
			}
			cache.Update(&kmsg.UpdateMetadataRequest{Version: 8, TopicStates: []kmsg.UpdateMetadataRequestTopicState{update}})

			got := map[int32]int32{}
			for index := range int32(7) {
				if p := cache.Partition(kafka.Partition{Topic: "t", Index: index}); p != nil {
					got[index] = p.Leader
				}
			}
			topic := cache.Topic("t")
			if !maps.Equal(got, model) || cache.PartitionCount() != len(model) || (topic == nil) != (len(model) == 0) ||
				cache.TopicByID(id) != topic || cache.TopicByID(kafka.TopicID{id[0] - 1}) != nil {
				t.Fatalf("the cache holds %v of %d partitions, and the model %v", got, cache.PartitionCount(), model)
			}
		}
	})
}

func TestOldVersionsOfTheRequest(t *testing.T) {
	cache := NewCache()
	removed := cache.Update(&kmsg.UpdateMetadataRequest{
		ControllerID: 2,
		LiveBrokers:  []kmsg.UpdateMetadataRequestLiveBroker{{ID: 2, Host: "b", Port: 2}, {ID: 1, Host: "a", Port: 1}},
		PartitionStates: []kmsg.UpdateMetadataRequestTopicPartition{
			{Topic: "x", Leader: 1}, {Topic: "y", Partition: 4, Leader: deletedLeader}, {Topic: "x", Partition: 1, Leader: 2},
		},
	})
	endpoint, _ := cache.Broker(1).Endpoint("PLAINTEXT")
	if endpoint != (Endpoint{"PLAINTEXT", "a", 1}) || cache.Controller() != 2 || cache.Partition(kafka.Partition{Topic: "x", Index: 1}).Leader != 2 ||
		len(removed) != 1 || removed[0].Topic != "y" || !slices.Equal(removed[0].Indexes, []int32{4}) {
		t.Errorf("endpoint %+v, topics %+v, removed %+v", endpoint, cache.Topics(), removed)
	}
}
