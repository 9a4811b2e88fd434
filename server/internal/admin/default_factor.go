package admin

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/assign"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// clusterStartWait is how long after its own start a broker expects that others may still be starting.
const clusterStartWait = 10 * time.Second

// fitsCluster reports whether t's count of replicas is left to the size of the cluster.
func (t *NewTopic) fitsCluster(cfg *config.Broker) bool {
	return len(t.Replicas) == 0 && t.Factor == UseDefault && !metadata.IsInternal(t.Name) && cfg.ReplicationFitsCluster()
}

// ExpectNoMoreBrokers is for a caller who knows that every broker has started. New topics then wait for none.
func (a *Admin) ExpectNoMoreBrokers() { a.clusterStarted.Store(true) }

// awaitStartingBrokers keeps the first broker of a cluster from taking itself for the only one. A cluster that is meant
// to be small has had to say so in offsets.topic.replication.factor, or by having one voter, and does not wait.
func (a *Admin) awaitStartingBrokers(ctx context.Context, topics []NewTopic) {
	cfg := a.config()
	if a.clusterStarted.Load() || cfg.IsSoleVoter() {
		return
	}
	if !slices.ContainsFunc(topics, func(t NewTopic) bool { return t.Err == nil && t.fitsCluster(cfg) }) {
		return
	}
	expected := min(config.DefaultReplicationFactor.Of(cfg), config.OffsetsTopicReplicationFactor.Of(cfg))
	ctx, cancel := context.WithDeadline(ctx, a.started.Add(clusterStartWait))
	defer cancel()
	_ = a.opts.Metadata.Await(ctx, func() bool { return len(a.opts.Metadata.Brokers()) >= expected }) // or else it is that small
}

// absentBrokers returns those that are down and still have replicas, and so are expected back.
func absentBrokers(cache *metadata.Cache, live []assign.Broker) []int32 {
	ids := map[int32]struct{}{}
	for _, topic := range cache.Topics() {
		for _, partition := range topic.Partitions {
			for _, id := range partition.Replicas {
				ids[id] = struct{}{}
			}
		}
	}
	for _, broker := range live {
		delete(ids, broker.ID)
	}
	return slices.Sorted(maps.Keys(ids))
}

// fillWithAbsent adds absent brokers, in turn, to replica lists that are shorter than factor. They come last, so they
// do not lead, and they copy the partition when they return.
func fillWithAbsent(partitions [][]int32, factor int, absent []int32) {
	if len(absent) == 0 {
		return
	}
	start := rand.IntN(len(absent))
	for i, replicas := range partitions {
		for n := range min(factor-len(replicas), len(absent)) {
			partitions[i] = append(partitions[i], absent[(start+i+n)%len(absent)])
		}
	}
}
