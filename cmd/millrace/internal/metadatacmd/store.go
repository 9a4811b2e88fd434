package metadatacmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/store/zookeeper"
)

// brokerStore is the store that a broker with certain settings would use.
type brokerStore struct {
	store.Store
	name  string
	close func() error
	// prefer, if set, has a seed outrank the other voters', which lack what is about to be written.
	prefer func() error
}

// alsoClosing returns a store that lets go of a lock once it has been closed.
func (s brokerStore) alsoClosing(lock io.Closer) brokerStore {
	closeStore := s.close
	s.close = func() error { return errors.Join(closeStore(), lock.Close()) }
	return s
}

// access is what a store is opened for.
type access int

const (
	reading access = iota
	// readingAnyCopy also takes that of a stopped voter, which may be behind the others'.
	readingAnyCopy
	writing
)

func openStore(ctx context.Context, settings *config.Broker, use access, log *slog.Logger) (brokerStore, error) {
	if settings.OnQuorum() {
		return openQuorum(ctx, settings, use, log)
	}
	if settings.Embedded() {
		tree, err := embedded.Open(settings.LogDirs(), embedded.Options{})
		if err != nil {
			return brokerStore{}, err
		}
		return brokerStore{Store: tree.Connect(), name: filepath.Join(tree.Dir(), embedded.FileName), close: tree.Close}, nil
	}
	// A broker waits for ZooKeeper without limit, but a command should not.
	ctx, cancel := context.WithTimeout(ctx, config.ZookeeperConnectionTimeout.Of(settings))
	defer cancel()
	s, err := zookeeper.ConnectAsBroker(ctx, settings.ZooKeeper(), log)
	if err != nil {
		return brokerStore{}, err
	}
	return brokerStore{Store: s, name: "ZooKeeper at " + config.ZookeeperConnect.Of(settings), close: s.Close}, nil
}

// openStoreToWrite also keeps a lone broker out of its log directories, which it creates.
func openStoreToWrite(ctx context.Context, settings *config.Broker, log *slog.Logger) (brokerStore, error) {
	if !settings.Embedded() {
		return openStore(ctx, settings, writing, log)
	}
	dirs, err := engine.Lock(engine.Options{Dirs: settings.LogDirs(), Logger: log})
	if err != nil {
		return brokerStore{}, err
	}
	s, err := openStore(ctx, settings, writing, log)
	if err != nil {
		return brokerStore{}, errors.Join(err, dirs.Close())
	}
	return s.alsoClosing(dirs), nil
}

// liveBrokers returns the ids of the registered brokers.
func (s brokerStore) liveBrokers(ctx context.Context) ([]string, error) {
	return znode.Children(ctx, s, znode.BrokersPath)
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
