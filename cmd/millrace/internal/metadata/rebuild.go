package metadata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// RebuildOptions configure [Rebuild].
type RebuildOptions struct {
	// Peers holds the log directories of each other broker of the cluster.
	Peers [][]string
	// DryRun leaves the store as it is.
	DryRun bool
}

// Report says what [Rebuild] did, or would do.
type Report struct {
	Store          string        `json:"store"`
	ClusterID      string        `json:"clusterId"`
	Brokers        []int32       `json:"brokers"`
	Topics         []TopicReport `json:"topics"`
	NextProducerID int64         `json:"nextProducerId"`
}

// Rebuild adds what the log directories show to the store that settings name.
// The store may be empty or out of date; what is right in it stays.
func Rebuild(ctx context.Context, settings *config.Broker, options RebuildOptions, log *slog.Logger) (report Report, err error) {
	if settings.Embedded() && len(options.Peers) > 0 {
		return report, errors.New("a broker has peers only if zookeeper.connect is set")
	}
	brokerDirs := append([][]string{settings.LogDirs()}, options.Peers...)
	if report.ClusterID, report.Brokers, err = identifyAll(brokerDirs); err != nil {
		return report, err
	}
	var replicas []replica
	used := znode.NewUsedProducerIDs(znode.ProducerIDBlock{})
	for i, dirs := range brokerDirs {
		var logs *engine.Engine
		if logs, err = openLogs(ctx, dirs, log); err != nil {
			return report, err
		}
		defer func() { err = errors.Join(err, logs.Close()) }() // the locks keep brokers out until the end
		found, err := survey(ctx, logs, report.Brokers[i], used)
		if err != nil {
			return report, err
		}
		replicas = append(replicas, found...)
	}
	used.ReportForged(log)

	target, err := openStore(ctx, settings, log)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, target.close()) }()
	report.Store = target.name
	if _, err := target.checkWritable(ctx, report.ClusterID); err != nil {
		return report, err
	}
	before, err := takeSnapshot(ctx, target)
	if err != nil {
		return report, err
	}
	after, err := reconcile(ctx, before, replicas, used.Highest(), settings, &report)
	if err != nil || options.DryRun {
		return report, err
	}
	if err := after.writeTo(ctx, target, before.missingFrom(after)); err != nil {
		return report, fmt.Errorf("the rebuild is incomplete, and can be run again: %w", err)
	}
	return report, waiveComparison(ctx, target, report.Brokers)
}

// waiveComparison lets brokers start one by one after an import, if the rebuild has compared the logs of them all.
func waiveComparison(ctx context.Context, s store.Store, compared []int32) error {
	reported, brokers, err := znode.ReadLogEnds(ctx, s)
	if err != nil {
		return err
	}
	for _, ends := range reported {
		for _, end := range ends {
			brokers = append(brokers, end.Broker)
		}
	}
	if !subset(brokers, compared) {
		return nil
	}
	return store.DeleteTree(ctx, s, znode.LogEndsPath)
}

// identifyAll returns the one cluster that the brokers belong to, and their ids.
func identifyAll(brokerDirs [][]string) (clusterID string, brokers []int32, err error) {
	for _, dirs := range brokerDirs {
		where := strings.Join(dirs, ",")
		identity, found, err := identify(dirs)
		switch {
		case err != nil:
			return "", nil, err
		case !found || identity.ClusterID == "":
			return "", nil, fmt.Errorf("found no meta.properties with a cluster id in %s: are these a broker's log directories?", where)
		case clusterID != "" && identity.ClusterID != clusterID:
			return "", nil, fmt.Errorf("%s belongs to cluster %q, not to %q", where, identity.ClusterID, clusterID)
		case slices.Contains(brokers, identity.BrokerID):
			return "", nil, fmt.Errorf("broker %d is given twice, the second time as %s: list a broker's directories together", identity.BrokerID, where)
		}
		clusterID, brokers = identity.ClusterID, append(brokers, identity.BrokerID)
	}
	return clusterID, brokers, nil
}

// reconcile returns a snapshot that agrees with the logs and their highest producer id, and completes report.
func reconcile(ctx context.Context, before snapshot, replicas []replica, producerID int64, settings *config.Broker,
	report *Report,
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
		byTopic[r.topic] = append(byTopic[r.topic], r)
	}
	rebuilder := topicRebuilder{draft: draft, brokers: report.Brokers, settings: settings}
	report.Topics = []TopicReport{}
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

// identify returns whose log directories these are, if any of them says so.
func identify(dirs []string) (identity metaprops.File, found bool, err error) {
	var first string
	for _, dir := range dirs {
		file, exists, err := metaprops.Read(dir)
		if err != nil {
			return identity, false, err
		}
		if !exists || file.BrokerID == metaprops.NoBroker {
			continue
		}
		file.ClusterID = cmp.Or(file.ClusterID, identity.ClusterID) // old files have none
		if found && (file.BrokerID != identity.BrokerID || identity.ClusterID != "" && file.ClusterID != identity.ClusterID) {
			return identity, false, fmt.Errorf("%s and %s belong to different brokers, by their meta.properties", first, dir)
		}
		identity, found, first = file, true, cmp.Or(first, dir)
	}
	return identity, found, nil
}
