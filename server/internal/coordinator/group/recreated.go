package group

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// A coordinator that misses a topic's deletion keeps its offsets, which a new topic of
// that name must not inherit. So an offset carries its topic's id. Where the metadata
// cache does not confirm that, the store decides: the cache may be the one that is behind.

// maxClockSkew is how far the clock that dated an offset may be behind the store's.
const maxClockSkew = time.Minute

// confirmed reports whether the cache has the topic that an offset was committed for, as far as it can tell.
func (c *Coordinator) confirmed(p kafka.Partition, o coordrecord.Offset) bool {
	topic := c.opts.Metadata.Topic(p.Topic)
	return topic != nil && (topic.ID == o.TopicID || !topic.ID.Known())
}

// contradicted reports whether the cache has another topic than the one that an offset was committed for.
func (c *Coordinator) contradicted(o Offset) bool {
	return o.TopicID.Known() && c.partitionExists(o.Partition) && !c.confirmed(o.Partition, o.Offset)
}

// ofDeletedTopic is false in doubt, as a group that loses a good offset may skip records too.
func ofDeletedTopic(origins znode.Origins, topic string, o coordrecord.Offset) bool {
	origin, exists := origins.Topics[topic]
	switch {
	case !exists:
		return o.WrittenMs >= origins.RestoredMs // or else an old export may merely lack it
	case o.TopicID.Known() && origin.ID.Known():
		return o.TopicID != origin.ID
	default:
		return origins.BeganMs <= o.WrittenMs && o.WrittenMs < origin.CreatedMs-maxClockSkew.Milliseconds()
	}
}

// dropInherited asks the store about the groups' unconfirmed offsets, and deletes those of deleted topics.
func (s *shard) dropInherited(ctx context.Context, ids ...string) error {
	asked := s.unconfirmedTopics(ids)
	if len(asked) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.c.opts.WriteTimeout)
	defer cancel()
	origins, err := znode.ReadOrigins(ctx, s.c.opts.Store, slices.Collect(maps.Keys(asked)))
	if err != nil {
		s.c.peerLog.Warn("cannot check that offsets are not of deleted topics", "error", err)
		return err
	}
	for _, id := range ids {
		s.react(id, func(g *group, _ time.Time) { s.dropInheritedLocked(g, asked, origins) })
	}
	return nil
}

func (s *shard) unconfirmedTopics(ids []string) map[string]bool {
	topics := map[string]bool{}
	for _, id := range ids {
		s.react(id, func(g *group, _ time.Time) {
			for p, o := range g.offsets.All() {
				if !s.c.confirmed(p, o) && kafka.CheckTopic(p.Topic) == nil {
					topics[p.Topic] = true
				}
			}
		})
	}
	return topics
}

func (s *shard) dropInheritedLocked(g *group, asked map[string]bool, origins znode.Origins) {
	var inherited []kafka.Partition
	for p, o := range g.offsets.All() {
		switch {
		case !asked[p.Topic] || s.c.confirmed(p, o):
		case ofDeletedTopic(origins, p.Topic, o):
			// A tombstone would take a commit that is under way with it.
			if stable := g.offsets.OrphanOne(p); stable {
				inherited = append(inherited, p)
			}
		case !o.TopicID.Known():
			g.offsets.Identify(p, origins.Topics[p.Topic].ID)
		}
	}
	if len(inherited) > 0 {
		s.c.opts.Logger.Info("dropped offsets of deleted topics",
			"group", errcode.Clip(g.id), "offsets", len(inherited), "first", inherited[0])
		s.deleteLocked(g, inherited)
	}
}
