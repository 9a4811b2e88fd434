package znode

import (
	"context"
	"fmt"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/store"
)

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
	if _, err := s.Multi(ctx, store.Check(TopicsPath, store.AnyVersion)); err != nil {
		return Origins{}, fmt.Errorf("check %s: %w", TopicsPath, err)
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
