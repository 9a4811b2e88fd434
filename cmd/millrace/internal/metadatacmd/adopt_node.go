package metadatacmd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/quorum/seat"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// kraftNode is the directories of one node of a KRaft cluster, before or after its adoption.
type kraftNode struct {
	settings  *config.Broker
	brokers   []brokerFile // to compare with a controller's
	quorum    config.Quorum
	own       quorum.Dir
	visitor   seat.Visitor
	log       *slog.Logger
	clusterID string
	dirs      []string // that for metadata first
	adopted   map[string]bool
	releases  []func() error
}

func openKRaftNode(settings *config.Broker, log *slog.Logger) (*kraftNode, error) {
	if !settings.OnQuorum() {
		return nil, errors.New("these settings have no process.roles, so they are not those of a KRaft node; " +
			"the directories of a broker on ZooKeeper need no adoption")
	}
	visitor, err := seat.Visit(settings, log)
	if err != nil {
		return nil, err
	}
	n := &kraftNode{settings: settings, quorum: settings.Quorum(), visitor: visitor, log: log, adopted: map[string]bool{}}
	n.own, n.clusterID = quorum.DirOf(n.quorum), config.ClusterID.Of(settings)
	for _, dir := range append([]string{n.quorum.Dir}, n.quorum.LogDirs...) {
		if err := n.addDir(dir); err != nil {
			return nil, err
		}
	}
	if !n.adopted[n.quorum.Dir] && !metaprops.AwaitsAdoption(vfs.OS{}, n.quorum.Dir) {
		return nil, fmt.Errorf("%s is not a KRaft node's directory for metadata; check log.dirs and metadata.log.dir", n.quorum.Dir)
	}
	return n, nil
}

func (n *kraftNode) addDir(dir string) error {
	file, err := metaprops.ReadAny(vfs.OS{}, dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s has no meta.properties, so Kafka has not formatted it; mount it, or correct log.dirs and metadata.log.dir", dir)
	case err != nil:
		return err
	case file.BrokerID != n.quorum.Node:
		return fmt.Errorf("node.id is %d, but %s belongs to node %d", n.quorum.Node, metaprops.Path(dir), file.BrokerID)
	case file.ClusterID == "":
		return fmt.Errorf("%s names no cluster", metaprops.Path(dir))
	case n.clusterID != "" && file.ClusterID != n.clusterID:
		return fmt.Errorf("%s belongs to cluster %q, not to %q", metaprops.Path(dir), file.ClusterID, n.clusterID)
	}
	if !slices.ContainsFunc(n.dirs, func(known string) bool { return sameFile(known, dir) }) {
		n.dirs, n.adopted[dir], n.clusterID = append(n.dirs, dir), file.Adopted, file.ClusterID
	}
	return nil
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

func (n *kraftNode) dirsWhere(adopted bool) []string {
	return slices.DeleteFunc(slices.Clone(n.dirs), func(dir string) bool { return n.adopted[dir] != adopted })
}

// hasRun reports whether the node has been in a quorum of Millrace's.
func (n *kraftNode) hasRun() (bool, error) {
	hasCopy, copyErr := n.own.HasCopy()
	served, servedErr := n.own.HasServed()
	return hasCopy || served, errors.Join(copyErr, servedErr)
}

// lock keeps both programs out until unlock, which must follow even if it fails.
func (n *kraftNode) lock(ctx context.Context) error {
	const advice = "stop the whole cluster first"
	for _, dir := range n.dirs {
		if err := n.lockLogDir(dir); errors.Is(err, vfs.ErrLocked) {
			return fmt.Errorf("a node runs in %s; %s", dir, advice)
		} else if err != nil {
			return err
		}
	}
	if n.quorum.IsVoter { // Early releases of Kafka lock nothing on a mere controller.
		address := net.JoinHostPort(n.quorum.Listener.Host, strconv.Itoa(n.quorum.Listener.Port))
		if probe, err := net.Listen("tcp", address); errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("a node listens at %s; %s", address, advice)
		} else if err == nil {
			_ = probe.Close() // It has accepted nobody.
		}
	}
	for _, seen := range n.visitor.Look(ctx) {
		if errors.Is(seen.Err, quorum.ErrKafka) && len(n.dirsWhere(false)) > 0 {
			return fmt.Errorf("a controller of Kafka's runs at %s; %s", seen.Address, advice)
		}
	}
	lock, err := n.own.Lock()
	if err == nil {
		n.releases = append(n.releases, lock.Close, n.tidyOwnDir)
	}
	return err
}

// lockLogDir leaves the file as it finds it, since one that is left behind tells of a crash.
func (n *kraftNode) lockLogDir(dir string) error {
	path := filepath.Join(dir, logdir.LockFile)
	_, missing := os.Lstat(path)
	lock, err := vfs.OwnerKeeping{}.Lock(path)
	if err != nil {
		return err
	}
	n.releases = append(n.releases, lock.Close)
	if missing != nil {
		n.releases = append(n.releases, func() error { return os.Remove(path) })
	}
	return nil
}

// tidyOwnDir removes the quorum's directory if it has only the lock.
func (n *kraftNode) tidyOwnDir() error {
	entries, err := os.ReadDir(string(n.own))
	if err != nil {
		return vfs.IgnoreMissing(err)
	}
	if len(entries) == 1 {
		return os.RemoveAll(string(n.own))
	}
	return handOver(string(n.own), metaprops.Path(n.quorum.Dir))
}

func (n *kraftNode) unlock() (err error) {
	for _, release := range slices.Backward(n.releases) {
		err = errors.Join(err, release())
	}
	return err
}
