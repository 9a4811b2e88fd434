package office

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
	handle   func(*Office, context.Context, changes) ([]store.Op, error)
}

var handlers = [handlerCount]handler{
	brokerChange:      {znode.BrokersPath, true, (*Office).brokersChanged},
	topicChange:       {znode.TopicsPath, true, (*Office).topicsChanged},
	topicDeletion:     {znode.DeletionsPath, true, (*Office).deletionsChanged},
	logDirEvent:       {znode.LogDirEvents.Root, true, (*Office).logDirsFailed},
	isrChange:         {znode.ISRChanges.Root, true, (*Office).isrsChanged},
	configChange:      {znode.ConfigChanges.Root, true, (*Office).configsChanged},
	reassignment:      {znode.ReassignmentPath, false, (*Office).reassignmentRequested},
	preferredElection: {znode.PreferredElectionPath, false, (*Office).electionRequested},
}

func (o *Office) brokersChanged(ctx context.Context, _ changes) ([]store.Op, error) {
	if _, _, err := o.watchEachChild(ctx, znode.BrokersPath, o.brokerWatches, brokerChange); err != nil {
		return nil, err
	}
	brokers, skipped, err := znode.Brokers(ctx, o.Store)
	if err != nil {
		return nil, err
	}
	o.skip(skipped...)
	if brokers, err = o.compatible(ctx, brokers); err != nil {
		return nil, err
	}
	o.Machine.BrokersRead(brokers)
	return nil, nil
}

func (o *Office) topicsChanged(ctx context.Context, c changes) ([]store.Op, error) {
	names := slices.Collect(maps.Keys(c.topics))
	if c.topicList {
		added, removed, err := o.watchEachChild(ctx, znode.TopicsPath, o.topicWatches, topicChange)
		if err != nil {
			return nil, err
		}
		for _, name := range removed {
			if o.Machine.HasTopic(name) {
				o.Machine.TopicGone(name)
				o.notifier(topicDeletion, "")() // A mark left behind would delete the next topic of this name.
			}
		}
		names = append(names, added...)
	}
	return nil, o.readTopics(ctx, names)
}

func (o *Office) readTopics(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	topics, skipped, err := znode.ReadTopics(ctx, o.Store, slices.Compact(names))
	if err != nil {
		return err
	}
	o.skip(skipped...)
	o.Machine.TopicsRead(topics)
	return nil
}

// discover looks for new topics if the machine does not know all of these. A request can name a
// topic before the watch on the topics has fired.
func (o *Office) discover(ctx context.Context, names []string) error {
	if !slices.ContainsFunc(names, func(name string) bool { return !o.Machine.HasTopic(name) }) {
		return nil
	}
	_, err := o.topicsChanged(ctx, changes{topicList: true})
	return err
}

func (o *Office) deletionsChanged(ctx context.Context, _ changes) ([]store.Op, error) {
	names, err := znode.MarkedForDeletion(ctx, o.Store)
	if err == nil {
		err = o.discover(ctx, names)
	}
	if err != nil {
		return nil, err
	}
	var done []store.Op
	for _, name := range o.Machine.MarksRead(names) {
		done = append(done, store.Delete(znode.DeletionPath(name), store.AnyVersion))
	}
	return done, nil
}

// consume passes each of a feed's notifications to handle, and returns their deletions.
func (o *Office) consume(ctx context.Context, feed znode.Feed, handle func(data []byte) error) ([]store.Op, error) {
	notifications, err := feed.After(ctx, o.Store, -1)
	done := make([]store.Op, len(notifications))
	for i, n := range notifications {
		if err := handle(n.Data); err != nil {
			o.skip(fmt.Errorf("read %s: %w", n.Path, err))
		}
		done[i] = store.Delete(n.Path, store.AnyVersion)
	}
	return done, err
}

func (o *Office) logDirsFailed(ctx context.Context, _ changes) ([]store.Op, error) {
	probed := map[int32]bool{}
	return o.consume(ctx, znode.LogDirEvents, func(data []byte) error {
		broker, err := znode.DecodeLogDirEvent(data)
		if err == nil && !probed[broker] {
			probed[broker] = true
			o.Machine.ProbeReplicas(broker)
		}
		return err
	})
}

func (o *Office) isrsChanged(ctx context.Context, _ changes) ([]store.Op, error) {
	return o.consume(ctx, znode.ISRChanges, func(data []byte) error {
		partitions, err := znode.DecodePartitions(data)
		o.Machine.StatesChanged(partitions)
		return err
	})
}

// configsChanged leaves the notifications in place, as every broker needs to see them.
func (o *Office) configsChanged(ctx context.Context, _ changes) ([]store.Op, error) {
	notifications, err := znode.ConfigChanges.After(ctx, o.Store, o.lastConfig)
	for _, n := range notifications {
		o.lastConfig = n.Sequence
		// The broker's own listener reports the malformed ones.
		if entity, err := znode.DecodeConfigChange(n.Data); err == nil && entity.Kind == znode.TopicKind {
			o.Machine.ConfigChanged(entity.Name)
		}
	}
	return nil, err
}

// readRequest reads a node that lists partitions. If it is malformed it stays for its author to
// correct, and counts as missing.
func (o *Office) readRequest(ctx context.Context, path string) (moves []znode.Move, version int32, found bool, err error) {
	data, stat, err := o.Store.Get(ctx, path)
	if errors.Is(err, store.ErrNoNode) {
		return nil, 0, false, nil
	}
	if err != nil {
		return nil, 0, false, err
	}
	if moves, err = znode.DecodeMoves(data); err != nil {
		o.skip(fmt.Errorf("read %s: %w", path, err))
		return nil, 0, false, nil
	}
	topics := make([]string, len(moves))
	for i, move := range moves {
		topics[i] = move.Topic
	}
	return moves, stat.Version, true, o.discover(ctx, topics)
}

func (o *Office) reassignmentRequested(ctx context.Context, _ changes) ([]store.Op, error) {
	moves, version, found, err := o.readRequest(ctx, znode.ReassignmentPath)
	if found {
		o.Machine.MovesRead(moves, version)
	} else {
		o.Machine.MovesGone()
	}
	return nil, err
}

func (o *Office) electionRequested(ctx context.Context, _ changes) ([]store.Op, error) {
	entries, version, found, err := o.readRequest(ctx, znode.PreferredElectionPath)
	if err != nil || !found {
		return nil, err
	}
	for _, entry := range entries {
		o.Machine.PreferLeader(entry.Partition)
	}
	return []store.Op{store.Delete(znode.PreferredElectionPath, version)}, nil
}
