package group

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/offsets"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// DeleteGroups removes groups that have no members, with their offsets, and returns an error for each.
func (c *Coordinator) DeleteGroups(ctx context.Context, ids []string) []error {
	errs, deletions := make([]error, len(ids)), make([]deletion, len(ids))
	for i, id := range ids {
		s, id, err := c.shardFor(id)
		if err == nil {
			err = c.deleteAllStarts(ctx, id)
		}
		errs[i] = err
		if err != nil {
			continue
		}
		errs[i] = s.update(id, func(g *group, _ time.Time) error {
			switch {
			case !g.exists():
				return kerr.GroupIDNotFound
			case g.members.State() != classic.Empty || g.kind() == Share && !g.members.Vacant():
				return kerr.NonEmptyGroup
			case g.kind() == Classic:
				g.classic().Disinvite()
			}
			deletions[i] = s.deleteLocked(g, g.offsets.Partitions())
			return nil
		})
	}
	ctx, cancel := context.WithTimeout(ctx, c.opts.WriteTimeout) // for all of them together
	defer cancel()
	for i := range ids {
		errs[i] = cmp.Or(errs[i], deletions[i].await(ctx))
	}
	return errs
}

// DeleteOffsets removes offsets that no member needs, and a group that has nothing
// left. It returns an error for each partition, or one for the group.
func (c *Coordinator) DeleteOffsets(ctx context.Context, id string, partitions []kafka.Partition) ([]error, error) {
	if id == "" {
		return nil, kerr.InvalidGroupID
	}
	s, id, err := c.shardFor(id)
	if err != nil {
		return nil, err
	}
	var d deletion
	errs := make([]error, len(partitions))
	err = s.update(id, func(g *group, _ time.Time) error {
		empty := g.members.State() == classic.Empty
		if !g.exists() {
			return kerr.GroupIDNotFound
		}
		if g.kind() == Share {
			return modern.ErrNoOffsets
		}
		if !empty && g.members.ProtocolType() != classic.ConsumerProtocol {
			return kerr.NonEmptyGroup
		}
		subscribed, known := g.members.Subscriptions()
		var doomed []kafka.Partition
		for i, p := range partitions {
			switch {
			case !c.partitionExists(p):
				errs[i] = kerr.UnknownTopicOrPartition
			case !empty && (!known || subscribed[p.Topic]):
				errs[i] = kerr.GroupSubscribedToTopic
			case g.offsets.Has(p):
				doomed = append(doomed, p)
			}
		}
		if slices.Contains(errs, nil) {
			d = s.deleteLocked(g, doomed)
		}
		return nil
	})
	ctx, cancel := context.WithTimeout(ctx, c.opts.WriteTimeout)
	defer cancel()
	return errs, cmp.Or(err, d.await(ctx))
}

// Deleted drops the offsets committed for partitions that no longer exist, in the background.
func (c *Coordinator) Deleted(removed []metadata.Removed) {
	byTopic := map[string][]int32{}
	for _, r := range removed {
		byTopic[r.Topic] = append(byTopic[r.Topic], r.Indexes...)
	}
	for _, partition := range c.shards.Led() {
		c.shards.After(partition, func(s *shard) {
			for _, id := range s.ids() {
				s.react(id, func(g *group, _ time.Time) {
					if orphans := g.offsets.Orphan(byTopic); len(orphans) > 0 {
						s.deleteLocked(g, orphans)
					}
				})
			}
		})
	}
}

// expireOffsets removes the offsets and groups that are no longer used. What cannot be written is found again next time.
func (c *Coordinator) expireOffsets(ctx context.Context) {
	retentionMs := c.opts.Retention.Milliseconds()
	shards, _ := c.shards.Loaded() // the others have their turn next time
	for _, s := range shards {
		for _, id := range s.ids() {
			if ctx.Err() != nil {
				return
			}
			s.react(id, func(g *group, now time.Time) {
				if g.kind() == Share {
					g.modern().ForgetDeletedTopics()
				}
				if expired := g.offsets.Expired(now.UnixMilli(), retentionMs, usage(g.members)); len(expired) > 0 || g.writes == 0 {
					s.deleteLocked(g, expired)
				}
			})
		}
	}
}

