package group

import (
	"context"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/coordrecord"
)

func (s *shard) stageLocked(g *group, producerID int64, p kafka.Partition, offset coordrecord.Offset, logOffset int64) {
	if s.transactions[producerID] == nil {
		s.transactions[producerID] = map[string]struct{}{}
	}
	s.transactions[producerID][g.id] = struct{}{}
	g.offsets.Stage(producerID, p, offset, logOffset)
}

// CompleteTransaction applies a marker that is replicated in a partition of the offsets topic.
// It waits for that for a limited time, after which the offsets stay unstable until
// it is done. If the leadership ends first, the next load finds the marker.
func (c *Coordinator) CompleteTransaction(ctx context.Context, partition int32, producerID int64, commit bool, markerOffset int64) {
	// A commit that is in the log ahead of the marker may not have been applied yet.
	applied := c.shards.After(partition, func(s *shard) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.endTransactionLocked(producerID, commit, markerOffset, func(g *group) { s.applyEffectsLocked(g, time.Now()) })
	})
	select {
	case <-applied:
	case <-time.After(c.opts.WriteTimeout): // a long load must not hold up other partitions' markers
	case <-ctx.Done():
	}
}

func (s *shard) endTransactionLocked(producerID int64, commit bool, markerOffset int64, changed func(*group)) {
	ids := s.transactions[producerID]
	for id := range ids {
		g := s.groups[id]
		if g == nil || !g.offsets.EndTransaction(producerID, commit, markerOffset) {
			delete(ids, id)
		}
		if g != nil {
			changed(g)
		}
	}
	if len(ids) == 0 {
		delete(s.transactions, producerID)
	}
}
