//go:build integration

package cluster

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// Each broker leads one partition of the load and follows the other two.
func TestKafkaAndMillraceControlAndLeadEachOther(t *testing.T) {
	r := startRig(t, harness.StartZooKeeper(t), nil, harness.Kafka, harness.Millrace, harness.Millrace)
	kafka, ours, other := r.broker(1), r.broker(2), r.broker(3)
	r.appoint(ours)
	l := startLoad(r, "ledger", 3, retryEOF)
	exercise := func(topic string, restarted ...*harness.Broker) {
		for _, b := range restarted {
			r.restart(b, l.topic)
			r.restoreLeaders(l.topic)
			l.awaitProgress()
		}
		r.liveAndDie(topic)
	}
	exercise("under-millrace", kafka, other)
	r.appoint(kafka)
	exercise("under-kafka", other)
	r.appoint(ours) // which reads what Kafka's controller wrote
	l.awaitProgress()
	l.finish()
}

// appoint makes b the controller, by holding the others back for the election.
func (r *rig) appoint(b *harness.Broker) {
	r.tb.Helper()
	for r.controller() != b {
		for _, other := range r.brokers {
			if other != b {
				other.Pause()
			}
		}
		r.write(store.Delete(znode.ControllerPath, store.AnyVersion))
		harness.Eventually(r.tb, "an election", func() error {
			_, _, err := r.store.Get(r.tb.Context(), znode.ControllerPath)
			return err
		})
		for _, other := range r.brokers {
			other.Resume()
		}
	}
}

// liveAndDie takes a topic through the requests that a restart does not need.
// Its replicas on brokers 1 and 2 each come back to a leader whose log no longer starts at 0.
func (r *rig) liveAndDie(topic string) {
	r.tb.Helper()
	ctx, admin := r.tb.Context(), r.admin()
	l := startLoad(r, topic, 1)
	l.finish()
	var start kadm.Offsets
	start.AddOffset(topic, 0, 3, -1)
	deleted, err := admin.DeleteRecords(ctx, start)
	harness.Check(r.tb, errors.Join(err, deleted.Error()))
	for _, replicas := range [][]int32{{1}, {2}, {1}, {1, 2, 3}} {
		r.reassign(admin, topic, replicas...)
	}
	r.awaitInSync(topic)

	_, err = admin.DeleteTopic(ctx, topic)
	harness.Check(r.tb, err)
	r.awaitGone(znode.TopicPath(topic))
	for _, b := range r.brokers {
		r.awaitNoLog(b, topic)
	}
}

func (r *rig) reassign(admin *kadm.Client, topic string, replicas ...int32) {
	r.tb.Helper()
	moves, err := admin.AlterPartitionAssignments(r.tb.Context(), kadm.AlterPartitionAssignmentsReq{topic: {0: replicas}})
	harness.Check(r.tb, errors.Join(err, moves.Error()))
	r.awaitReplicas(topic, replicas...)
}