// usage trusts subscriptions only in a stable group: during a rebalance, some members have not said theirs.
func usage(members membership) offsets.Usage {
	switch {
	case members.State() == classic.Stable:
		topics, known := members.Subscriptions()
		return offsets.Usage{Everything: !known, Topics: topics}
	case !members.Vacant():
		return offsets.Usage{Everything: true}
	case members.ProtocolType() == "" || members.Since().IsZero():
		return offsets.Usage{}
	default:
		return offsets.Usage{LastMemberMs: members.Since().UnixMilli()}
	}
}

// deletion is tombstones on their way to the log. The zero value has none.
type deletion struct {
	shard    *shard
	err      error
	appends  int
	outcomes chan error
}

func (d deletion) await(ctx context.Context) error {
	for range d.appends {
		outcome, err := await(ctx, d.shard, d.outcomes)
		if errors.Is(err, context.DeadlineExceeded) {
			err = kerr.CoordinatorNotAvailable // which admin clients retry
		}
		if err := cmp.Or(err, outcome); err != nil {
			return err
		}
	}
	return d.err
}

// deleteLocked writes tombstones for distinct partitions that the group has
// offsets for, and then for the group if that leaves nothing of it.
func (s *shard) deleteLocked(g *group, partitions []kafka.Partition) deletion {
	whole := g.members.Vacant() && (g.recorded || g.writes > 0 || g.modern() != nil) && len(partitions) == g.offsets.Len()
	if len(partitions) == 0 && !whole {
		return deletion{}
	}
	// Room for the longest name of a topic, and the rest of a tombstone.
	const topicAllowance = 320
	perEntry := max(1, s.log.MaxEntryBytes()/(len(g.id)+topicAllowance))
	d := deletion{shard: s, outcomes: make(chan error, len(partitions)/perEntry+2)}
	report := func(err error) { d.outcomes <- err }
	for chunk := range slices.Chunk(partitions, perEntry) {
		if d.err = s.deleteOffsetsLocked(g, chunk, report); d.err != nil {
			return d
		}
		d.appends++
	}
	if whole {
		if d.err = s.deleteRecordLocked(g, report); d.err == nil {
			d.appends++
		}
	}
	return d
}

func (s *shard) deleteOffsetsLocked(g *group, partitions []kafka.Partition, report func(error)) (err error) {
	records := make([]statelog.Record, len(partitions))
	for i, p := range partitions {
		if records[i].Key, err = offsetKey(g.id, p); err != nil {
			return err
		}
	}
	err = s.appendLocked(g, statelog.Entry{Records: records}, func(_ time.Time, _ int64, err error) {
		for _, p := range partitions {
			if err == nil {
				g.offsets.Delete(p)
			}
			g.offsets.EndWrite(p)
		}
	}, report)
	if err != nil {
		return err
	}
	for _, p := range partitions {
		g.offsets.BeginWrite(p)
	}
	return nil
}

// deleteRecordLocked leaves alone members that join meanwhile: their record follows the tombstone.
func (s *shard) deleteRecordLocked(g *group, report func(error)) error {
	key, err := coordrecord.GroupKey{Group: g.id}.Encode()
	if err != nil {
		return err
	}
	if members := g.modern(); members != nil {
		members.Erase()
		s.collectModernLocked(g, members.TakeOutput())
		g.members = classic.New(&s.c.opts.Rules, members.Since())
	} else if !g.backlog.empty() {
		g.backlog.add(statelog.Record{Key: key})
		g.recorded = false
	}
	if g.backlog.receipt(func(_ time.Time, err error) { report(err) }) != nil {
		return nil
	}
	return s.appendLocked(g, statelog.Entry{Records: []statelog.Record{{Key: key}}}, func(_ time.Time, _ int64, err error) {
		g.recorded = g.recorded && err != nil
	}, report)
}
