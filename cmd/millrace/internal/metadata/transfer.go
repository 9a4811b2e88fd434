package metadata

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// Export returns, as the contents of a file, the metadata in the store that
// settings name.
func Export(ctx context.Context, settings *config.Broker, log *slog.Logger) (file []byte, summary Summary, err error) {
	source, err := openStore(ctx, settings, log)
	if err != nil {
		return nil, summary, err
	}
	defer func() { err = errors.Join(err, source.close()) }()
	live, err := source.liveBrokers(ctx)
	if err != nil {
		return nil, summary, err
	}
	if len(live) > 0 {
		log.Warn("brokers are running, so the export may miss changes made meanwhile", "brokers", live)
	}
	snap, err := takeSnapshot(ctx, source)
	if err != nil {
		return nil, summary, err
	}
	held, err := snap.decode(ctx)
	if errors.Is(err, errNoClusterID) {
		return nil, summary, fmt.Errorf("found no complete metadata in %s: check log.dirs and zookeeper.connect", source.name)
	} else if err != nil {
		return nil, summary, err
	}
	file, err = snap.encode()
	return file, held.summary(source.name, snap), err
}

// ImportOptions configure [Import].
type ImportOptions struct {
	// TrustISR says that no broker has run since the export, so brokers need not compare their logs.
	TrustISR bool
}

// Import writes an export into the store that settings name, which must have no
// topics and no live brokers.
func Import(
	ctx context.Context, file io.Reader, settings *config.Broker, options ImportOptions, log *slog.Logger,
) (summary Summary, err error) {
	snap, err := readSnapshot(file)
	var exported contents
	if err == nil {
		exported, err = snap.decode(ctx)
	}
	if err != nil {
		return summary, fmt.Errorf("cannot import this file: %w", err)
	}
	for _, problem := range exported.malformed {
		log.Warn("importing a topic that brokers will ignore", "error", problem)
	}
	brokers, err := exported.checkFits(settings)
	if err != nil {
		return summary, err
	}
	for _, id := range brokers {
		snap.reserveBrokerID(id, config.ReservedBrokerMaxID.Of(settings))
	}

	target, err := openStoreToWrite(ctx, settings, log)
	if err != nil {
		return summary, err
	}
	defer func() { err = errors.Join(err, target.close()) }()
	if err := checkVacant(ctx, target, exported.clusterID, snap); err != nil {
		return summary, err
	}
	// The export may be older than the logs, so the first broker to start skips some producer ids.
	if err := store.EnsurePath(ctx, target, znode.ImportedPath); err != nil {
		return summary, err
	}
	var awaited []int32
	if options.TrustISR {
		err = store.DeleteTree(ctx, target, znode.LogEndsPath) // which an interrupted import may have left
	} else {
		awaited, err = znode.AskForLogEnds(ctx, target, exported.topics)
	}
	if err != nil {
		return summary, err
	}
	if err := snap.writeTo(ctx, target, nil); err != nil {
		return summary, fmt.Errorf("the import is incomplete, and can be run again: %w", err)
	}
	summary = exported.summary(target.name, snap)
	summary.AwaitedBrokers = awaited
	return summary, nil
}

// checkFits refuses metadata that the broker with these settings could not
// use. It returns the ids of all brokers known to belong to the cluster.
func (c contents) checkFits(settings *config.Broker) (brokers []int32, err error) {
	ids := make(map[int32]struct{})
	for _, topic := range c.topics {
		for _, assignment := range topic.Partitions {
			for _, id := range assignment.Replicas {
				ids[id] = struct{}{}
			}
		}
	}
	own, found, err := identify(settings.LogDirs())
	if err != nil {
		return nil, err
	}
	if found && own.ClusterID != "" && own.ClusterID != c.clusterID {
		return nil, fmt.Errorf("the file is from cluster %q, but the directories in log.dirs belong to cluster %q", c.clusterID, own.ClusterID)
	}
	if found {
		ids[own.BrokerID] = struct{}{}
	}
	brokers = slices.Sorted(maps.Keys(ids))
	if settings.Embedded() && len(brokers) > 1 {
		return nil, fmt.Errorf("a broker without ZooKeeper runs alone, but this needs brokers %v: "+
			"reassign every partition to this broker alone, and export again", brokers)
	}
	return brokers, nil
}

// checkVacant allows topics only if an interrupted import of snap has left them.
func checkVacant(ctx context.Context, target brokerStore, clusterID string, snap snapshot) error {
	interrupted, err := target.checkWritable(ctx, clusterID)
	if err != nil {
		return err
	}
	names, err := znode.TopicNames(ctx, target)
	if err != nil {
		return err
	}
	expected := snap.paths()
	for _, name := range names {
		if !interrupted || !expected[znode.TopicPath(name)] {
			return fmt.Errorf("%s has topics already, such as %q: import into an empty chroot, or move the store's file away", target.name, name)
		}
	}
	return nil
}
