package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/kafka"
)

// View is what one broker knows of the cluster.
type View struct {
	ID         string
	Controller int32              // negative if there is none
	Brokers    kadm.BrokerDetails // those that are up, in order
	Partitions []Partition        // in order
}

// Partition is where a partition lives, and which of its replicas are in sync.
type Partition struct {
	kafka.Partition
	Leader   int32   `json:"leader"` // negative if it is offline
	Replicas []int32 `json:"replicas"`
	InSync   []int32 `json:"isr"`
}

// HasPreferredLeader reports whether the first replica leads.
func (p Partition) HasPreferredLeader() bool { return slices.Index(p.Replicas, p.Leader) == 0 }

// View returns a view of the given topics, or of all.
func (c *Client) View(ctx context.Context, topics ...string) (View, error) {
	if slices.Contains(topics, "") {
		return View{}, errors.New("the name of a topic is empty")
	}
	// Asking for authorized operations is what takes kadm past its cache.
	metadata, err := c.Admin.Metadata(kadm.WithAuthorizedOps(ctx), topics...)
	if err != nil {
		return View{}, fmt.Errorf("read the cluster's metadata: %w", Refusal(err, ""))
	}
	view := View{ID: metadata.Cluster, Controller: metadata.Controller, Brokers: metadata.Brokers}
	for _, topic := range metadata.Topics.Sorted() {
		if topic.Err != nil && len(topics) > 0 {
			return View{}, TopicError(topic.Topic, topic.Err, "")
		}
		for _, p := range topic.Partitions.Sorted() {
			id := kafka.Partition{Topic: p.Topic, Index: p.Partition}
			view.Partitions = append(view.Partitions, Partition{id, p.Leader, p.Replicas, append([]int32{}, p.ISR...)})
		}
	}
	return view, nil
}

// Only narrows a view of one topic to one of its partitions.
func (v *View) Only(index int32) error {
	all := len(v.Partitions)
	v.Partitions = slices.DeleteFunc(v.Partitions, func(p Partition) bool { return p.Index != index })
	if len(v.Partitions) == 0 {
		return fmt.Errorf("there is no partition %d: the topic has %d", index, all)
	}
	return nil
}

// ByID returns the partitions by their names.
func (v View) ByID() map[kafka.Partition]Partition {
	partitions := make(map[kafka.Partition]Partition, len(v.Partitions))
	for _, p := range v.Partitions {
		partitions[p.Partition] = p
	}
	return partitions
}

// IsUp says whether a broker is registered.
func (v View) IsUp(id int32) bool {
	return slices.ContainsFunc(v.Brokers, func(b kadm.BrokerDetail) bool { return b.NodeID == id })
}

// CheckBrokerUp fails unless a broker is registered.
func (c *Client) CheckBrokerUp(ctx context.Context, id int32) error {
	brokers, err := c.Admin.ListBrokers(ctx)
	if err == nil && !(View{Brokers: brokers}).IsUp(id) {
		return fmt.Errorf("broker %d is not up; the cluster has %s", id, cli.IDs(brokers.NodeIDs()))
	}
	return err
}

// Topic returns a topic's partitions and their leaders.
func (c *Client) Topic(ctx context.Context, name string) (kadm.TopicDetail, error) {
	if name == "" {
		return kadm.TopicDetail{}, missingTopicError(name)
	}
	topics, err := c.Admin.ListTopics(ctx, name)
	if err == nil {
		err = topics[name].Err
	}
	return topics[name], TopicError(name, err, "")
}

// TopicError is [Refusal] for a request about one topic.
func TopicError(name string, err error, message string) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return missingTopicError(name)
	}
	return fmt.Errorf("topic %q: %w", name, Refusal(err, message))
}

type missingTopicError string

func (e missingTopicError) Error() string { return fmt.Sprintf("topic %q does not exist", string(e)) }
func (missingTopicError) Unwrap() error   { return kerr.UnknownTopicOrPartition }
