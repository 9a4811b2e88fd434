package metadatacmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// roots are the trees that Kafka owns, and one of the quorum's; ZooKeeper may hold other programs' too.
// Settings come before topics, so that no topic is ever without its own.
var roots = []string{
	"/cluster", "/config", "/brokers", "/admin", "/consumers",
	"/kafka-acl", "/kafka-acl-extended", "/delegation_token",
	znode.ControllerEpochPath, znode.FeaturesPath, znode.ProducerIDBlockPath, znode.RecoveredPath,
}

// transientParents have children that mean something only to running brokers.
var transientParents = []string{znode.BrokersPath, znode.ConfigChanges.Root, "/delegation_token/token_changes"}

// interruptedMark stands in for the cluster id during a write.
const interruptedMark = "incomplete: run 'millrace metadata import' or 'rebuild' again"

// isPersistent reports whether the node at path belongs in a snapshot.
func isPersistent(path string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") }) &&
		!slices.ContainsFunc(transientParents, func(parent string) bool { return strings.HasPrefix(path, parent+"/") })
}

// snapshot is the persistent part of a store.
type snapshot struct {
	nodes []node // parents before their children
	// brokerSequence is the version of /brokers/seqid, from which broker ids are
	// generated. No other node's version matters once the brokers have stopped.
	brokerSequence int32
}

type node struct {
	path string
	data []byte
}

func takeSnapshot(ctx context.Context, s store.Reader) (snapshot, error) {
	var snap snapshot
	for _, root := range roots {
		entries, err := store.ReadTree(ctx, s, root)
		if err != nil {
			return snapshot{}, err
		}
		slices.SortFunc(entries, func(a, b store.Entry) int { return strings.Compare(a.Path, b.Path) })
		for _, entry := range entries {
			if entry.Path == znode.BrokerSequencePath {
				snap.brokerSequence = entry.Stat.Version
			}
			unfinished := entry.Path == znode.ClusterIDPath && string(entry.Data) == interruptedMark
			if isPersistent(entry.Path) && entry.Stat.EphemeralOwner == 0 && !unfinished {
				snap.nodes = append(snap.nodes, node{entry.Path, entry.Data})
			}
		}
	}
	return snap, nil
}

// draft returns a store in memory that holds the snapshot's nodes.
func (snap snapshot) draft(ctx context.Context) (store.Store, error) {
	s := embedded.InMemory().Connect()
	for _, n := range snap.nodes {
		if _, err := s.Multi(ctx, store.Create(n.path, n.data, store.Persistent)); err != nil {
			if errors.Is(err, store.ErrNoNode) {
				err = fmt.Errorf("znode %q comes before its parent", n.path)
			}
			return nil, err
		}
	}
	return s, nil
}

// contents is what a snapshot says, once its nodes are decoded.
type contents struct {
	clusterID string
	topics    []znode.Topic
	malformed []error // topics that a broker would ignore
}

var errNoClusterID = errors.New("there is no cluster id")

func (snap snapshot) decode(ctx context.Context) (c contents, err error) {
	draft, err := snap.draft(ctx)
	if err != nil {
		return c, err
	}
	if c.clusterID, err = znode.ReadClusterID(ctx, draft); errors.Is(err, store.ErrNoNode) {
		return c, errNoClusterID
	} else if err != nil {
		return c, err
	}
	names, err := znode.TopicNames(ctx, draft)
	if err == nil {
		c.topics, c.malformed, err = znode.ReadTopics(ctx, draft, names)
	}
	return c, err
}

// maxBrokerSequence bounds the work of restoring the sequence, which only
// counts up one write at a time. An id beyond it was not generated.
const maxBrokerSequence = 1_000_000

// reserveBrokerID makes sure that id will never be generated.
func (snap *snapshot) reserveBrokerID(id int32, reservedMax int) {
	if sequence := int64(id) - int64(reservedMax); sequence <= maxBrokerSequence {
		snap.brokerSequence = max(snap.brokerSequence, int32(sequence))
	}
}

