package metadatacmd

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// reconcile returns a snapshot that agrees with the logs and their highest producer id, and completes report.
func reconcile(ctx context.Context, before snapshot, replicas []replica, producerID int64, settings *config.Broker,
	report *rebuildReport,
) (snapshot, error) {
	draft, err := before.draft(ctx)
	if err == nil {
		err = znode.CreateRoots(ctx, draft)
	}
	if err == nil {
		_, err = znode.ClusterID(ctx, draft, report.ClusterID)
	}
	if err != nil {
		return snapshot{}, err
	}
	byTopic := make(map[string][]replica)
	for _, r := range replicas {
		byTopic[r.Topic] = append(byTopic[r.Topic], r)
	}
	rebuilder := topicRebuilder{draft: draft, brokers: report.Brokers, settings: settings}
	report.Topics = []topicReport{}
	for _, name := range slices.Sorted(maps.Keys(byTopic)) {
		topic, err := rebuilder.rebuild(ctx, name, byTopic[name])
		if err != nil {
			return snapshot{}, fmt.Errorf("topic %q: %w", name, err)
		}
		report.Topics = append(report.Topics, topic)
	}
	if report.NextProducerID, err = znode.ReserveProducerIDs(ctx, draft, report.Brokers[0], producerID); err != nil {
		return snapshot{}, err
	}
	after, err := takeSnapshot(ctx, draft)
	after.brokerSequence = before.brokerSequence
	for _, id := range report.Brokers {
		after.reserveBrokerID(id, config.ReservedBrokerMaxID.Of(settings))
	}
	return after, err
}

// missingFrom returns the paths that other lacks, parents first.
func (snap snapshot) missingFrom(other snapshot) []string {
	kept := other.paths()
	var missing []string
	for _, n := range snap.nodes {
		if !kept[n.path] {
			missing = append(missing, n.path)
		}
	}
	return missing
}
