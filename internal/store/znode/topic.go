package znode

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
)

// Errors of the operations on topics.
var (
	ErrTopicExists  = errors.New("the topic already exists")
	ErrNoTopic      = errors.New("the topic does not exist")
	ErrTopicChanged = errors.New("the topic changed since it was read")
)

// Assignment is the brokers that hold a partition, the preferred leader first. During a
// reassignment Replicas holds both the old and the new ones, and Adding and Removing tell them apart.
type Assignment struct {
	Replicas, Adding, Removing []int32
}

// Topic is the contents of a topic's node.
type Topic struct {
	Name       string
	ID         kafka.TopicID // Zero if an old tool created the topic and no controller has seen it yet.
	Partitions map[int32]Assignment
	Version    int32 // Set by readers: the node's version.
	Created    int64 // Set by readers: the zxid that created the node.
}

// Replicas returns each partition's replicas, by index. It stops at the first missing partition.
func (t Topic) Replicas() [][]int32 {
	replicas := make([][]int32, 0, len(t.Partitions))
	for index := int32(0); t.Partitions[index].Replicas != nil; index++ {
		replicas = append(replicas, t.Partitions[index].Replicas)
	}
	return replicas
}

type topicJSON struct {
	Version    int               `json:"version"`
	ID         string            `json:"topic_id,omitempty"`
	Partitions map[int32][]int32 `json:"partitions"`
	Adding     map[int32][]int32 `json:"adding_replicas"`
	Removing   map[int32][]int32 `json:"removing_replicas"`
}

// Encode returns the node's contents.
func (t Topic) Encode() []byte {
	contents := topicJSON{
		Version:    3,
		Partitions: make(map[int32][]int32, len(t.Partitions)),
		Adding:     map[int32][]int32{},
		Removing:   map[int32][]int32{},
	}
	if t.ID.Known() {
		contents.ID = t.ID.String()
	}
	for index, assignment := range t.Partitions {
		contents.Partitions[index] = nonNil(assignment.Replicas)
		if len(assignment.Adding) > 0 {
			contents.Adding[index] = assignment.Adding
		}
		if len(assignment.Removing) > 0 {
			contents.Removing[index] = assignment.Removing
		}
	}
	return encodeJSON(contents)
}

func decodeTopic(data []byte) (Topic, error) {
	contents, err := decodeJSON[topicJSON](data)
	if err != nil {
		return Topic{}, err
	}
	topic := Topic{Partitions: make(map[int32]Assignment, len(contents.Partitions))}
	if contents.ID != "" {
		if topic.ID, err = kafka.ParseTopicID(contents.ID); err != nil {
			return Topic{}, malformed("topic_id: %v", err)
		}
	}
	if len(contents.Partitions) == 0 {
		return Topic{}, malformed("the topic has no partitions")
	}
	for index, replicas := range contents.Partitions {
		if index < 0 {
			return Topic{}, malformed("partition %d is negative", index)
		}
		if err := CheckReplicas(replicas); err != nil {
			return Topic{}, malformed("partition %d: %v", index, err)
		}
		topic.Partitions[index] = Assignment{Replicas: replicas, Adding: contents.Adding[index], Removing: contents.Removing[index]}
	}
	return topic, nil
}

// maxReplicas keeps the work per partition small whatever a node holds. Kafka's own bound is the
// number of brokers.
const maxReplicas = 1024

// CheckReplicas says why a list cannot be a partition's replicas, if it cannot.
func CheckReplicas(replicas []int32) error {
	if len(replicas) == 0 {
		return errors.New("the replica list is empty")
	}
	if len(replicas) > maxReplicas {
		return fmt.Errorf("the replica list is longer than %d", maxReplicas)
	}
	for i, id := range replicas {
		if id < 0 {
			return fmt.Errorf("the replica list has the negative broker id %d", id)
		}
		if slices.Contains(replicas[:i], id) {
			return fmt.Errorf("the replica list has broker %d twice", id)
		}
	}
	return nil
}

