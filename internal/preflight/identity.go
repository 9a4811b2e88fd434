// Package preflight holds the questions that a broker asks before it starts, and that `millrace check` asks in its
// place, so that the two give the same answers. Nothing here writes to a disk or to the metadata store.
package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// StaleStore is the warning for a broker in a cluster that once stood alone.
const StaleStore = "a log directory still holds an embedded store, which would be served again if the broker stood alone; move it away"

// Identity is what the log directories say of whose they are.
type Identity struct {
	ClusterID string                    // empty if none says
	Files     map[string]metaprops.File // by directory

	brokerID int32
	source   string // the file that said it
	hasLogs  bool
}

// ReadIdentity returns an error for each directory that cannot be read, or that belongs to another broker than those before it.
func ReadIdentity(fsys vfs.FS, dirs []string) (id *Identity, errs []error) {
	id = &Identity{brokerID: metaprops.NoBroker, Files: map[string]metaprops.File{}}
	for _, dir := range dirs {
		if err := id.add(fsys, dir); err != nil {
			errs = append(errs, err)
		}
	}
	return id, errs
}

func (id *Identity) add(fsys vfs.FS, dir string) error {
	file, _, err := metaprops.Read(fsys, dir)
	if errors.Is(err, metaprops.ErrKRaft) {
		return fmt.Errorf("%w; %s", err, metaprops.AdoptAdvice)
	}
	if err != nil {
		return fmt.Errorf("%w; correct the file, or delete it and set broker.id", err)
	}
	id.Files[dir] = file
	listing, err := logdir.List(fsys, dir)
	if err != nil {
		return fmt.Errorf("cannot list the log directory; make it readable, or change log.dirs: %w", err)
	}
	id.hasLogs = id.hasLogs || len(listing.Logs) > 0
	if file.BrokerID == metaprops.NoBroker && file.ClusterID == "" {
		return nil
	}
	otherBroker := id.brokerID != metaprops.NoBroker && file.BrokerID != metaprops.NoBroker && id.brokerID != file.BrokerID
	otherCluster := id.ClusterID != "" && file.ClusterID != "" && id.ClusterID != file.ClusterID
	if otherBroker || otherCluster {
		return fmt.Errorf("%s and %s belong to different brokers; remove one directory from log.dirs", id.source, metaprops.Path(dir))
	}
	id.brokerID, id.ClusterID = max(id.brokerID, file.BrokerID), cmp.Or(id.ClusterID, file.ClusterID)
	id.source = metaprops.Path(dir)
	return nil
}

// Expect takes the cluster id of the settings, if they have one, for the directories'.
func (id *Identity) Expect(clusterID string) error {
	switch {
	case clusterID == "":
	case id.ClusterID == "":
		id.ClusterID, id.source = clusterID, cmp.Or(id.source, "by its cluster.id or CLUSTER_ID, this node")
	case id.ClusterID != clusterID:
		return fmt.Errorf("cluster.id or CLUSTER_ID is %q, but %s belongs to cluster %q; change that or log.dirs", clusterID, id.source, id.ClusterID)
	}
	return nil
}

// Cluster returns the id of the store's cluster, or "" if it has none yet, provided that the directories may join it.
func (id *Identity) Cluster(ctx context.Context, s store.Store) (string, error) {
	clusterID, err := znode.ReadClusterID(ctx, s)
	switch {
	case errors.Is(err, store.ErrNoNode) && id.hasLogs:
		// Starting afresh would hide these logs, and hand out their producer ids again.
		return "", errors.New("the log directories hold partitions, but the metadata store is empty: check zookeeper.connect or controller.quorum.voters, " +
			"bring the metadata with `millrace metadata export` and `millrace metadata import`, " +
			"or recreate it from the logs with `millrace metadata rebuild`")
	case errors.Is(err, store.ErrNoNode):
		return "", nil
	case errors.Is(err, znode.ErrMalformed):
		return "", fmt.Errorf("%w; if `millrace metadata import` or `rebuild` was interrupted, run it again", err)
	case err != nil:
		return "", fmt.Errorf("read the cluster id: %w", err)
	case id.ClusterID != "" && id.ClusterID != clusterID:
		return "", fmt.Errorf("%s belongs to cluster %q, but the metadata store is that of cluster %q; "+
			"check log.dirs, and zookeeper.connect or controller.quorum.voters",
			id.source, id.ClusterID, clusterID)
	}
	return clusterID, nil
}

// Broker returns the broker's id, or [metaprops.NoBroker] if one must be generated.
func (id *Identity) Broker(settings *config.Broker) (int32, error) {
	configured := int32(config.BrokerID.Of(settings))
	switch {
	case configured >= 0 && id.brokerID != metaprops.NoBroker && configured != id.brokerID:
		return 0, fmt.Errorf("broker.id is %d, but %s belongs to broker %d; change broker.id or log.dirs", configured, id.source, id.brokerID)
	case configured >= 0:
		return configured, nil
	case id.brokerID == metaprops.NoBroker && id.hasLogs:
		return 0, errors.New("the log directories hold partitions but no meta.properties; set broker.id to the id of the broker that wrote them")
	}
	return id.brokerID, nil
}

// CheckController refuses a cluster that KRaft has taken over, which would send the broker no metadata.
func CheckController(ctx context.Context, s store.Store) error {
	taken, err := znode.ControlledByKRaft(ctx, s)
	if taken {
		return errors.New("a KRaft controller has taken this cluster over, and Millrace cannot take part in a migration to KRaft; " +
			"revert the migration, or check zookeeper.connect")
	}
	return err
}
