// Package cluster reads where partitions live and how they fare, and elects their leaders, over the Kafka protocol.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/placement"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/topicpart"
)

// View is what one broker knows of the cluster.
type View struct {
	ID         string
	Controller int32              // negative if there is none
	Brokers    kadm.BrokerDetails // those that are up, in order
	Partitions []Partition        // in order
}

// Partition is the state of one.
type Partition struct {
	topicpart.ID
	Leader   int32   `json:"leader"` // negative if it is offline
	Replicas []int32 `json:"replicas"`
	InSync   []int32 `json:"isr"`
}

// Look returns a view of the given topics, or of all.
func Look(ctx context.Context, c *client.Client, topics ...string) (View, error) {
	if slices.Contains(topics, "") {
		return View{}, errors.New("the name of a topic is empty")
	}
	// Asking for authorized operations is what takes kadm past its cache.
	metadata, err := c.Admin.Metadata(kadm.WithAuthorizedOps(ctx), topics...)
	if err != nil {
		return View{}, fmt.Errorf("read the cluster's metadata: %w", client.Refusal(err, ""))
	}
	view := View{ID: metadata.Cluster, Controller: metadata.Controller, Brokers: metadata.Brokers}
	for _, topic := range metadata.Topics.Sorted() {
		if topic.Err != nil && len(topics) > 0 {
			return View{}, client.TopicError(topic.Topic, topic.Err, "")
		}
		for _, p := range topic.Partitions.Sorted() {
			id := topicpart.ID{Topic: p.Topic, Index: p.Partition}
			view.Partitions = append(view.Partitions, Partition{id, p.Leader, p.Replicas, append([]int32{}, p.ISR...)})
		}
	}
	return view, nil
}

// Only narrows a view of one topic to one of its partitions.
func (v *View) Only(index int32) error {
	all := len(v.Partitions)
	if v.Partitions = slices.DeleteFunc(v.Partitions, func(p Partition) bool { return p.Index != index }); len(v.Partitions) == 0 {
		return fmt.Errorf("there is no partition %d: the topic has %d", index, all)
	}
	return nil
}

// ByID returns the partitions by their names.
func (v View) ByID() map[topicpart.ID]Partition {
	partitions := make(map[topicpart.ID]Partition, len(v.Partitions))
	for _, p := range v.Partitions {
		partitions[p.ID] = p
	}
	return partitions
}

// IsUp says whether a broker is registered.
func (v View) IsUp(id int32) bool {
	return slices.ContainsFunc(v.Brokers, func(b kadm.BrokerDetail) bool { return b.NodeID == id })
}

// CheckUp fails unless a broker is registered.
func CheckUp(ctx context.Context, c *client.Client, id int32) error {
	brokers, err := c.Admin.ListBrokers(ctx)
	if err == nil && !(View{Brokers: brokers}).IsUp(id) {
		return fmt.Errorf("broker %d is not up; the cluster has %s", id, cli.IDs(brokers.NodeIDs()))
	}
	return err
}

// BrokerIDs lists the brokers that are up, for [client.Flags.Complete].
func BrokerIDs(ctx context.Context, c *client.Client) (ids []string, err error) {
	brokers, err := c.Admin.ListBrokers(ctx)
	for _, b := range brokers {
		ids = append(ids, fmt.Sprint(b.NodeID))
	}
	return ids, err
}

// Moving returns the reassignments that are under way, whoever began them.
func Moving(ctx context.Context, c *client.Client) (map[topicpart.ID]placement.Move, error) {
	resp, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(ctx, c)
	if err == nil {
		err = client.RefusalOf(resp.ErrorCode, resp.ErrorMessage)
	}
	if err != nil {
		return nil, fmt.Errorf("list the moves under way: %w", err)
	}
	moves := map[topicpart.ID]placement.Move{}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			id := topicpart.ID{Topic: topic.Topic, Index: p.Partition}
			moves[id] = placement.Move{ID: id, From: placement.Without(p.Replicas, p.AddingReplicas), To: placement.Without(p.Replicas, p.RemovingReplicas)}
		}
	}
	return moves, nil
}
