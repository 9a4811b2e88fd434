package znode

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
)

// NewTopic describes a topic to create.
type NewTopic struct {
	Name     string
	Replicas [][]int32 // By partition index.
	Config   map[string]string
	ID       kafka.TopicID // Zero for a new random one.
}

// Creation is the outcome of creating one topic.
type Creation struct {
	ID  kafka.TopicID
	Err error // Matches ErrTopicExists, kafka.ErrTopic or store.ErrTooLarge, among others.
}

// CreateTopic is [CreateTopics] for one topic.
func CreateTopic(ctx context.Context, s store.Store, topic NewTopic) (id kafka.TopicID, err error) {
	creation := CreateTopics(ctx, s, []NewTopic{topic})[0]
	return creation.ID, creation.Err
}

// CreateTopics creates topics in one batch, each together with its config or not at all. The
// controller notices them and creates their partitions.
func CreateTopics(ctx context.Context, s store.Store, topics []NewTopic) []Creation {
	creations := make([]Creation, len(topics))
	nodes := make([][]byte, len(topics))
	var pending []int
	for i, t := range topics {
		if !t.ID.Known() {
			t.ID = kafka.NewTopicID()
		}
		topic, err := Topic{Name: t.Name, ID: t.ID}.extended(t.Replicas)
		creations[i] = Creation{ID: t.ID, Err: err}
		if err == nil {
			nodes[i] = topic.Encode()
			pending = append(pending, i)
		}
	}
	// A config node may be left from a creation that a Java broker did not finish, so a topic whose
	// config cannot be created gets another round in which it is overwritten.
	for overwrite := false; len(pending) > 0; overwrite = !overwrite {
		txns := make([][]store.Op, len(pending))
		for n, i := range pending {
			config := put(TopicEntity(topics[i].Name).Path(), encodeConfig(topics[i].Config), overwrite, store.AnyVersion)
			txns[n] = []store.Op{config, store.Create(TopicPath(topics[i].Name), nodes[i], store.Persistent)}
		}
		var again []int
		for n, outcome := range s.MultiEach(ctx, txns) {
			i := pending[n]
			err := confirm(ctx, s, outcome.Err, TopicPath(topics[i].Name), nodes[i])
			switch exists := errors.Is(err, store.ErrNodeExists); {
			case failedOp(err) == 0 && (exists || overwrite && errors.Is(err, store.ErrNoNode)):
				again = append(again, i)
			case exists:
				creations[i] = Creation{Err: ErrTopicExists}
			case err != nil:
				creations[i] = Creation{Err: fmt.Errorf("create topic %s: %w", topics[i].Name, err)}
			}
		}
		pending = again
	}
	return creations
}

// extended returns a copy of the topic with further partitions after its last.
func (t Topic) extended(added [][]int32) (Topic, error) {
	if err := kafka.CheckTopic(t.Name); err != nil {
		return Topic{}, err
	}
	if len(added) == 0 {
		return Topic{}, fmt.Errorf("topic %s: no partitions given", t.Name)
	}
	partitions := make(map[int32]Assignment, len(t.Partitions)+len(added))
	next := int32(0)
	for index, assignment := range t.Partitions {
		partitions[index] = assignment
		next = max(next, index+1)
	}
	for _, replicas := range added {
		if err := CheckReplicas(replicas); err != nil {
			return Topic{}, fmt.Errorf("partition %s: %w", kafka.Partition{Topic: t.Name, Index: next}, err)
		}
		partitions[next] = Assignment{Replicas: replicas}
		next++
	}
	t.Partitions = partitions
	return t, nil
}

// AddPartitions appends partitions to a topic as [ReadTopic] returned it. If the node has been
// written since, it fails with [ErrTopicChanged] and the caller reads it again.
func AddPartitions(ctx context.Context, s store.Store, topic Topic, added [][]int32) error {
	topic, err := topic.extended(added)
	if err != nil {
		return err
	}
	node, data := TopicPath(topic.Name), topic.Encode()
	_, err = s.Multi(ctx, store.Set(node, data, topic.Version))
	switch err = confirm(ctx, s, err, node, data); {
	case errors.Is(err, store.ErrBadVersion):
		return ErrTopicChanged
	case errors.Is(err, store.ErrNoNode):
		return ErrNoTopic
	case err != nil:
		return fmt.Errorf("add partitions to topic %s: %w", topic.Name, err)
	}
	return nil
}

// MarkForDeletion asks the controller to delete topics, in one batch, and returns an error or nil
// for each. Marking a topic twice succeeds; marking a missing one gives [ErrNoTopic].
func MarkForDeletion(ctx context.Context, s store.Store, names ...string) []error {
	errs := make([]error, len(names))
	var txns [][]store.Op
	var positions []int
	for i, name := range names {
		if kafka.CheckTopic(name) != nil {
			errs[i] = ErrNoTopic
			continue
		}
		positions = append(positions, i)
		txns = append(txns, []store.Op{
			store.Check(TopicPath(name), store.AnyVersion),
			store.Create(DeletionPath(name), nil, store.Persistent),
		})
	}
	for n, outcome := range s.MultiEach(ctx, txns) {
		i, err := positions[n], outcome.Err
		switch gone := failedOp(err) == 0 && errors.Is(err, store.ErrNoNode); {
		case gone && !errors.Is(err, store.ErrMaybeApplied):
			errs[i] = ErrNoTopic
		case err != nil && !gone && !errors.Is(err, store.ErrNodeExists):
			errs[i] = fmt.Errorf("mark topic %s for deletion: %w", names[i], err)
		}
	}
	return errs
}

// MarkedForDeletion lists, in order, the topics that are to be deleted.
func MarkedForDeletion(ctx context.Context, s store.Store) ([]string, error) {
	return Children(ctx, s, DeletionsPath)
}
