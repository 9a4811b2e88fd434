package driver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// handlerID is also the order in which handlers run: each relies on what those before it have read.
type handlerID int

const (
	brokerChange handlerID = iota
	topicChange
	topicDeletion
	logDirEvent
	isrChange
	configChange
	reassignment
	preferredElection
	handlerCount
)

// handler reads what a watch has reported and tells the machine. It returns the deletions of the
// request nodes that it has used up. The watch on /controller outlives a term, so is not here.
type handler struct {
	path     string
	children bool
	handle   func(*Driver, context.Context, changes) ([]store.Op, error)
}

var handlers = [handlerCount]handler{
	brokerChange:      {znode.BrokersPath, true, (*Driver).brokersChanged},
	topicChange:       {znode.TopicsPath, true, (*Driver).topicsChanged},
	topicDeletion:     {znode.DeletionsPath, true, (*Driver).deletionsChanged},
	logDirEvent:       {znode.LogDirEvents.Root, true, (*Driver).logDirsFailed},
	isrChange:         {znode.ISRChanges.Root, true, (*Driver).isrsChanged},
	configChange:      {znode.ConfigChanges.Root, true, (*Driver).configsChanged},
	reassignment:      {znode.ReassignmentPath, false, (*Driver).reassignmentRequested},
	preferredElection: {znode.PreferredElectionPath, false, (*Driver).electionRequested},
}

func (d *Driver) brokersChanged(ctx context.Context, _ changes) ([]store.Op, error) {
	if _, _, err := d.watchEachChild(ctx, znode.BrokersPath, d.brokerWatches, brokerChange); err != nil {
		return nil, err
	}
	brokers, skipped, err := znode.Brokers(ctx, d.Store)
	if err != nil {
		return nil, err
	}
	d.skip(skipped...)
	if brokers, err = d.compatible(ctx, brokers); err != nil {
		return nil, err
	}
	d.Machine.BrokersRead(brokers)
	return nil, nil
}

func (d *Driver) topicsChanged(ctx context.Context, c changes) ([]store.Op, error) {
	names := slices.Collect(maps.Keys(c.topics))
	if c.topicList {
		added, removed, err := d.watchEachChild(ctx, znode.TopicsPath, d.topicWatches, topicChange)
		if err != nil {
			return nil, err
		}
		for _, name := range removed {
			if d.Machine.HasTopic(name) {
				d.Machine.TopicGone(name)
				d.notifier(topicDeletion, "")() // A mark left behind would delete the next topic of this name.
			}
		}
		names = append(names, added...)
	}
	return nil, d.readTopics(ctx, names)
}

func (d *Driver) readTopics(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	topics, skipped, err := znode.ReadTopics(ctx, d.Store, slices.Compact(names))
	if err != nil {
		return err
	}
	d.skip(skipped...)
	d.Machine.TopicsRead(topics)
	return nil
}

// discover looks for new topics if the machine does not know all of these. A request can name a
// topic before the watch on the topics has fired.
func (d *Driver) discover(ctx context.Context, names []string) error {
	if !slices.ContainsFunc(names, func(name string) bool { return !d.Machine.HasTopic(name) }) {
		return nil
	}
	_, err := d.topicsChanged(ctx, changes{topicList: true})
	return err
}

func (d *Driver) deletionsChanged(ctx context.Context, _ changes) ([]store.Op, error) {
	names, err := znode.MarkedForDeletion(ctx, d.Store)
	if err == nil {
		err = d.discover(ctx, names)
	}
	if err != nil {
		return nil, err
	}
	var done []store.Op
	for _, name := range d.Machine.MarksRead(names) {
		done = append(done, store.Delete(znode.DeletionPath(name), store.AnyVersion))
	}
	return done, nil
}

// consume passes each of a feed's notifications to handle, and returns their deletions.
func (d *Driver) consume(ctx context.Context, feed znode.Feed, handle func(data []byte) error) ([]store.Op, error) {
	notifications, err := feed.After(ctx, d.Store, -1)
	done := make([]store.Op, len(notifications))
	for i, n := range notifications {
		if err := handle(n.Data); err != nil {
			d.skip(fmt.Errorf("read %s: %w", n.Path, err))
		}
		done[i] = store.Delete(n.Path, store.AnyVersion)
	}
	return done, err
}

func (d *Driver) logDirsFailed(ctx context.Context, _ changes) ([]store.Op, error) {
	probed := map[int32]bool{}
	return d.consume(ctx, znode.LogDirEvents, func(data []byte) error {
		broker, err := znode.DecodeLogDirEvent(data)
		if err == nil && !probed[broker] {
			probed[broker] = true
			d.Machine.ProbeReplicas(broker)
		}
		return err
	})
}

func (d *Driver) isrsChanged(ctx context.Context, _ changes) ([]store.Op, error) {
	return d.consume(ctx, znode.ISRChanges, func(data []byte) error {
		partitions, err := znode.DecodePartitions(data)
		d.Machine.StatesChanged(partitions)
		return err
	})
}

// configsChanged leaves the notifications in place, as every broker needs to see them.
func (d *Driver) configsChanged(ctx context.Context, _ changes) ([]store.Op, error) {
	notifications, err := d.configChanges.After(ctx, d.Store, d.lastConfig)
	for _, n := range notifications {
		d.lastConfig = n.Sequence
		// The broker's own listener reports the malformed ones.
		if entity, err := znode.DecodeConfigChange(n.Data); err == nil && entity.Kind == znode.TopicKind {
			d.Machine.ConfigChanged(entity.Name)
		}
	}
	return nil, err
}

// readRequest reads a node that lists partitions. If it is malformed it stays for its author to
// correct, and counts as missing.
func (d *Driver) readRequest(ctx context.Context, path string) (moves []znode.Move, version int32, found bool, err error) {
	data, stat, err := d.Store.Get(ctx, path)
	if errors.Is(err, store.ErrNoNode) {
		return nil, 0, false, nil
	}
	if err != nil {
		return nil, 0, false, err
	}
	if moves, err = znode.DecodeMoves(data); err != nil {
		d.skip(fmt.Errorf("read %s: %w", path, err))
		return nil, 0, false, nil
	}
	topics := make([]string, len(moves))
	for i, move := range moves {
		topics[i] = move.Topic
	}
	return moves, stat.Version, true, d.discover(ctx, topics)
}

func (d *Driver) reassignmentRequested(ctx context.Context, _ changes) ([]store.Op, error) {
	moves, version, found, err := d.readRequest(ctx, znode.ReassignmentPath)
	if found {
		d.Machine.MovesRead(moves, version)
	} else {
		d.Machine.MovesGone()
	}
	return nil, err
}

func (d *Driver) electionRequested(ctx context.Context, _ changes) ([]store.Op, error) {
	entries, version, found, err := d.readRequest(ctx, znode.PreferredElectionPath)
	if err != nil || !found {
		return nil, err
	}
	for _, entry := range entries {
		d.Machine.PreferLeader(entry.Partition)
	}
	return []store.Op{store.Delete(znode.PreferredElectionPath, version)}, nil
}
