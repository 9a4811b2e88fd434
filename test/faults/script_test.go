//go:build integration && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
)

// script is a fault that does harm only if its steps come in one order, which chance would seldom find.
// It has a topic and clients of its own. They run beside the workload, and add to the same history.
type script struct {
	*run
	// topic also begins the names of the script's groups and transactional ids.
	topic    string
	settings harness.Settings
	client   *kgo.Client
	writers  []*writer
}

// scripted returns a fault that follows the steps, records what the topic then holds, and deletes it.
func scripted(name string, steps func(s *script, victim *node)) fault {
	return fault{name: name, alone: true, scripted: true, inflict: func(r *run, victim *node) func() {
		s := &script{run: r, topic: fmt.Sprint("script-", r.inflicted)}
		s.client = s.newWriter("admin").client
		steps(s, victim)
		return s.finish
	}}
}

func (s *script) finish() {
	s.awaitHealth()
	s.recordTopic()
	harness.Check(s.t, s.recordReplicas(s.ownPartitions()))
	s.deleteTopic()
	for _, w := range s.writers {
		w.client.Close()
	}
}

func (s *script) recordTopic() { harness.Check(s.t, s.recordLogs(s.topic, s.settings)) }

func (s *script) awaitHealth() { harness.Eventually(s.t, "every replica to be in sync", s.health) }

// insist repeats a task until it succeeds.
func (s *script) insist(what string, task func(context.Context, *kadm.Client) error) {
	harness.Eventually(s.t, what, func() error { return s.administer(task) })
}

func (s *script) partition(index int32) history.Partition {
	return history.Partition{Topic: s.topic, Index: index}
}

func (s *script) ownPartitions() []history.Partition { return partitionsIn(s.topic) }

// createLedBy creates the topic on every broker, with one as the preferred leader of all its partitions.
func (s *script) createLedBy(leader *node, settings harness.Settings) {
	s.settings = settings
	s.createOn(append([]*node{leader}, s.others(leader)...))
	s.makeLeader(leader)
}

func (s *script) createOn(replicas []*node) {
	topic := kmsg.CreateTopicsRequestTopic{Topic: s.topic, NumPartitions: -1, ReplicationFactor: -1}
	for index := range int32(partitionCount) {
		assignment := kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: index}
		for _, n := range replicas {
			assignment.Replicas = append(assignment.Replicas, n.id)
		}
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, assignment)
	}
	for key, value := range s.settings {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	harness.Eventually(s.t, s.topic+" to be created", func() error {
		response, err := request.RequestWith(s.t.Context(), s.client)
		if err != nil {
			return err
		}
		if err = kerr.ErrorForCode(response.Topics[0].ErrorCode); errors.Is(err, kerr.TopicAlreadyExists) {
			return s.administer(s.servedByController) // It may be an earlier attempt's, or a namesake that is still being deleted.
		}
		return err
	})
}

func (s *script) servedByController(ctx context.Context, admin *kadm.Client) error {
	cluster, err := admin.BrokerMetadata(ctx)
	if err != nil || cluster.Controller < 1 {
		return errors.Join(err, errors.New("no controller is known"))
	}
	view, err := s.nodes[cluster.Controller-1].view(ctx)
	if err == nil && !slices.ContainsFunc(view.Topics, func(t kmsg.MetadataResponseTopic) bool { return *t.Topic == s.topic }) {
		err = kerr.UnknownTopicOrPartition
	}
	return err
}

func (s *script) deleteTopic() {
	s.insist(s.topic+" to be deleted", func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.DeleteTopic(ctx, s.topic)
		return ignore(err, kerr.UnknownTopicOrPartition)
	})
}

// ignore is for the error by which a retry learns that an earlier attempt has succeeded.
func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

// makeLeader holds elections until the topic's preferred leader leads all of it.
func (s *script) makeLeader(n *node) {
	s.insist(fmt.Sprint("broker ", n.id, " to lead ", s.topic), func(ctx context.Context, admin *kadm.Client) error {
		topics, err := admin.ListTopics(ctx, s.topic)
		if err = errors.Join(err, topics.Error()); err != nil {
			return err
		}
		for _, p := range topics[s.topic].Partitions {
			if p.Leader != n.id {
				_, err := admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, topics.TopicsSet())
				return errors.Join(err, fmt.Errorf("%d leads partition %d, with %v in sync", p.Leader, p.Partition, p.ISR))
			}
		}
		return nil
	})
}

// returnAsLeader starts a broker that is down, and has it lead the topic once every broker says that it is in sync.
func (s *script) returnAsLeader(n *node) {
	n.Launch()
	s.awaitHealth()
	s.makeLeader(n)
}

// fetchOffset records the group's offset, once no transaction holds it back.
func (s *script) fetchOffset(group string, p history.Partition) {
	s.insist("the group's offset", func(ctx context.Context, admin *kadm.Client) error {
		return s.load.fetchOffset(kadm.RequireStable(ctx), admin, group, p)
	})
}
