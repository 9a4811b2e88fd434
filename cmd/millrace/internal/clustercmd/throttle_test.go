package clustercmd

import (
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/clustercmd/placement"
)

func TestOldReplicasAreThrottledAsLeadersAndNewOnesAsFollowers(t *testing.T) {
	var got throttles
	got.addNeeded(client.View{Brokers: kadm.BrokerDetails{{NodeID: 1}, {NodeID: 3}, {NodeID: 4}, {NodeID: 5}}}, []placement.Move{
		{Partition: kafka.Partition{Topic: "orders", Index: 7}, From: []int32{1, 2}, To: []int32{3, 1}},
		{Partition: kafka.Partition{Topic: "reordered"}, From: []int32{4, 5}, To: []int32{5, 4}},
	})
	want := throttles{
		Brokers: map[int32][]string{1: {leaderRate, followerRate}, 3: {leaderRate, followerRate}},
		Topics:  map[string]map[string][]string{"orders": {leaderReplicas: {"7:1", "7:2"}, followerReplicas: {"7:3"}}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
