package metadatacmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// maxEmptyPartitions bounds the partitions of a topic that are made without a
// log. More suggests a stray directory, such as backup-20240101.
const maxEmptyPartitions = 10_000

// action is what a rebuild does about a topic.
type action string

const (
	topicCreated  action = "created"  // the store did not have it
	topicReplaced action = "replaced" // the store had another topic of that name
	topicUpdated  action = "updated"  // partitions were added, moved or given a new leader epoch
	topicKept     action = "kept"     // the store was right
	topicSkipped  action = "skipped"  // the logs are another topic's, and the store's may live on brokers not seen
)

// topicReport is a topic's part of a [rebuildReport].
type topicReport struct {
	Name       string `json:"name"`
	ID         string `json:"id"`
	Action     action `json:"action"`
	Partitions int    `json:"partitions"`
	// Empty lists the partitions that were made although no log was found.
	Empty []int32 `json:"empty,omitempty"`
}

// topicRebuilder brings the topics in a draft into line with the brokers' logs.
type topicRebuilder struct {
	draft    store.Store
	brokers  []int32
	settings *config.Broker
}

func (r topicRebuilder) rebuild(ctx context.Context, name string, logs []replica) (topicReport, error) {
	report := topicReport{Name: name, Action: topicKept}
	topic, err := znode.ReadTopic(ctx, r.draft, name)
	own := slices.DeleteFunc(slices.Clone(logs), func(log replica) bool { return log.topicID.Conflicts(topic.ID) })
	switch {
	case errors.Is(err, znode.ErrNoTopic):
		report.Action = topicCreated
	case err != nil && !errors.Is(err, znode.ErrMalformed):
		return report, err
	case err != nil || len(own) == 0 && r.sawEveryReplica(topic):
		report.Action = topicReplaced
	case len(own) == 0:
		report.Action, logs = topicSkipped, nil
	default:
		logs = own
	}

	known := len(topic.Partitions)
	byIndex := rank(logs)
	if report.Action == topicCreated || report.Action == topicReplaced {
		known = 0
		topic, err = r.create(ctx, name, logs, byIndex)
	} else {
		topic, err = r.extend(ctx, topic, byIndex)
	}
	if err != nil {
		return report, err
	}
	repaired, err := r.repairStates(ctx, topic, byIndex)
	if report.Action == topicKept && (repaired || len(topic.Partitions) > known) {
		report.Action = topicUpdated
	}
	report.ID, report.Partitions = topic.ID.String(), len(topic.Partitions)
	for index := int32(known); int(index) < len(topic.Partitions); index++ {
		if byIndex[index] == nil {
			report.Empty = append(report.Empty, index)
		}
	}
	return report, err
}

func (r topicRebuilder) sawEveryReplica(topic znode.Topic) bool {
	for _, assignment := range topic.Partitions {
		if !subset(assignment.Replicas, r.brokers) {
			return false
		}
	}
	return true
}

// rank groups logs by partition, the most complete first.
func rank(logs []replica) map[int32][]replica {
	byIndex := make(map[int32][]replica)
	for _, log := range slices.SortedFunc(slices.Values(logs), func(a, b replica) int {
		return cmp.Or(a.logEnd().Compare(b.logEnd()), cmp.Compare(a.broker, b.broker))
	}) {
		byIndex[log.Index] = append(byIndex[log.Index], log)
	}
	return byIndex
}

func (r topicRebuilder) create(ctx context.Context, name string, logs []replica, byIndex map[int32][]replica) (znode.Topic, error) {
	var identified replica
	for _, log := range logs {
		if log.topicID.Conflicts(identified.topicID) {
			return znode.Topic{}, fmt.Errorf("its logs in %s and in %s have different topic ids: move away those of the topic that was deleted",
				identified.dir, log.dir)
		}
		if log.topicID.Known() {
			identified = log
		}
	}
	settings, usualCount := r.safeSettings(name)
	replicas, err := r.assign(byIndex, 0, usualCount)
	if err != nil {
		return znode.Topic{}, err
	}
	for _, stale := range []string{znode.TopicPath(name), znode.DeletionPath(name), znode.TopicEntity(name).Path()} {
		if err := store.DeleteTree(ctx, r.draft, stale); err != nil {
			return znode.Topic{}, err
		}
	}
	_, err = znode.CreateTopic(ctx, r.draft, znode.NewTopic{Name: name, Replicas: replicas, Config: settings, ID: identified.topicID})
	if err != nil {
		return znode.Topic{}, err
	}
	return znode.ReadTopic(ctx, r.draft, name)
}

// safeSettings returns settings under which nothing that matters is deleted,
// whatever the topic's own were, and the number of partitions of an internal
// topic.
func (r topicRebuilder) safeSettings(topic string) (settings map[string]string, partitions int) {
	switch topic {
	case coordrecord.OffsetsTopic:
		return r.settings.OffsetsTopicSettings(), config.OffsetsTopicNumPartitions.Of(r.settings)
	case coordrecord.ShareStateTopic:
		return r.settings.ShareStateTopicSettings(len(r.brokers)), config.ShareStateTopicNumPartitions.Of(r.settings)
	case coordrecord.TransactionsTopic:
		return r.settings.TransactionsTopicSettings(len(r.brokers)), config.TransactionStateLogNumPartitions.Of(r.settings)
	}
	return map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}, 0
}

