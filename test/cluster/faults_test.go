//go:build integration

package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/voters"
)

func TestFaultsLoseRepeatAndReorderNothing(t *testing.T) { onEachStore(t, surviveFaults) }

func surviveFaults(t *testing.T, zk *harness.ZooKeeper) {
	t.Helper()
	r := startRig(t, zk, harness.Settings{"zookeeper.session.timeout.ms": "3000"}, three...)
	l := startLoad(r, 3, retryEOF)
	survive := func(b *harness.Broker) {
		r.awaitDropped(b, l.topic)
		l.awaitProgress()
	}
	kill := func(b *harness.Broker) {
		b.Kill()
		survive(b)
		b.Start()
	}
	freeze := func(b *harness.Broker) {
		b.Pause()
		r.paused = b
		survive(b)
		b.Resume()
		r.paused = nil
	}
	type fault struct {
		name    string
		inflict func()
	}
	quorumLeader := func() *harness.Broker { return r.broker(voters.Of(t, r.broker(1)).AwaitWhole()) }
	ofTheStore := []fault{
		{"kill -9 of the quorum's leader", func() { kill(quorumLeader()) }},
		{"SIGSTOP of the quorum's leader", func() { freeze(quorumLeader()) }},
	}
	if zk != nil {
		ofTheStore = []fault{
			{"a restart of ZooKeeper", func() {
				zk.Kill()
				l.awaitProgress()
				zk.Start()
			}},
			{"an outage of ZooKeeper that outlasts every session", func() { r.outlastSessions(zk, l) }},
		}
	}
	for _, fault := range append([]fault{
		{"kill -9 of a leader", func() { kill(r.bystander()) }},
		{"kill -9 of the controller", func() { kill(r.controller()) }},
		{"kill -9, and a start before the session has expired", func() {
			b := r.bystander()
			b.Kill()
			b.Start()
		}},
		{"a rolling restart", func() { r.roll(l) }},
		{"SIGSTOP of a leader", func() { freeze(r.bystander()) }},
		{"SIGSTOP of the controller", func() { freeze(r.controller()) }},
	}, ofTheStore...) {
		t.Log(fault.name)
		fault.inflict()
		r.controller()
		r.awaitInSync(l.topic)
		r.restoreLeaders(l.topic) // so that the next victim leads a partition
		l.awaitProgress()
	}
	l.finish()
}

func (r *rig) outlastSessions(zk *harness.ZooKeeper, l *load) {
	r.tb.Helper()
	awaitEach := func(line string, cause func()) {
		var before []int
		for _, b := range r.brokers {
			before = append(before, len(b.Log()))
		}
		cause()
		for i, b := range r.brokers {
			harness.Eventually(r.tb, line, func() error {
				if !strings.Contains(b.Log()[before[i]:], line) {
					return fmt.Errorf("broker %d has not logged it", r.id(b))
				}
				return nil
			})
		}
	}
	awaitEach("expired", zk.Kill)
	l.awaitProgress()
	awaitEach("registered again", zk.Start)
}

// roll restarts each broker in turn, as an operator would.
func (r *rig) roll(l *load) {
	r.tb.Helper()
	for _, b := range r.brokers {
		r.restart(b, l.topic)
		r.restoreLeaders(l.topic)
		l.awaitProgress()
	}
}

func TestARollingRestartFailsNoProduceCall(t *testing.T) { onEachStore(t, rollUnderLoad) }

func rollUnderLoad(t *testing.T, zk *harness.ZooKeeper) {
	t.Helper()
	r := startRig(t, zk, nil, three...)
	l := startLoad(r, 6)
	r.roll(l)
	l.finish()
	for _, b := range r.brokers {
		for _, complaint := range []string{"level=ERROR", "the controlled shutdown did not finish", "dropped committed records"} {
			if strings.Contains(b.Log(), complaint) {
				t.Errorf("broker %d logged %q", r.id(b), complaint)
			}
		}
	}
}
