package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// Election is a partition as it was before an election, and why that failed if it did.
type Election struct {
	Partition
	Elected bool   `json:"elected"`
	Error   string `json:"error,omitempty"`
}

func (p Partition) hasPreferredLeader() bool { return slices.Index(p.Replicas, p.Leader) == 0 }

// Elections returns one, not yet held, for each partition that it could change.
func Elections(partitions []Partition, how kadm.ElectLeadersHow) (due []Election) {
	for _, p := range partitions {
		if p.Leader < 0 || how == kadm.ElectPreferredReplica && !p.hasPreferredLeader() {
			due = append(due, Election{Partition: p})
		}
	}
	return due
}

// Elect holds elections, fills in their outcomes, and returns how many failed.
func Elect(ctx context.Context, c *client.Client, due []Election, how kadm.ElectLeadersHow) (failed int, err error) {
	if len(due) == 0 { // which would mean every partition
		return 0, nil
	}
	var partitions kadm.TopicsSet
	for _, e := range due {
		partitions.Add(e.Topic, e.Index)
	}
	results, err := c.Admin.ElectLeaders(ctx, how, partitions)
	if err != nil {
		return 0, fmt.Errorf("elect leaders: %w", client.Refusal(err, ""))
	}
	for i := range due {
		e := &due[i]
		result := results[e.Topic][e.Index]
		if e.Elected = result.Err == nil || errors.Is(result.Err, kerr.ElectionNotNeeded); !e.Elected {
			e.Error = client.Refusal(result.Err, result.ErrMessage).Error()
			failed++
		}
	}
	return failed, nil
}
