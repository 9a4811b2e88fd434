package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

var partitionDirName = regexp.MustCompile(`^[a-zA-Z0-9._-]+-[0-9]+$`)

// identity is what the log directories say of whose they are.
type identity struct {
	brokerID  int32
	clusterID string
	source    string // the file that said it
	files     map[string]metaprops.File
	hasLogs   bool
}

// establishIdentity settles the cluster id and the broker id, and refuses
// directories that belong to another cluster or another broker.
func (b *Broker) establishIdentity(ctx context.Context) error {
	onDisk, err := b.readIdentity()
	if err != nil {
		return err
	}
	if b.clusterID, err = b.settleClusterID(ctx, onDisk); err != nil {
		return err
	}
	if b.id, err = b.settleBrokerID(ctx, onDisk); err != nil {
		return err
	}
	for dir, file := range onDisk.files {
		if file.BrokerID == b.id && file.ClusterID == b.clusterID {
			continue
		}
		file.BrokerID, file.ClusterID = b.id, b.clusterID
		if err := metaprops.Write(dir, file); err != nil {
			return fmt.Errorf("cannot write to the log directory %s; make it writable, or change log.dirs: %w", dir, err)
		}
	}
	return nil
}

func (b *Broker) readIdentity() (*identity, error) {
	id := &identity{brokerID: metaprops.NoBroker, files: map[string]metaprops.File{}}
	for _, dir := range b.engine.Dirs() {
		if dir.Offline {
			continue
		}
		file, _, err := metaprops.Read(dir.Path)
		if errors.Is(err, metaprops.ErrKRaft) {
			return nil, fmt.Errorf("%w; Millrace opens only those of ZooKeeper mode, so change log.dirs", err)
		}
		if err != nil {
			return nil, fmt.Errorf("%w; correct the file, or delete it and set broker.id", err)
		}
		if err := id.add(dir.Path, file); err != nil {
			return nil, err
		}
	}
	return id, nil
}

func (id *identity) add(dir string, file metaprops.File) error {
	id.files[dir] = file
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("cannot list the log directory; make it readable, or change log.dirs: %w", err)
	}
	for _, entry := range entries {
		id.hasLogs = id.hasLogs || (entry.IsDir() && partitionDirName.MatchString(entry.Name()))
	}
	if file.BrokerID == metaprops.NoBroker && file.ClusterID == "" {
		return nil
	}
	otherBroker := id.brokerID != metaprops.NoBroker && file.BrokerID != metaprops.NoBroker && id.brokerID != file.BrokerID
	otherCluster := id.clusterID != "" && file.ClusterID != "" && id.clusterID != file.ClusterID
	if otherBroker || otherCluster {
		return fmt.Errorf("%s and %s belong to different brokers; remove one directory from log.dirs", id.source, metaprops.Path(dir))
	}
	id.brokerID, id.clusterID = max(id.brokerID, file.BrokerID), cmp.Or(id.clusterID, file.ClusterID)
	id.source = metaprops.Path(dir)
	return nil
}

func (b *Broker) settleClusterID(ctx context.Context, onDisk *identity) (string, error) {
	clusterID, err := znode.ReadClusterID(ctx, b.store)
	switch {
	case errors.Is(err, store.ErrNoNode) && onDisk.hasLogs:
		// Starting afresh would hide these logs, and hand out their producer ids again.
		return "", errors.New("the log directories hold partitions, but the metadata store is empty: check zookeeper.connect, " +
			"bring the metadata with `millrace metadata export` and `millrace metadata import`, " +
			"or recreate it from the logs with `millrace metadata rebuild`")
	case errors.Is(err, znode.ErrMalformed):
		return "", fmt.Errorf("%w; if `millrace metadata import` or `rebuild` was interrupted, run it again", err)
	case err != nil && !errors.Is(err, store.ErrNoNode):
		return "", fmt.Errorf("read the cluster id: %w", err)
	case err != nil:
		if clusterID, err = znode.ClusterID(ctx, b.store, onDisk.clusterID); err != nil {
			return "", fmt.Errorf("store the cluster id: %w", err)
		}
	}
	if onDisk.clusterID != "" && onDisk.clusterID != clusterID {
		return "", fmt.Errorf("%s belongs to cluster %q, but the metadata store is that of cluster %q; check zookeeper.connect and log.dirs",
			onDisk.source, onDisk.clusterID, clusterID)
	}
	return clusterID, znode.CreateRoots(ctx, b.store)
}

func (b *Broker) settleBrokerID(ctx context.Context, onDisk *identity) (int32, error) {
	configured := int32(config.BrokerID.Of(b.settings))
	switch {
	case configured >= 0 && onDisk.brokerID != metaprops.NoBroker && configured != onDisk.brokerID:
		return 0, fmt.Errorf("broker.id is %d, but %s belongs to broker %d; change broker.id or log.dirs", configured, onDisk.source, onDisk.brokerID)
	case configured >= 0:
		return configured, nil
	case onDisk.brokerID != metaprops.NoBroker:
		return onDisk.brokerID, nil
	case onDisk.hasLogs:
		return 0, errors.New("the log directories hold partitions but no meta.properties; set broker.id to the id of the broker that wrote them")
	default:
		return znode.GenerateBrokerID(ctx, b.store, config.ReservedBrokerMaxID.Of(b.settings))
	}
}
