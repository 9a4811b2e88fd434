package node

import (
	"context"
	"fmt"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/preflight"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// establishIdentity resolves the cluster id and the broker id, and refuses
// directories that belong to another cluster or another broker.
func (b *Broker) establishIdentity(ctx context.Context) (err error) {
	var dirs []string
	for _, dir := range b.engine.Dirs() {
		if !dir.Offline {
			dirs = append(dirs, dir.Path)
		}
	}
	onDisk, errs := preflight.ReadIdentity(b.options.Disk, dirs)
	if errs != nil {
		return errs[0]
	}
	if err := preflight.CheckController(ctx, b.store); err != nil {
		return err
	}
	if b.clusterID, err = b.resolveClusterID(ctx, onDisk); err != nil {
		return err
	}
	if b.id, err = b.resolveBrokerID(ctx, onDisk); err != nil {
		return err
	}
	for dir, file := range onDisk.Files {
		if file.BrokerID == b.id && file.ClusterID == b.clusterID {
			continue
		}
		file.BrokerID, file.ClusterID = b.id, b.clusterID
		if err := metaprops.Write(b.options.Disk, dir, file); err != nil {
			return fmt.Errorf("cannot write to the log directory %s; make it writable, or change log.dirs: %w", dir, err)
		}
	}
	return nil
}

func (b *Broker) resolveClusterID(ctx context.Context, onDisk *preflight.Identity) (string, error) {
	if err := onDisk.Expect(config.ClusterID.Of(b.settings)); err != nil {
		return "", err
	}
	clusterID, err := onDisk.Cluster(ctx, b.store)
	if err == nil && clusterID == "" {
		if _, err := znode.ClusterID(ctx, b.store, onDisk.ClusterID); err != nil {
			return "", fmt.Errorf("store the cluster id: %w", err)
		}
		clusterID, err = onDisk.Cluster(ctx, b.store) // another broker may have been first
	}
	if err != nil {
		return "", err
	}
	return clusterID, znode.CreateRoots(ctx, b.store)
}

func (b *Broker) resolveBrokerID(ctx context.Context, onDisk *preflight.Identity) (int32, error) {
	id, err := onDisk.Broker(b.settings)
	if err != nil || id != metaprops.NoBroker {
		return id, err
	}
	return znode.GenerateBrokerID(ctx, b.store, config.ReservedBrokerMaxID.Of(b.settings))
}
