// Package placement plans the moves that even out a cluster or empty a broker. It does no I/O, and the same cluster
// always gives the same plan.
//
// A plan counts replicas and preferred leaders, not bytes. It never lowers a replication factor, and never names a
// broker that is down, because a move ends only when all its replicas are in sync.
package placement

import (
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/assign"
)

// Cluster is what a plan starts from.
type Cluster struct {
	Brokers    []assign.Broker // those that are up
	Partitions []Partition
}

// Partition is where a partition lives.
type Partition struct {
	kafka.Partition
	Replicas []int32 // the preferred leader first; while it is Moving, those that it will end with
	Moving   bool
	Removing []int32 // the replicas that it has until its move ends
	Offline  bool
}

// Plan is the moves to make, in the order of the cluster's partitions, and their effect.
type Plan struct {
	Moves   []Move    `json:"moves"`
	Skipped []Skipped `json:"skipped"`
	Brokers []Change  `json:"brokers"`
}

// Move gives a partition other replicas, or the same in another order.
type Move struct {
	kafka.Partition
	From []int32 `json:"from"`
	To   []int32 `json:"to"`
}

// Added returns the brokers that must copy the partition.
func (m Move) Added() []int32 { return Without(m.To, m.From) }

// Without returns the items that are not among others, in their order.
func Without[T comparable](items, others []T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return slices.Contains(others, item) })
}

// Skipped is a partition that cannot be moved now.
type Skipped struct {
	kafka.Partition
	Reason string `json:"reason"`
}

// Change is what a broker holds without the moves and with them.
type Change struct {
	Broker int32 `json:"broker"`
	Before Load  `json:"before"`
	After  Load  `json:"after"`
}

// Load counts a broker's replicas, and those of them that are preferred leaders.
type Load struct {
	Replicas int `json:"replicas"`
	Leaders  int `json:"leaders"`
}

// Rebalance gives each partition at least minFactor replicas and spreads it over as many racks as it can have.
// It then evens out replicas as far as the racks allow, and preferred leaders as far as the replicas do.
func Rebalance(c Cluster, minFactor int) (Plan, error) {
	l, err := newLayout(c, nil)
	if err != nil {
		return Plan{}, err
	}
	if minFactor > len(l.targets) {
		return Plan{}, fmt.Errorf("a replication factor of %d needs as many brokers, and the cluster has %d up", minFactor, len(l.targets))
	}
	for _, p := range l.partitions {
		if !l.markMovable(p) {
			continue
		}
		for len(p.holders) < minFactor {
			p.add(l.bestTarget(p, nil))
		}
		l.spreadOverRacks(p)
	}
	balance(l.targets, replicaShifter{mayCopyMore: true})
	balance(l.targets, leaderShifter{})
	return l.plan(), nil
}

// Drain moves every replica off the leaving brokers, which may be down, and copies nothing else.
// The plan's Skipped are the partitions that stay on them, if only until another move ends.
func Drain(c Cluster, leaving []int32) (Plan, error) {
	l, err := newLayout(c, leaving)
	if err != nil {
		return Plan{}, err
	}
	for _, p := range l.partitions {
		going := where(p.holders, func(b *broker) bool { return b.leaving })
		if len(going) == 0 && len(Without(p.Removing, leaving)) == len(p.Removing) {
			continue
		}
		if len(going) > 0 && len(p.holders) > len(l.targets) {
			return Plan{}, fmt.Errorf("%s has a replication factor of %d, and the cluster would have %d left of its brokers: add a broker first",
				p.Partition, len(p.holders), len(l.targets))
		}
		if !l.markMovable(p) {
			continue
		}
		for _, b := range going {
			p.replace(b, l.bestTarget(p, b))
		}
	}
	balance(l.targets, replicaShifter{})
	balance(l.targets, leaderShifter{})
	return l.plan(), nil
}