// TopicNames lists the topics in order, including those being deleted.
func TopicNames(ctx context.Context, s store.Store) ([]string, error) {
	return Children(ctx, s, TopicsPath)
}

// ReadTopics reads topics in one batch. It leaves out those that do not exist, and returns an
// error in skipped for each that is malformed.
func ReadTopics(ctx context.Context, s store.Store, names []string) (topics []Topic, skipped []error, err error) {
	valid := make([]string, 0, len(names))
	for _, name := range names {
		if err := kafka.CheckTopic(name); err != nil {
			skipped = append(skipped, fmt.Errorf("%w: %w", ErrMalformed, err))
		} else {
			valid = append(valid, name)
		}
	}
	unreadable, err := readEach(ctx, s, valid, TopicPath, func(name string, node store.Node) error {
		topic, err := decodeTopic(node.Data)
		if err == nil {
			topic.Name, topic.Version, topic.Created = name, node.Stat.Version, node.Stat.Czxid
			topics = append(topics, topic)
		}
		return err
	})
	return topics, append(skipped, unreadable...), err
}

// ReadTopic reads one topic, or returns [ErrNoTopic].
func ReadTopic(ctx context.Context, s store.Store, name string) (Topic, error) {
	topics, skipped, err := ReadTopics(ctx, s, []string{name})
	switch {
	case err != nil:
		return Topic{}, err
	case len(skipped) > 0:
		return Topic{}, skipped[0]
	case len(topics) == 0:
		return Topic{}, ErrNoTopic
	}
	return topics[0], nil
}

// LatestTopicNames is [TopicNames] without the lag that a ZooKeeper server may have.
func LatestTopicNames(ctx context.Context, s store.Store) ([]string, error) {
	if err := CatchUp(ctx, s); err != nil {
		return nil, err
	}
	return TopicNames(ctx, s)
}

// Origins tells topics from earlier ones of their names. Times are by the store's clock.
type Origins struct {
	// Topics lacks those that do not exist.
	Topics map[string]Origin
	// BeganMs is when the store got its cluster id. It knows nothing of the time before, as it may be a copy.
	BeganMs int64
	// RestoredMs is when metadata was last imported or rebuilt, or BeganMs if it never was.
	RestoredMs int64
}

// Origin is a topic's id, and when it was created. Each is zero if it is unknown.
type Origin struct {
	ID        kafka.TopicID
	CreatedMs int64
	Czxid     int64
}

// ReadOrigins reads the origins of topics in one batch, without the lag that a ZooKeeper server may have.
func ReadOrigins(ctx context.Context, s store.Store, topics []string) (Origins, error) {
	if err := CatchUp(ctx, s); err != nil {
		return Origins{}, err
	}
	// An import or a rebuild ends by writing the cluster id.
	cluster := s.GetEach(ctx, []string{ClusterIDPath})[0]
	if cluster.Err != nil {
		return Origins{}, fmt.Errorf("read %s: %w", ClusterIDPath, cluster.Err)
	}
	origins := Origins{Topics: map[string]Origin{}, BeganMs: cluster.Stat.CtimeMs, RestoredMs: cluster.Stat.MtimeMs}
	_, err := readEach(ctx, s, topics, TopicPath, func(name string, node store.Node) error {
		topic, _ := decodeTopic(node.Data) // a malformed one exists all the same
		origin := Origin{ID: topic.ID}
		if node.Stat.Czxid > cluster.Stat.Mzxid { // otherwise the node may be younger than its topic
			origin.CreatedMs, origin.Czxid = node.Stat.CtimeMs, node.Stat.Czxid
		}
		origins.Topics[name] = origin
		return nil
	})
	return origins, err
}

// CatchUp makes later reads see every write that was complete before it, also from a ZooKeeper server that lags:
// a transaction goes through the leader.
func CatchUp(ctx context.Context, s store.Store) error {
	if _, err := s.Multi(ctx, store.Check(TopicsPath, store.AnyVersion)); err != nil {
		return fmt.Errorf("check %s: %w", TopicsPath, err)
	}
	return nil
}