func (snap snapshot) paths() map[string]bool {
	paths := make(map[string]bool, len(snap.nodes))
	for _, n := range snap.nodes {
		paths[n.path] = true
	}
	return paths
}

// transferSummary describes what was exported or imported.
type transferSummary struct {
	Store      string `json:"store"`
	ClusterID  string `json:"clusterId"`
	Topics     int    `json:"topics"`
	Partitions int    `json:"partitions"`
	Nodes      int    `json:"nodes"`
	// AwaitedBrokers must all be started after an import before any of them serves.
	AwaitedBrokers []int32 `json:"awaitedBrokers,omitempty"`
}

func (s transferSummary) String() string {
	return fmt.Sprintf("%s and %s of cluster %q",
		cli.Count(s.Topics, "topic", "topics"), cli.Count(s.Partitions, "partition", "partitions"), s.ClusterID)
}

func (c contents) summary(storeName string, snap snapshot) transferSummary {
	summary := transferSummary{Store: storeName, ClusterID: c.clusterID, Topics: len(c.topics), Nodes: len(snap.nodes)}
	for _, topic := range c.topics {
		summary.Partitions += len(topic.Partitions)
	}
	return summary
}

// writeTo makes s hold the snapshot, which must have a cluster id. Of the
// other nodes in s, it deletes those in obsolete, which lists children last.
func (snap snapshot) writeTo(ctx context.Context, s store.Store, obsolete []string) error {
	if err := markInterrupted(ctx, s); err != nil {
		return err
	}
	var ops []store.Op
	for _, path := range slices.Backward(obsolete) {
		ops = append(ops, store.Delete(path, store.AnyVersion))
	}
	paths := make([]string, len(snap.nodes))
	for i, n := range snap.nodes {
		paths[i] = n.path
	}
	var finish store.Op
	for i, held := range s.GetEach(ctx, paths) {
		switch n := snap.nodes[i]; {
		case errors.Is(held.Err, store.ErrNoNode):
			ops = append(ops, store.Create(n.path, n.data, store.Persistent))
		case held.Err != nil:
			return held.Err
		case n.path == znode.ClusterIDPath:
			finish = store.Set(n.path, n.data, held.Stat.Version)
		case !bytes.Equal(held.Data, n.data) || (held.Data == nil) != (n.data == nil):
			ops = append(ops, store.Set(n.path, n.data, held.Stat.Version))
		}
	}
	if err := store.ApplyInOrder(ctx, s, ops); err != nil {
		return err
	}
	if err := raiseBrokerSequence(ctx, s, min(snap.brokerSequence, maxBrokerSequence)); err != nil {
		return err
	}
	_, err := s.Multi(ctx, finish)
	return err
}

func markInterrupted(ctx context.Context, s store.Store) error {
	parent, _ := store.Split(znode.ClusterIDPath)
	if err := store.EnsurePath(ctx, s, parent); err != nil {
		return err
	}
	_, err := s.Multi(ctx, store.Create(znode.ClusterIDPath, []byte(interruptedMark), store.Persistent))
	if errors.Is(err, store.ErrNodeExists) {
		_, err = s.Multi(ctx, store.Set(znode.ClusterIDPath, []byte(interruptedMark), store.AnyVersion))
	}
	return err
}

func raiseBrokerSequence(ctx context.Context, s store.Store, sequence int32) error {
	if err := znode.CreateRoots(ctx, s); err != nil {
		return err
	}
	data, stat, err := s.Get(ctx, znode.BrokerSequencePath)
	if err != nil || stat.Version >= sequence {
		return err
	}
	count := store.Set(znode.BrokerSequencePath, data, store.AnyVersion)
	return store.ApplyInOrder(ctx, s, slices.Repeat([]store.Op{count}, int(sequence-stat.Version)))
}
