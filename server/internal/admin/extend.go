package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/assign"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// Extension asks for a topic to have more partitions.
type Extension struct {
	Topic string
	Total int
	// Replicas places the added partitions; nil leaves that to the broker.
	Replicas [][]int32
	// Err set beforehand makes ExtendTopics pass over the topic.
	Err error
}

// ExtendTopics writes the extensions that are in order, or only judges them. It
// does not wait for the controller.
func (a *Admin) ExtendTopics(ctx context.Context, extensions []Extension, validateOnly bool, charge Charge) {
	a.work(ctx, func(ctx context.Context) {
		doomed, err := znode.MarkedForDeletion(ctx, a.opts.Store)
		quota := a.newQuota()
		for i := range extensions {
			e := &extensions[i]
			switch _, isDoomed := slices.BinarySearch(doomed, e.Topic); {
			case e.Err != nil:
			case metadata.IsInternal(e.Topic):
				e.Err = errInternalPartitions
			case err != nil:
				e.Err = explain(err)
			case isDoomed:
				e.Err = errcode.New(kerr.InvalidTopicException, "the topic is being deleted")
			case kafka.CheckTopic(e.Topic) != nil:
				e.Err = kerr.UnknownTopicOrPartition
			default:
				e.Err = explain(a.extend(ctx, e, quota, validateOnly, charge))
			}
		}
	})
}

func (a *Admin) extend(ctx context.Context, e *Extension, quota *quota, validateOnly bool, charge Charge) error {
	for paid := validateOnly; ; paid = true {
		topic, err := znode.ReadTopic(ctx, a.opts.Store, e.Topic)
		if err != nil {
			return err
		}
		added, err := a.placeAdded(topic, e, quota)
		if err == nil && !paid {
			err = charge(len(added))
		}
		if err == nil && !validateOnly {
			err = a.addPartitions(ctx, topic, added, quota)
		}
		if err == nil {
			quota.take(len(added))
		}
		if !errors.Is(err, znode.ErrTopicChanged) {
			return err
		}
	}
}

func (a *Admin) addPartitions(ctx context.Context, topic znode.Topic, added [][]int32, quota *quota) error {
	withdraw, err := quota.promise(topic.Name, len(topic.Partitions)+len(added), len(added))
	if err != nil {
		return err
	}
	if err = znode.AddPartitions(ctx, a.opts.Store, topic, added); err != nil {
		withdraw()
	}
	return err
}

func (a *Admin) placeAdded(topic znode.Topic, e *Extension, quota *quota) ([][]int32, error) {
	for _, assignment := range topic.Partitions {
		if len(assignment.Adding)+len(assignment.Removing) > 0 {
			return nil, errcode.New(kerr.ReassignmentInProgress, "partitions of %s are being reassigned", topic.Name)
		}
	}
	existing, brokers := topic.Replicas(), a.liveBrokers()
	count := e.Total - len(existing)
	if count <= 0 {
		return nil, errcode.New(kerr.InvalidPartitions, "the topic has %d partitions already, and %d is no more", len(existing), e.Total)
	}
	if err := quota.check(count); err != nil {
		return nil, err
	}
	if e.Replicas == nil {
		return assign.Extend(brokers, existing, count)
	}
	if len(e.Replicas) != count || len(existing) == 0 {
		return nil, errcode.New(kerr.InvalidReplicaAssignment, "%d partitions are added, but %d are placed", count, len(e.Replicas))
	}
	for _, id := range slices.Concat(e.Replicas...) {
		if a.opts.Metadata.Broker(id) == nil {
			return nil, errcode.New(kerr.InvalidReplicaAssignment, "broker %d is not live", id)
		}
	}
	return e.Replicas, checkReplicas(e.Replicas, len(existing[0]))
}
