//go:build integration

package cluster

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// reportWorst runs measure once per iteration, and reports the longest result in place of ns/op.
func reportWorst(b *testing.B, unit string, measure func() time.Duration) {
	b.Helper()
	var worst time.Duration
	for b.Loop() {
		worst = max(worst, measure())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(worst.Seconds()*1000, unit)
}

// BenchmarkRollingRestart reports the longest that any record waited for its
// acknowledgement. Every partition is written to all the time, so none was
// leaderless for longer, and the client's own search for the leader is included.
func BenchmarkRollingRestart(b *testing.B) {
	r := startRig(b, harness.StartZooKeeper(b), nil, three...)
	l := startLoad(r, 12)
	reportWorst(b, "max-leaderless-ms", func() time.Duration {
		l.takeLongestWait()
		r.roll(l)
		return l.takeLongestWait()
	})
	l.finish()
}

// BenchmarkControllerFailover kills the controller, which also leads a third of
// the partitions and follows the rest. The time runs from the creation of the
// next /controller until both survivors have taken their roles and announce them.
func BenchmarkControllerFailover(b *testing.B) { onEachStore(b, failOver) }

func failOver(b *testing.B, zk *harness.ZooKeeper) {
	b.Helper()
	for _, partitions := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint("partitions=", partitions), func(b *testing.B) {
			r := startRig(b, zk, harness.Settings{"zookeeper.session.timeout.ms": "6000"}, three...)
			last := r.fill(partitions)
			reportWorst(b, "max-failover-ms", func() time.Duration {
				dead := r.controller()
				dead.Kill()
				// One UpdateMetadata follows the LeaderAndIsr, so one topic tells when both are done.
				done := r.pollUntilDropped(dead, last)
				_, elected := r.read(znode.ControllerPath)
				for _, survivor := range r.serving() {
					view, err := r.view(survivor)
					harness.Check(b, err)
					harness.Check(b, without(r.id(dead))(view))
				}
				dead.Start()
				r.awaitInSync()
				r.restoreLeaders()
				r.awaitInSync()
				return done.Sub(time.UnixMilli(elected.CtimeMs))
			})
		})
	}
}

// pollUntilDropped is awaitDropped at a fine and even pace.
func (r *rig) pollUntilDropped(dead *harness.Broker, topic string) time.Time {
	r.tb.Helper()
	deadline := time.Now().Add(harness.Patience)
	for _, b := range r.serving() {
		for {
			view, err := r.view(b, topic)
			if err == nil && without(r.id(dead))(view) == nil {
				break
			}
			if time.Now().After(deadline) {
				r.tb.Fatalf("broker %d never announced the failover (%v)", r.id(b), err)
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
	return time.Now()
}

// fill creates topics of 100 partitions and three replicas, and returns the name of the last.
func (r *rig) fill(partitions int) (last string) {
	r.tb.Helper()
	const perTopic = 100
	var topics []string
	for i := range partitions / perTopic {
		topics = append(topics, fmt.Sprintf("topic-%03d", i))
	}
	admin := r.admin()
	defer admin.Close()
	for some := range slices.Chunk(topics, 10) {
		created, err := admin.CreateTopics(r.tb.Context(), perTopic, 3, nil, some...)
		harness.Check(r.tb, errors.Join(err, created.Error()))
		r.awaitInSync(some...)
	}
	return topics[len(topics)-1]
}
