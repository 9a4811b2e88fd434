//go:build integration && linux

package faults

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
)

// scratch is deleted and made again. The history calls its nth life scratch/n.
const scratch = "scratch"

func (c *cluster) createTopic(topic string) error {
	configs := map[string]*string{}
	for key, value := range topicSettings[topic] {
		configs[key] = &value
	}
	return c.administer(func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.CreateTopic(ctx, int32(len(partitionsIn(topic))), int16(len(c.nodes)), configs, topic)
		return err
	})
}

// chore is an operator's work. It is begun just before faults strike, and finished after them.
type chore struct {
	name  string
	begin func(*run) (finish func() error)
}

var chores = []chore{
	{"nothing", func(*run) func() error { return func() error { return nil } }},
	{"a reassignment", (*run).reassign},
	{"a topic's deletion", (*run).remakeScratch},
}

// reassign moves each partition of a topic to two or three of the brokers.
func (r *run) reassign() (finish func() error) {
	topic := r.topics[r.random.IntN(len(r.topics))]
	return r.move(topic, 2)
}

// move gives each partition of a topic at least so many replicas, on brokers chosen by chance.
func (r *run) move(topic string, fewest int) (finish func() error) {
	var moves kadm.AlterPartitionAssignmentsReq
	for index := range int32(partitionCount) {
		var ids []int32
		for _, i := range r.random.Perm(brokerCount)[:fewest+r.random.IntN(brokerCount-fewest+1)] {
			ids = append(ids, r.nodes[i].id)
		}
		moves.Assign(topic, index, ids)
	}
	harness.Eventually(r.t, "a reassignment to be accepted", func() error {
		return r.administer(func(ctx context.Context, admin *kadm.Client) error {
			answers, err := admin.AlterPartitionAssignments(ctx, moves)
			return errors.Join(err, answers.Error())
		})
	})
	return func() error {
		return r.administer(func(ctx context.Context, admin *kadm.Client) error {
			var all kadm.TopicsSet
			all.Add(topic, 0, 1, 2)
			pending, err := admin.ListPartitionReassignments(ctx, all)
			if err == nil && len(pending) > 0 {
				err = fmt.Errorf("still reassigning %v", pending)
			}
			return err
		})
	}
}

func (r *run) remakeScratch() (finish func() error) {
	harness.Check(r.t, r.closeScratch())
	harness.Eventually(r.t, "a deletion to be accepted", func() error {
		return r.administer(func(ctx context.Context, admin *kadm.Client) error {
			admin.SetTimeoutMillis(0) // do not wait for it
			_, err := admin.DeleteTopic(ctx, scratch)
			if errors.Is(err, kerr.RequestTimedOut) || errors.Is(err, kerr.UnknownTopicOrPartition) {
				return nil
			}
			return err
		})
	})
	r.scratchLife++
	return func() error { return r.createTopic(scratch) }
}

// closeScratch writes to the scratch topic and records what it then holds, which must include nothing of an earlier life.
func (r *run) closeScratch() error {
	producer, err := r.load.newProducer()
	if err != nil {
		return err
	}
	defer producer.Close()
	life := fmt.Sprint(scratch, "/", r.scratchLife)
	for index := range int32(partitionCount) {
		write := history.Write{Partition: history.Partition{Topic: life, Index: index}, Value: history.Value{Writer: life, Number: int(index)}}
		r.load.send(producer, write, func(int64, error) {})
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), harness.Patience)
	defer cancel()
	return errors.Join(producer.Flush(ctx), r.recordLogs(life, nil))
}
