package group

import (
	"context"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// NoOffset is the answer for a partition that has none, or that failed with err.
func NoOffset(p kafka.Partition, err error) Offset {
	return Offset{Partition: p, Offset: coordrecord.Offset{Offset: -1, LeaderEpoch: -1}, Err: err}
}

// Fetch returns a group's offsets for partitions, or all that it has if that is nil.
// With requireStable, one that a write or a transaction may yet change is withheld (KIP-447).
// It waits for nobody, and so leaves out one that seems to be of an earlier topic of its name.
func (c *Coordinator) Fetch(id string, partitions []kafka.Partition, requireStable bool) ([]Offset, error) {
	s, id, err := c.shardFor(id)
	if err != nil {
		return nil, err
	}
	offsets, err := s.fetch(id, partitions, requireStable)
	return slices.DeleteFunc(offsets, c.contradicted), err
}

// FetchConfirmed is Fetch for a client, which must never get an offset older than one it has
// seen. A coordinator that has been succeeded without knowing would give it one.
func (c *Coordinator) FetchConfirmed(ctx context.Context, roll *replica.RollCall, id string, partitions []kafka.Partition, requireStable bool,
) ([]Offset, error) {
	s, id, err := c.shardFor(id)
	if err == nil {
		err = s.log.Confirm(ctx, roll)
	}
	if err != nil {
		return nil, err
	}
	offsets, err := s.fetch(id, partitions, requireStable)
	unconfirmed := func(o Offset) bool { return o.Offset.Offset >= 0 && !c.confirmed(o.Partition, o.Offset) }
	if err != nil || !slices.ContainsFunc(offsets, unconfirmed) {
		return offsets, err
	}
	if s.dropInherited(ctx, id) != nil {
		return nil, kerr.CoordinatorLoadInProgress
	}
	return s.fetch(id, partitions, requireStable)
}

func (s *shard) fetch(id string, partitions []kafka.Partition, requireStable bool) ([]Offset, error) {
	var offsets []Offset
	all := partitions == nil
	err := s.update(id, func(g *group, _ time.Time) error {
		if all {
			partitions = g.offsets.Partitions()
		}
		offsets = make([]Offset, 0, len(partitions))
		for _, p := range partitions {
			switch offset, found, stable := g.offsets.Get(p); {
			case requireStable && !stable: // also a first offset, whose transaction may have been committed already
				offsets = append(offsets, NoOffset(p, kerr.UnstableOffsetCommit))
			case found:
				offsets = append(offsets, Offset{Partition: p, Offset: offset})
			case !all:
				offsets = append(offsets, NoOffset(p, nil))
			}
		}
		return nil
	})
	if all {
		slices.SortFunc(offsets, func(a, b Offset) int { return a.Partition.Compare(b.Partition) })
	}
	return offsets, err
}
