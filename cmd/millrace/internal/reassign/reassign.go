// Package reassign carries out a plan of package placement: it throttles the moves, starts them, watches them and
// cleans up after them.
//
// The controller makes the moves, and needs nobody to watch. What it cannot know is who set which throttle, so that
// is written to a [Journal] before anything is changed. Whatever is interrupted, the journal is enough to finish.
package reassign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/cluster"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/placement"
	"github.com/millrace-broker/millrace/internal/assign"
)

// Survey returns the given topics, or all, as the planner takes them.
func Survey(ctx context.Context, c *client.Client, topics []string, useRacks bool) (found placement.Cluster, err error) {
	// In this order, a move that ends meanwhile is not taken for a partition with too many replicas.
	moving, err := cluster.Moving(ctx, c)
	if err != nil {
		return found, err
	}
	view, err := cluster.Look(ctx, c, topics...)
	for _, up := range view.Brokers {
		b := assign.Broker{ID: up.NodeID}
		if useRacks && up.Rack != nil {
			b.Rack = *up.Rack
		}
		found.Brokers = append(found.Brokers, b)
	}
	for _, p := range view.Partitions {
		next := placement.Partition{ID: p.ID, Replicas: p.Replicas, Offline: p.Leader < 0}
		if move, ok := moving[p.ID]; ok {
			next.Moving, next.Replicas, next.Removing = true, move.To, placement.Without(move.From, move.To)
		}
		found.Partitions = append(found.Partitions, next)
	}
	return found, err
}

// Prepare writes the journal for moves that are throttled to rate bytes a second, or not at all if that is 0. It
// changes nothing in the cluster. It also returns the brokers that keep a rate which somebody else has set.
func Prepare(ctx context.Context, c *client.Client, path string, moves []placement.Move, leaving []int32, rate int64) (j *Journal, foreign []int32, err error) {
	view, err := cluster.Look(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	moving, err := cluster.Moving(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	partitions := view.ByID()
	for _, m := range moves {
		if _, taken := moving[m.ID]; taken || !slices.Equal(partitions[m.ID].Replicas, m.From) {
			return nil, nil, fmt.Errorf("%s has changed since the plan was made; run the command again", m.ID)
		}
	}
	j = &Journal{path: path, Version: journalVersion, Cluster: view.ID, Moves: moves, Leaving: leaving}
	if rate > 0 {
		if foreign, err = j.Throttles.choose(ctx, c, view, moves, rate); err != nil {
			return nil, nil, err
		}
	}
	return j, foreign, j.create()
}

// Start sets the throttles and hands the moves to the controller. If it fails, some of them may have started.
func (j *Journal) Start(ctx context.Context, c *client.Client) error {
	if err := j.Throttles.set(ctx, c); err != nil {
		return err
	}
	var req kadm.AlterPartitionAssignmentsReq
	for _, m := range j.Moves {
		req.Assign(m.Topic, m.Index, m.To)
	}
	_, err := alter(ctx, c, "move", req)
	return err
}

// Cancel takes back the journal's moves that are under way, and returns how many those were.
func (j *Journal) Cancel(ctx context.Context, c *client.Client) (int, error) {
	moving, err := cluster.Moving(ctx, c)
	if err != nil {
		return 0, err
	}
	var req kadm.AlterPartitionAssignmentsReq
	for _, m := range j.Moves {
		if slices.Equal(moving[m.ID].To, m.To) { // if not, it has ended, or is somebody else's by now
			req.CancelAssign(m.Topic, m.Index)
		}
	}
	return alter(ctx, c, "cancel the move of", req)
}

// alter returns the number of partitions for which the controller did as asked.
func alter(ctx context.Context, c *client.Client, verb string, req kadm.AlterPartitionAssignmentsReq) (done int, err error) {
	results, err := c.Admin.AlterPartitionAssignments(ctx, req)
	if err != nil {
		return 0, fmt.Errorf("%s partitions: %w", verb, client.Refusal(err, ""))
	}
	failed := 0
	for _, r := range results.Sorted() {
		if r.Err == nil {
			done++
		} else if !errors.Is(r.Err, kerr.NoReassignmentInProgress) {
			failed++
			err = cmp.Or(err, fmt.Errorf("%s %s-%d: %w", verb, r.Topic, r.Partition, client.Refusal(r.Err, r.ErrMessage)))
		}
	}
	if failed > 1 {
		err = fmt.Errorf("%w, and likewise %d more", err, failed-1)
	}
	return done, err
}

// Close removes the throttles that the journal lists, and then the journal. It returns the brokers whose rate
// somebody has changed since, and which therefore keep it.
func (j *Journal) Close(ctx context.Context, c *client.Client) (foreign []int32, err error) {
	if foreign, err = j.Throttles.remove(ctx, c); err != nil {
		return foreign, err
	}
	return foreign, j.delete()
}
