package servertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/admin"
	"github.com/millrace-broker/millrace/server/internal/api"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

type topic struct {
	name       string
	partitions int
	settings   []string
}

// internalTopics are made at the start, or else a group's first request would be told to come back later.
// That of transactions is needed less often, but could not be made once a broker of several is down.
func (p *plan) internalTopics() []topic {
	topics := []topic{{name: metadata.OffsetsTopic, partitions: admin.UseDefault}}
	if p.brokers > 1 {
		topics = append(topics, topic{name: metadata.TransactionsTopic, partitions: admin.UseDefault})
	}
	return topics
}

// CreateTopic creates a topic with settings such as "cleanup.policy=compact", and default.replication.factor replicas.
func (c *Cluster) CreateTopic(name string, partitions int, settings ...string) {
	c.tb.Helper()
	c.do("create", func(ctx context.Context) error { return c.createTopics(ctx, []topic{{name, partitions, settings}}) })
}

func (c *Cluster) createTopics(ctx context.Context, topics []topic) error {
	controller, err := c.controller()
	if err != nil {
		return err
	}
	asked := make([]admin.NewTopic, len(topics))
	for i, t := range topics {
		asked[i] = admin.NewTopic{Name: t.name, Partitions: t.partitions, Factor: admin.UseDefault, Config: map[string]string{}}
		for _, setting := range t.settings {
			key, value, found := strings.Cut(setting, "=")
			if !found {
				return fmt.Errorf("topic %q: %q is not of the form key=value", t.name, setting)
			}
			asked[i].Config[key] = value
		}
	}
	controller.Admin.CreateTopics(ctx, asked, false, func(int) error { return nil })
	for _, t := range asked {
		if t.Err != nil {
			return fmt.Errorf("topic %q: %w", t.Name, t.Err)
		}
	}
	return c.await(ctx, func(view *metadata.Cache) error {
		for _, t := range asked {
			if known := view.Topic(t.Name); known == nil || len(known.Partitions) < len(t.Replicas) {
				return fmt.Errorf("topic %q does not exist", t.Name)
			}
		}
		return nil
	})
}

// Leader returns the broker that leads a partition.
func (c *Cluster) Leader(topic string, partition int) (leader *Broker) {
	c.tb.Helper()
	id := kafka.Partition{Topic: topic, Index: int32(partition)}
	c.do(fmt.Sprint("find the leader of ", id), func(context.Context) error {
		_, state, err := c.lookUp(id)
		if err == nil {
			leader = c.brokers[state.Leader-1]
		}
		return err
	})
	return leader
}

// Coordinator returns the broker that coordinates a consumer group.
func (c *Cluster) Coordinator(group string) *Broker {
	c.tb.Helper()
	var partition int32
	c.do("find the coordinator of "+group, func(context.Context) error {
		controller, err := c.controller()
		if err == nil {
			partition = controller.Groups.PartitionOf(group)
		}
		return err
	})
	return c.Leader(metadata.OffsetsTopic, int(partition))
}

// lookUp returns the controller, and what it knows of a partition that has a leader.
func (c *Cluster) lookUp(id kafka.Partition) (*api.Server, *metadata.Partition, error) {
	controller, err := c.controller()
	if err != nil {
		return nil, nil, err
	}
	switch state := controller.Metadata.Partition(id); {
	case state == nil:
		return nil, nil, errors.New("there is no such partition")
	case state.Leader < 0:
		return nil, nil, errors.New("no broker leads it")
	default:
		return controller, state, nil
	}
}

// MoveLeader makes a running broker the leader of a partition. If it has no replica, it takes over the leader's.
func (c *Cluster) MoveLeader(topic string, partition int, to *Broker) {
	c.tb.Helper()
	id := kafka.Partition{Topic: topic, Index: int32(partition)}
	c.do(fmt.Sprint("move the leader of ", id, " to broker ", to.id), func(ctx context.Context) error {
		return c.moveLeader(ctx, id, int32(to.id))
	})
}

// moveLeader does what an operator would: it makes the broker the preferred replica, and holds an election.
func (c *Cluster) moveLeader(ctx context.Context, id kafka.Partition, to int32) error {
	controller, state, err := c.lookUp(id)
	if err != nil {
		return err
	}
	if !c.runs(to) {
		return errors.New("it is not running")
	}
	replaced := state.Leader
	if slices.Contains(state.Replicas, to) {
		replaced = to
	}
	others := slices.DeleteFunc(slices.Clone(state.Replicas), func(replica int32) bool { return replica == replaced })
	replicas := append([]int32{to}, others...)
	if err := reassign(ctx, controller, id, replicas); err != nil {
		return err
	}
	ready := func(p *metadata.Partition) bool {
		return slices.Equal(p.Replicas, replicas) && slices.Contains(p.ISR, to)
	}
	if err := c.awaitPartition(ctx, id, ready); err != nil {
		return err
	}
	if err := electPreferred(ctx, controller, id); err != nil && !errors.Is(err, kerr.ElectionNotNeeded) {
		return err
	}
	return c.awaitPartition(ctx, id, func(p *metadata.Partition) bool { return p.Leader == to })
}

func (c *Cluster) awaitPartition(ctx context.Context, id kafka.Partition, holds func(*metadata.Partition) bool) error {
	return c.await(ctx, func(view *metadata.Cache) error {
		if p := view.Partition(id); p == nil || !holds(p) {
			return fmt.Errorf("the partition is %+v", p)
		}
		return nil
	})
}

func reassign(ctx context.Context, controller *api.Server, id kafka.Partition, replicas []int32) error {
	req := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	req.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: id.Topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: id.Index, Replicas: replicas}},
	}}
	resp := controller.Controller.AlterPartitionReassignments(ctx, req)
	code := resp.ErrorCode
	for _, t := range resp.Topics {
		code = cmp.Or(code, t.Partitions[0].ErrorCode)
	}
	return kerr.ErrorForCode(code)
}

func electPreferred(ctx context.Context, controller *api.Server, id kafka.Partition) error {
	req := kmsg.NewPtrElectLeadersRequest()
	req.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: id.Topic, Partitions: []int32{id.Index}}}
	resp := controller.Controller.ElectLeaders(ctx, req)
	code := resp.ErrorCode
	for _, t := range resp.Topics {
		code = cmp.Or(code, t.Partitions[0].ErrorCode)
	}
	return kerr.ErrorForCode(code)
}
