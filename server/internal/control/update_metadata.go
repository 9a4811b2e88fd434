package control

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

const storeRetryDelay = time.Second

// UpdateMetadata carries out the request of that name.
func (r *Receiver) UpdateMetadata(from Origin, req *kmsg.UpdateMetadataRequest) error {
	partitions := len(req.PartitionStates)
	for _, topic := range req.TopicStates {
		partitions += len(topic.PartitionStates)
	}
	return r.inOrder(kmsg.UpdateMetadata, from, partitions, func() error {
		// Between one controller and one registration no request is lost, but what was queued when either changed is.
		if from.ControllerEpoch != r.lastUpdate.ControllerEpoch || from.BrokerEpoch != r.lastUpdate.BrokerEpoch {
			if r.opts.Greeted != nil {
				r.opts.Greeted(from.ControllerEpoch)
			}
			if known := r.opts.Metadata.Topics(); len(known) > 0 {
				r.running.Go(func() { r.dropDeletedTopics(known) })
			}
		}
		r.lastUpdate = from
		r.removedLocked(r.opts.Metadata.Update(req))
		r.opts.Replicas.MetadataUpdated(req.TopicStates)
		return nil
	})
}

func (r *Receiver) removedLocked(removed []metadata.Removed) {
	if len(removed) == 0 {
		return
	}
	for _, gone := range removed {
		if r.opts.Metadata.Topic(gone.Topic) == nil {
			r.opts.Topics.Forget(gone.Topic)
		}
	}
	r.opts.Deleted(removed)
}

// dropDeletedTopics forgets those of the known topics that the store no longer
// has. No controller mentions a topic again once its deletion has ended.
func (r *Receiver) dropDeletedTopics(known []*metadata.Topic) {
	names, err := znode.LatestTopicNames(r.stopped, r.opts.Store)
	for ; err != nil; names, err = znode.LatestTopicNames(r.stopped, r.opts.Store) {
		if sched.Sleep(r.stopped, storeRetryDelay) != nil {
			return
		}
		r.peerLog.Warn("cannot look for deleted topics; retrying", "error", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	deleted := slices.DeleteFunc(known, func(topic *metadata.Topic) bool {
		_, exists := slices.BinarySearch(names, topic.Name)
		return exists
	})
	removed := r.opts.Metadata.Remove(deleted)
	for _, topic := range deleted {
		if r.opts.Metadata.Topic(topic.Name) == nil {
			r.opts.Logger.Info("forgot a topic whose deletion this broker had missed", "topic", topic.Name)
			r.opts.Replicas.RetireTopic(topic)
		}
	}
	r.removedLocked(removed)
}
