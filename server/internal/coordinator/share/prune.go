package share

import (
	"context"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// prunedAtOnce bounds the records that pruning puts ahead of clients' writes.
const prunedAtOnce = 256

func (c *Coordinator) prune(ctx context.Context) {
	shards, _ := c.shards.Loaded() // the others have their turn next time
	if err := c.dropDeletedTopics(ctx, shards); err != nil && ctx.Err() == nil {
		c.opts.Logger.Warn("cannot look for share groups' state of deleted topics", "error", err)
	}
	for _, s := range shards {
		s.sendAll(ctx, s.laggards())
		s.trim()
	}
}

func (s *shard) sendAll(ctx context.Context, requests []Request) {
	for some := range slices.Chunk(requests, prunedAtOnce) {
		results := sendAll(ctx, s.c.opts.WriteTimeout, some, func(ctx context.Context, req Request, done func(Result)) {
			s.send(call{ctx, req, done})
		})
		if errcode.Of(results[len(results)-1].Err) == errcode.Of(errNoAnswer) {
			return // the next pruning finds what is left
		}
	}
}

// laggards returns rewrites of the states whose snapshots keep the log from being
// trimmed. Those of an idle log end up next to each other, and are then left alone.
func (s *shard) laggards() (rewrites []Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, e := range s.entries {
		if e.state != nil && s.end-e.snapshotAt > 2*int64(len(s.entries)) {
			rewrites = append(rewrites, Request{Action: rewrite, Key: key})
		}
	}
	return rewrites
}

// trim drops the records that were of no more use at the last pruning. By now
// the snapshots that replace them are on the replicas' disks, synced or not.
func (s *shard) trim() {
	if _, err := s.log.Partition().Log(s.log.Epoch()); err == nil && s.trimmable > 0 {
		if _, err := s.log.Partition().DeleteRecords(s.trimmable); err != nil {
			s.c.peerLog.Warn("cannot trim the state of share groups", "partition", s.log.Partition().ID(), "error", err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trimmable = s.end
	for _, e := range s.entries {
		if e.state != nil {
			s.trimmable = min(s.trimmable, e.snapshotAt)
		}
	}
}

// orphan is a state whose topic the metadata cache lacks.
type orphan struct {
	shard     *shard
	key       Key
	seen      bool
	writtenMs int64
}

// dropDeletedTopics lets the store decide, as the cache may be behind.
func (c *Coordinator) dropDeletedTopics(ctx context.Context, shards []*shard) error {
	var orphans []orphan
	for _, s := range shards {
		orphans = s.appendOrphans(orphans)
	}
	if len(orphans) == 0 {
		return nil
	}
	live, restoredMs, err := c.storedTopics(ctx)
	if err != nil {
		return err
	}
	deletions := map[*shard][]Request{}
	for _, o := range orphans {
		// Metadata from an old export may merely lack the topic, and a topic whose id is unknown may be this one.
		if !live[o.key.Partition.Topic] && !live[kafka.TopicID{}] && (o.seen || o.writtenMs >= restoredMs) {
			deletions[o.shard] = append(deletions[o.shard], Request{Action: Delete, Key: o.key})
		}
	}
	for s, requests := range deletions {
		c.opts.Logger.Info("dropping share groups' state of deleted topics", "partition", s.log.Partition().ID(), "states", len(requests))
		s.sendAll(ctx, requests)
	}
	return nil
}

func (s *shard) appendOrphans(orphans []orphan) []orphan {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, e := range s.entries {
		if s.c.opts.Metadata.TopicByID(key.Partition.Topic) != nil {
			e.seen = true
		} else if e.state != nil {
			orphans = append(orphans, orphan{s, key, e.seen, e.state.WrittenMs})
		}
	}
	return orphans
}

func (c *Coordinator) storedTopics(ctx context.Context) (ids map[kafka.TopicID]bool, restoredMs int64, err error) {
	names, err := znode.LatestTopicNames(ctx, c.opts.Store)
	if err != nil {
		return nil, 0, err
	}
	origins, err := znode.ReadOrigins(ctx, c.opts.Store, names)
	ids = map[kafka.TopicID]bool{}
	for _, origin := range origins.Topics {
		ids[origin.ID] = true
	}
	return ids, origins.RestoredMs, err
}
