//go:build integration && linux

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
)

const (
	consumerGroup     = "members"
	heartbeatInterval = 200 * time.Millisecond
	// windingUp is how long a member takes to give up partitions. One that is given them too early hears of it meanwhile.
	windingUp = 3 * heartbeatInterval / 2
)

// seat is a place in the consumer group, which one process after another takes.
type seat struct {
	name string
	// A process stays, and the seat is then empty, for up to so long.
	stay, absence time.Duration
	options       []kgo.Opt
}

var seats = []seat{
	{"resident", 20 * sessionTimeout, heartbeatInterval, []kgo.Opt{kgo.ServerSideBalancer()}},
	{"visitor", 3 * sessionTimeout, sessionTimeout, []kgo.Opt{kgo.ServerSideBalancer()}},
	{"static", 4 * sessionTimeout, 3 * sessionTimeout / 2, []kgo.Opt{kgo.ServerSideBalancer(), kgo.InstanceID("static")}},
	{"classic", 3 * sessionTimeout, 4 * sessionTimeout, nil},
}

// everyPartitionIsRead returns a check that passes once some member has committed anew to each partition.
func (w *workload) everyPartitionIsRead() func() error {
	since := w.now()
	return func() (err error) {
		w.record(func(*history.History) {
			for index, at := range w.lastCommits {
				if at < since {
					err = fmt.Errorf("no member commits to %s-%d", ledger, index)
				}
			}
		})
		return err
	}
}

func (w *workload) startMembers(seed uint64) {
	w.expect(consumerGroup)
	for i, s := range seats {
		random := rand.New(rand.NewPCG(seed, uint64(i+1)))
		w.launch(&w.clients, s.name, func() error {
			for life := 0; ; life++ {
				if err := w.attend(fmt.Sprint(s.name, " ", life), upTo(random, s.stay), s.options); err != nil || !w.pause(upTo(random, s.absence)) {
					return err
				}
			}
		})
	}
}

func upTo(random *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(most)))
}

// member records the steps of one process.
type member struct {
	*workload
	past  *history.Member
	owned []history.Partition // franz-go runs one callback at a time
	// settle begins its stay, with its first commit. On a slow machine it would otherwise leave before it has read anything.
	settle func()
}

// attend is the life of a member. Its rebalance time-out never runs out, so that only silence has it dropped.
func (w *workload) attend(name string, stay time.Duration, options []kgo.Opt) error {
	m := &member{workload: w, past: &history.Member{Name: name, Session: sessionTimeout}}
	life, cancel := context.WithTimeout(w.more, stay+harness.Patience/4)
	defer cancel()
	m.settle = sync.OnceFunc(func() { time.AfterFunc(stay, cancel) })
	w.record(func(h *history.History) { h.Members = append(h.Members, m.past) })
	client, err := kgo.NewClient(append(w.cluster.options(options...),
		kgo.ConsumerGroup(consumerGroup), kgo.ConsumeTopics(ledger, expiring), kgo.FetchMaxWait(200*time.Millisecond),
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeatInterval), kgo.RebalanceTimeout(time.Hour),
		kgo.AutoCommitInterval(heartbeatInterval), tapped(w.cluster.t, m.observe),
		kgo.OnPartitionsAssigned(m.assigned), kgo.OnPartitionsRevoked(m.revoked), kgo.OnPartitionsLost(m.lost))...)
	if err != nil {
		return err
	}
	defer client.Close()
	for life.Err() == nil && w.pause(heartbeatInterval/2) {
		client.PollFetches(life)
	}
	return nil
}

func (m *member) step(s history.Step) {
	m.record(func(*history.History) { m.past.Steps = append(m.past.Steps, s) })
}

func listed(topics map[string][]int32) (all []history.Partition) {
	for topic, indexes := range topics {
		for _, index := range indexes {
			all = append(all, history.Partition{Topic: topic, Index: index})
		}
	}
	return all
}

func (m *member) assigned(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
	m.owned = append(m.owned, listed(topics)...)
	m.step(history.Step{Action: history.Assigned, At: m.now(), Partitions: slices.Clone(m.owned)})
}

func (m *member) revoked(ctx context.Context, client *kgo.Client, topics map[string][]int32) {
	if len(topics) > 0 {
		m.pause(windingUp)
	}
	m.lost(ctx, client, topics)
}

func (m *member) lost(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
	gone := listed(topics)
	m.owned = slices.DeleteFunc(m.owned, func(p history.Partition) bool { return slices.Contains(gone, p) })
	m.step(history.Step{Action: history.Revoked, At: m.now(), Partitions: gone})
}

func (m *member) observe(broker string, request kmsg.Request) func(kmsg.Response) {
	step := func(action history.Action, at time.Duration) {
		m.step(history.Step{Action: action, At: at, Broker: broker})
	}
	sent := m.now()
	switch request := request.(type) {
	case *kmsg.JoinGroupRequest:
		step(history.Joining, sent)
	case *kmsg.ConsumerGroupHeartbeatRequest:
		if request.MemberEpoch == 0 {
			step(history.Joining, sent)
		}
		return func(response kmsg.Response) {
			if r, ok := response.(*kmsg.ConsumerGroupHeartbeatResponse); ok && r.ErrorCode == 0 && r.MemberEpoch > 0 {
				step(history.Heartbeat, sent)
			}
		}
	case *kmsg.OffsetCommitRequest:
		return func(response kmsg.Response) {
			if r, ok := response.(*kmsg.OffsetCommitResponse); ok && request.Generation > 0 && m.noteCommits(r) {
				step(history.OffsetCommit, sent)
				m.succeeded(consumerGroup)
				m.settle()
			}
		}
	}
	return nil
}

// noteCommits records the successes in an answer, and reports whether it has any.
func (m *member) noteCommits(response *kmsg.OffsetCommitResponse) (taken bool) {
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode != 0 {
				continue
			}
			if taken = true; topic.Topic == ledger || m.topicNames[topic.TopicID] == ledger {
				m.record(func(*history.History) { m.lastCommits[p.Partition] = m.now() })
			}
		}
	}
	return taken
}
