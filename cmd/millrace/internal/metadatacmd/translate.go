package metadatacmd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/kraft"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// translator turns KRaft's metadata into znodes, and tells the report what does not fit.
type translator struct {
	*kraft.Image
	settings *config.Broker
	draft    store.Store
	report   *adoptReport
	counts   *carried
}

func translate(ctx context.Context, image *kraft.Image, settings *config.Broker, brokers []brokerFile, report *adoptReport) (snapshot, error) {
	report.Metadata = &carried{Epoch: image.Epoch, Offset: image.End, NextProducerID: image.NextProducerID}
	t := translator{image, settings, embedded.InMemory().Connect(), report, report.Metadata}
	t.checkCluster()
	t.checkFeatures()
	for _, step := range []func(context.Context) error{
		t.addCluster, t.addDefaults, t.addTopics, t.addSettings, t.addACLs, t.addUsers, t.addTokens,
	} {
		if err := step(ctx); err != nil {
			return snapshot{}, err
		}
	}
	t.checkGuards(brokers)
	report.sort()
	return takeSnapshot(ctx, t.draft)
}

func (t translator) checkCluster() {
	if t.Migrating {
		t.report.refusef("the cluster is migrating from ZooKeeper; finish that or revert it")
	}
	if listed := len(t.settings.Quorum().Voters); t.settings.Quorum().IsVoter && 2*listed <= t.Voters {
		t.report.refusef("Kafka's quorum has %d voters and the settings name %d, whose copies may lack the last changes; "+
			"list every controller in controller.quorum.voters or controller.quorum.bootstrap.servers", t.Voters, listed)
	}
	if t.TornBytes > 0 {
		t.report.notef("the last %d bytes of the metadata log are no whole batch, as after a crash, and are passed over", t.TornBytes)
	}
}

const (
	metadataVersion    = "metadata.version"
	transactionVersion = "transaction.version"
)

// features are those of Kafka 4.4, with what their users must know from some level on.
var features = map[string]struct {
	newest, from int16
	note         string
}{
	metadataVersion:                    {newest: 33},
	"kraft.version":                    {newest: 1},
	"eligible.leader.replicas.version": {newest: 1},

	"group.version":    {newest: 1},
	"streams.version":  {1, 1, "applications with group.protocol=streams must change to classic; their groups keep their offsets"},
	"share.version":    {newest: 2},
	transactionVersion: {2, 2, "restart transactional producers, so that they go back to version 1 of the protocol"},
}

func (t translator) checkFeatures() {
	if t.Features[metadataVersion] == 0 {
		t.report.refusef("the log has no metadata.version, so it is older than Kafka 3.3; upgrade Kafka first")
	}
	for _, name := range slices.Sorted(maps.Keys(t.Features)) {
		switch level, known := t.Features[name], features[name]; {
		case level < 0 || level > known.newest:
			t.report.refusef("the feature %.200q is at level %d, which Kafka 4.4 does not have", name, level)
		case known.note != "" && level >= known.from:
			t.report.notef("%s", known.note)
		}
	}
}

func (t translator) addCluster(ctx context.Context) error {
	if err := znode.CreateRoots(ctx, t.draft); err != nil {
		return err
	}
	if _, err := znode.ClusterID(ctx, t.draft, t.report.ClusterID); err != nil || t.NextProducerID == 0 {
		return err
	}
	block := znode.ProducerIDBlock{Broker: t.report.Node, First: t.NextProducerID - 1, Last: t.NextProducerID - 1}
	_, err := t.draft.Multi(ctx, store.Set(znode.ProducerIDBlockPath, block.Encode(), store.AnyVersion))
	return err
}

func (t translator) addTopics(ctx context.Context) error {
	for id, topic := range t.Topics {
		if err := t.addTopic(ctx, id, topic); err != nil {
			return fmt.Errorf("topic %.300q: %w", topic.Name, err)
		}
		t.counts.Topics++
		t.counts.Partitions += len(topic.Partitions)
	}
	return nil
}

func (t translator) addTopic(ctx context.Context, id kafka.TopicID, topic *kraft.Topic) error {
	if err := kafka.CheckTopic(topic.Name); err != nil {
		return err
	}
	if len(topic.Partitions) == 0 {
		return errors.New("it has no partitions")
	}
	node := znode.Topic{ID: id, Partitions: map[int32]znode.Assignment{}}
	ops := []store.Op{store.Create(znode.PartitionsPath(topic.Name), nil, store.Persistent)}
	for index := range int32(len(topic.Partitions)) {
		p, name := topic.Partitions[index], kafka.Partition{Topic: topic.Name, Index: index}
		if p == nil || p.LeaderEpoch < 0 || p.LeaderEpoch == math.MaxInt32 {
			return fmt.Errorf("partition %d is missing, or has no usable leader epoch", index)
		}
		if err := znode.CheckReplicas(p.Replicas); err != nil {
			return fmt.Errorf("partition %d: %w", index, err)
		}
		node.Partitions[index] = znode.Assignment{Replicas: p.Replicas, Adding: p.Adding, Removing: p.Removing}
		ops = append(ops, store.Create(znode.PartitionPath(name), nil, store.Persistent),
			store.Create(znode.StatePath(name), leaderlessState(p).Encode(), store.Persistent))
	}
	return store.ApplyInOrder(ctx, t.draft, slices.Insert(ops, 0, store.Create(znode.TopicPath(topic.Name), node.Encode(), store.Persistent)))
}

// leaderlessState leaves the choice of a leader to the controller, which makes it in a new epoch.
//
// Kafka empties the ISR when its last member stops. The eligible replicas then have all that was committed, but only
// the last leader has what it took with acks=1. So they are all unsure, which has their logs compared.
func leaderlessState(p *kraft.Partition) znode.State {
	among := func(lists ...[]int32) []int32 {
		ids := slices.Concat(lists...)
		return slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return !slices.Contains(ids, id) })
	}
	state := znode.State{Leader: znode.NoLeader, LeaderEpoch: p.LeaderEpoch, ISR: among(p.ISR), Unsure: among(p.Eligible)}
	if len(state.ISR) > 0 {
		return state
	}
	if state.ISR = among(p.Eligible, p.LastKnown); len(state.ISR) == 0 {
		state.ISR = p.Replicas
	}
	if state.Unsure = nil; len(p.Replicas) > 1 {
		state.Unsure = state.ISR
	}
	return state
}