func (r topicRebuilder) extend(ctx context.Context, topic znode.Topic, byIndex map[int32][]replica) (znode.Topic, error) {
	added, err := r.assign(byIndex, len(topic.Partitions), 0)
	if err != nil || len(added) == 0 {
		return topic, err
	}
	if err := znode.AddPartitions(ctx, r.draft, topic, added); err != nil {
		return topic, err
	}
	return znode.ReadTopic(ctx, r.draft, topic.Name)
}

// assign returns the replicas of the partitions from first up to the highest
// that has a log. If logs are missing, the highest may be missing too, so it
// then goes on to usualCount.
func (r topicRebuilder) assign(byIndex map[int32][]replica, first, usualCount int) ([][]int32, error) {
	count := first
	for index := range byIndex {
		count = max(count, int(index)+1)
	}
	if count-first-len(byIndex) > maxEmptyPartitions {
		return nil, fmt.Errorf("it has a log for partition %d and few for those below: if that is a stray directory in %s, move it away",
			count-1, byIndex[int32(count-1)][0].dir)
	}
	if count > len(byIndex) {
		count = max(count, usualCount)
	}
	replicas := make([][]int32, count-first)
	for i := range replicas {
		for _, log := range byIndex[int32(first+i)] {
			replicas[i] = append(replicas[i], log.broker)
		}
		if replicas[i] == nil {
			replicas[i] = []int32{r.brokers[i%len(r.brokers)]}
		}
	}
	return replicas, nil
}

// repairStates writes the state of each partition whose logs contradict the store, and its replicas if it has moved.
func (r topicRebuilder) repairStates(ctx context.Context, topic znode.Topic, byIndex map[int32][]replica) (repaired bool, err error) {
	var partitions []kafka.Partition
	for _, index := range slices.Sorted(maps.Keys(byIndex)) {
		partitions = append(partitions, kafka.Partition{Topic: topic.Name, Index: index})
	}
	states, _, err := znode.ReadStates(ctx, r.draft, partitions) // a malformed one counts as missing
	if err != nil {
		return false, err
	}
	moved := false
	for _, p := range partitions {
		stored, known := states[p]
		if !known {
			stored.LeaderEpoch = noStoredEpoch
		}
		if holders := r.movedTo(stored, topic.Partitions[p.Index].Replicas, byIndex[p.Index]); holders != nil {
			topic.Partitions[p.Index], moved = znode.Assignment{Replicas: holders}, true
		}
		state, err := r.stateFor(stored, topic.Partitions[p.Index].Replicas, byIndex[p.Index])
		if err != nil {
			return false, fmt.Errorf("partition %d: %w", p.Index, err)
		}
		if state.LeaderEpoch == stored.LeaderEpoch {
			continue
		}
		if err := store.EnsurePath(ctx, r.draft, znode.StatePath(p)); err != nil {
			return false, err
		}
		if _, err := r.draft.Multi(ctx, store.Set(znode.StatePath(p), state.Encode(), store.AnyVersion)); err != nil {
			return false, err
		}
		repaired = true
	}
	if moved {
		_, err = r.draft.Multi(ctx, store.Set(znode.TopicPath(topic.Name), topic.Encode(), store.AnyVersion))
	}
	return repaired, err
}

// movedTo returns the brokers that have a log, if the partition has gone to another one since the store was written.
// A move raises the leader epoch, so without a later one such a log is left over.
func (r topicRebuilder) movedTo(stored znode.State, replicas []int32, logs []replica) (holders []int32) {
	later := false
	for _, log := range logs {
		holders, later = append(holders, log.broker), later || log.leaderEpoch > stored.LeaderEpoch
	}
	if !later || subset(holders, replicas) || !subset(replicas, r.brokers) {
		return nil
	}
	return holders
}

// noStoredEpoch is below the leader epoch of any log, even of one that has none.
const noStoredEpoch = -2

// stateFor returns stored if the ranked logs agree with it. Otherwise the most
// complete replica leads, alone in the ISR, so that no shorter log can be
// elected and make it truncate.
func (r topicRebuilder) stateFor(stored znode.State, replicas []int32, logs []replica) (znode.State, error) {
	epoch := stored.LeaderEpoch
	var complete []int32
	for _, log := range logs {
		epoch = max(epoch, log.leaderEpoch)
		if log.dataEpoch == logs[0].dataEpoch && log.end == logs[0].end && slices.Contains(replicas, log.broker) {
			complete = append(complete, log.broker)
		}
	}
	sawAll := subset(replicas, r.brokers)
	switch {
	case epoch == stored.LeaderEpoch && (!sawAll || subset(stored.ISR, complete)):
		return stored, nil
	case !sawAll:
		return stored, fmt.Errorf("its leader must be chosen from brokers %v: give the log directories of each with --peer", replicas)
	case len(complete) == 0:
		return stored, fmt.Errorf("its most complete log, in %s, is on no replica: move that away if it is left over, or rebuild into an empty store",
			logs[0].dir)
	}
	return znode.State{Leader: complete[0], ISR: complete[:1], LeaderEpoch: epoch + 1, ControllerEpoch: stored.ControllerEpoch}, nil
}

func subset(some, all []int32) bool {
	return !slices.ContainsFunc(some, func(id int32) bool { return !slices.Contains(all, id) })
}
