package group

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// changeTimeout is long enough for the first use of __share_group_state, which creates it.
const changeTimeout = 30 * time.Second

// Failures has the partitions for which something could not be done.
type Failures = map[kafka.PartitionID]error

// ShareStates reaches the share coordinators.
type ShareStates interface {
	Initialize(ctx context.Context, group string, stateEpoch int32, starts map[kafka.PartitionID]int64) Failures
	Delete(ctx context.Context, group string, stateEpoch int32, partitions []kafka.PartitionID) Failures
}

// beginChangeLocked has the share coordinators carry out a change once the group's records so far are
// stored. It goes on whether or not anybody waits for the outcome, as the group is busy until then.
func (s *shard) beginChangeLocked(g *group, members *modern.Group, change modern.Change) <-chan Failures {
	s.collectModernLocked(g, members.TakeOutput())
	id, stored, outcome := g.id, g.backlog.receipt(nil), make(chan Failures, 1)
	s.c.changes.Go(func() {
		failures := s.carryOut(id, stored, change)
		if len(failures) > 0 && s.ctx.Err() == nil {
			s.c.peerLog.Warn("cannot change a share group's state", "group", errcode.Clip(id), "partitions", len(failures), "error", anyOf(failures))
		}
		s.react(id, func(_ *group, now time.Time) { members.Changed(now, change, failures) })
		outcome <- failures
	})
	return outcome
}

func (s *shard) carryOut(id string, stored *receipt, change modern.Change) Failures {
	ctx, cancel := context.WithTimeout(s.ctx, changeTimeout)
	defer cancel()
	if stored != nil {
		if _, err := await(ctx, s, stored.done); err != nil || stored.err != nil {
			failures := Failures{}
			for _, p := range slices.AppendSeq(slices.Clone(change.Deletions), maps.Keys(change.Starts)) {
				failures[p] = errBacklog
			}
			return failures
		}
	}
	if change.Starts != nil {
		return s.c.opts.ShareStates.Initialize(ctx, id, change.Epoch, change.Starts)
	}
	return s.c.opts.ShareStates.Delete(ctx, id, change.Epoch, change.Deletions)
}

func anyOf(failures Failures) error {
	for _, err := range failures {
		return err
	}
	return nil
}

// changeStates carries out an operator's change of a share group, and returns once its outcome is stored.
func (c *Coordinator) changeStates(ctx context.Context, id string, create bool, begin func(*modern.Group, time.Time) (modern.Change, error),
) (Failures, error) {
	if id == "" {
		return nil, kerr.InvalidGroupID
	}
	s, id, err := c.shardFor(id)
	if err != nil {
		return nil, err
	}
	var outcome <-chan Failures
	err = s.updateStored(ctx, id, func(g *group, now time.Time) error {
		members, err := s.modernLocked(g, now, modern.Share, create)
		if err != nil {
			return err
		}
		change, err := begin(members, now)
		if err == nil {
			s.adoptLocked(g, members)
			outcome = s.beginChangeLocked(g, members, change)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	failures, err := await(ctx, s, outcome)
	if err != nil {
		return nil, err
	}
	return failures, s.updateStored(ctx, id, func(*group, time.Time) error { return nil })
}

// AlterStarts sets the start offsets of a share group that has no members, and makes the group if there is none.
func (c *Coordinator) AlterStarts(ctx context.Context, id string, starts map[kafka.PartitionID]int64) (Failures, error) {
	failures, err := c.changeStates(ctx, id, true, func(g *modern.Group, now time.Time) (modern.Change, error) {
		return g.AlterStarts(now, starts)
	})
	// A topic is initialized as a whole or again, which could undo what was set in the rest of it.
	failed := byTopic(failures)
	for p := range starts {
		if cause := failed[p.Topic]; cause != nil {
			failures[p] = cause
		}
	}
	return failures, err
}

func byTopic(failures Failures) map[kafka.TopicID]error {
	failed := map[kafka.TopicID]error{}
	for p, err := range failures {
		failed[p.Topic] = err
	}
	return failed
}

// DeleteStarts forgets the progress of a share group that has no members in some topics, and returns those that failed.
func (c *Coordinator) DeleteStarts(ctx context.Context, id string, topics []kafka.TopicID) (map[kafka.TopicID]error, error) {
	unknown := map[kafka.TopicID]error{}
	for _, topic := range topics {
		unknown[topic] = errcode.New(kerr.UnknownTopicOrPartition, "the group has no start offsets in the topic")
	}
	failures, err := c.changeStates(ctx, id, false, func(g *modern.Group, now time.Time) (modern.Change, error) {
		return g.DeleteStates(now, func(topic kafka.TopicID) bool {
			defer delete(unknown, topic)
			return unknown[topic] != nil
		})
	})
	maps.Copy(unknown, byTopic(failures))
	return unknown, err
}

// deleteAllStarts comes before the deletion of a share group. It does nothing to another kind.
func (c *Coordinator) deleteAllStarts(ctx context.Context, id string) error {
	failures, err := c.changeStates(ctx, id, false, func(g *modern.Group, now time.Time) (modern.Change, error) {
		return g.DeleteStates(now, func(kafka.TopicID) bool { return true })
	})
	switch {
	case errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.InvalidGroupID):
		return nil
	case len(failures) > 0:
		return errcode.New(kerr.CoordinatorNotAvailable, "cannot delete the group's state: %v", anyOf(failures))
	default:
		return err
	}
}

// Started returns the partitions in which a share group has a state.
func (c *Coordinator) Started(id string) (topics []coordrecord.NamedPartitions, err error) {
	err = c.updateNamed(id, func(g *group, _ time.Time) error {
		members, err := g.ofKind(modern.Share)
		if err == nil {
			topics = members.Started()
		}
		return err
	})
	return topics, err
}
