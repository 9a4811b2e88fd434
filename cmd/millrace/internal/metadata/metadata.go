// Package metadata moves a cluster's metadata between stores, and rebuilds it
// from log directories.
//
// It works while the brokers are stopped, and only an export or a new password
// may go on beside them. Other changes are first made to a tree in memory and checked there. While
// they are copied to the real store, its cluster id is replaced by text that
// no broker can read, so after a crash no broker starts on half the metadata,
// and running the command again finishes the job.
package metadata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/store/zookeeper"
)

// Summary describes what was exported or imported.
type Summary struct {
	Store      string `json:"store"`
	ClusterID  string `json:"clusterId"`
	Topics     int    `json:"topics"`
	Partitions int    `json:"partitions"`
	Nodes      int    `json:"nodes"`
}

// brokerStore is the store that a broker with certain settings would use.
type brokerStore struct {
	store.Store
	name  string
	close func() error
}

func openStore(ctx context.Context, settings *config.Broker, log *slog.Logger) (brokerStore, error) {
	if settings.Embedded() {
		tree, err := embedded.Open(settings.LogDirs(), embedded.Options{})
		if err != nil {
			return brokerStore{}, err
		}
		return brokerStore{tree.Connect(), filepath.Join(tree.Dir(), embedded.FileName), tree.Close}, nil
	}
	// A broker waits for ZooKeeper without limit, but a command should not.
	ctx, cancel := context.WithTimeout(ctx, config.ZookeeperConnectionTimeout.Of(settings))
	defer cancel()
	s, err := zookeeper.ConnectAsBroker(ctx, settings, log)
	if err != nil {
		return brokerStore{}, err
	}
	return brokerStore{s, "ZooKeeper at " + config.ZookeeperConnect.Of(settings), s.Close}, nil
}

// openStoreToWrite also keeps a lone broker out of its log directories, which it creates.
func openStoreToWrite(ctx context.Context, settings *config.Broker, log *slog.Logger) (brokerStore, error) {
	if !settings.Embedded() {
		return openStore(ctx, settings, log)
	}
	dirs, err := engine.Lock(engine.Options{Dirs: settings.LogDirs(), Logger: log})
	if err != nil {
		return brokerStore{}, err
	}
	s, err := openStore(ctx, settings, log)
	if err != nil {
		return brokerStore{}, errors.Join(err, dirs.Close())
	}
	return brokerStore{s.Store, s.name, func() error { return errors.Join(s.close(), dirs.Close()) }}, nil
}

// liveBrokers returns the ids of the registered brokers.
func (s brokerStore) liveBrokers(ctx context.Context) ([]string, error) {
	ids, err := s.Children(ctx, znode.BrokersPath)
	if errors.Is(err, store.ErrNoNode) {
		return nil, nil
	}
	return ids, err
}

// checkWritable refuses a store that is in use or belongs to another cluster.
// It reports whether an earlier write was interrupted.
func (s brokerStore) checkWritable(ctx context.Context, clusterID string) (interrupted bool, err error) {
	live, err := s.liveBrokers(ctx)
	if err != nil {
		return false, err
	}
	if len(live) > 0 {
		return false, fmt.Errorf("%s has live brokers (%s): stop them first", s.name, strings.Join(live, ", "))
	}
	data, _, err := s.Get(ctx, znode.ClusterIDPath)
	switch {
	case errors.Is(err, store.ErrNoNode):
		return false, nil
	case err != nil || string(data) == interruptedMark:
		return true, err
	}
	held, err := znode.ReadClusterID(ctx, s)
	if err == nil && held != clusterID {
		err = fmt.Errorf("%s belongs to cluster %q, not to %q", s.name, held, clusterID)
	}
	return false, err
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
