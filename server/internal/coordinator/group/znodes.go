package group

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// CommitToStore serves version 0 of OffsetCommit, whose offsets live in the
// metadata store, apart from all others. Any broker takes them. It sets each Err.
func (c *Coordinator) CommitToStore(ctx context.Context, group string, offsets []Offset) {
	c.screen(offsets)
	for i := range offsets {
		if o := &offsets[i]; o.Err == nil {
			o.Err = znode.SetConsumerOffset(ctx, c.opts.Store, group, o.Partition, o.Offset.Offset)
		}
	}
}

// FetchFromStore serves version 0 of OffsetFetch, for which a missing offset is an error.
func (c *Coordinator) FetchFromStore(ctx context.Context, group string, partitions []kafka.Partition) []Offset {
	topics := map[string]bool{}
	for _, p := range partitions {
		if c.partitionExists(p) {
			topics[p.Topic] = true
		}
	}
	origins, failure := znode.ReadOrigins(ctx, c.opts.Store, slices.Collect(maps.Keys(topics)))
	offsets := make([]Offset, len(partitions))
	for i, p := range partitions {
		offsets[i] = NoOffset(p, cmp.Or[error](failure, kerr.UnknownTopicOrPartition))
		if failure != nil || !c.partitionExists(p) {
			continue
		}
		switch offset, err := znode.ConsumerOffset(ctx, c.opts.Store, group, p, origins.Topics[p.Topic]); {
		case err == nil:
			offsets[i].Offset.Offset, offsets[i].Err = offset, nil
		case !errors.Is(err, store.ErrNoNode):
			offsets[i].Err = err
		}
	}
	return offsets
}
