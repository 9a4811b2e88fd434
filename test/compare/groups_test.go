//go:build integration && linux

package compare

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

const groupMembers, groupTopics, partitionsPerTopic, groupConnections = 1000, 10, 1000, 8

// groupSettings let members keep silent while the other side takes its turn, and have each change assigned at once.
var groupSettings = harness.Settings{
	"group.consumer.session.timeout.ms": "1800000", "group.consumer.max.session.timeout.ms": "1800000",
	"group.consumer.assignment.interval.ms": "0", "group.share.max.size": "1000",
	"share.coordinator.state.topic.replication.factor": "1", "share.coordinator.state.topic.min.isr": "1",
}

// contest is a workload whose sides take turns. prepare returns how one side takes a round.
type contest struct {
	name    string
	goals   []goal
	prepare func(target) func(target) round
}

// BenchmarkGroups measures consumer groups of the new protocol and share groups, which Kafka 3.9 lacks.
func BenchmarkGroups(b *testing.B) {
	bench, results := &bench{b: b}, new(table)
	defer results.salvage(b)
	contests := []contest{
		{"Heartbeats", []goal{{cpuPerRequest, 3}}, func(t target) func(target) round { return t.formGroup("steady").heartbeats }},
		{"A member joins and leaves", []goal{{figure{name: "CPU ms", of: func(r round) float64 { return cpuPerRequest.of(r) / 1000 }}, 3}},
			func(t target) func(target) round { return t.formGroup("changing").joinsAndLeaves }},
	}
	contests = slices.Concat(shareContests(), contests) // which leave the brokers with many partitions
	var clusters []*cluster
	for _, s := range slices.DeleteFunc(brokerSides(), func(s side) bool { return s == kafka3 }) {
		c := bench.prepare(s, 1)
		maps.Copy(c.brokers[0].Settings, groupSettings)
		defer c.start().discard()
		clusters = append(clusters, c)
	}
	for _, contest := range contests {
		if chosen(contest.name) {
			contest.hold(clusters, results)
		}
	}
	results.publish(b, "groups", keepsResults())
}

func (contest contest) hold(clusters []*cluster, results *table) {
	var turns []func(target) round
	for _, c := range clusters {
		take := contest.prepare(c.target())
		warm(c.side, func() spent { return take(c.target()).spent })
		turns = append(turns, take)
	}
	for range *rounds {
		for i, c := range clusters {
			r := turns[i](c.target().withProfiles(*profiles != "" && c.side == millrace))
			for _, g := range contest.goals {
				results.addRound(contest.name, g, c.side, r)
			}
		}
	}
}

// consumerGroup is members that share a few connections, and own what they are given at once.
type consumerGroup struct {
	b       *testing.B
	id      string
	topics  []string
	conns   []*wire.Client
	members []*groupMember
	joins   int
}

type groupMember struct {
	conn  *wire.Client
	id    string
	epoch int32
	owned []kmsg.ConsumerGroupHeartbeatRequestTopic
	// reported is false until it has said that it owns those.
	reported bool
}

func (t target) formGroup(id string) *consumerGroup {
	g := &consumerGroup{b: t.b, id: id}
	for i := range groupTopics {
		name := fmt.Sprint("read-", i)
		if len(t.cluster.files(name+"-0")) == 0 {
			t.cluster.brokers[0].CreateTopic(name, partitionsPerTopic, 1, nil)
		}
		g.topics = append(g.topics, name)
	}
	for range groupConnections {
		g.conns = append(g.conns, t.connect())
	}
	t.awaitCoordinator(g.conns[0], id)
	for range groupMembers {
		m := g.newMember()
		harness.Eventually(t.b, "a member to join", func() error { return g.beat(m) })
	}
	harness.Check(t.b, g.settle())
	return g
}

func (t target) awaitCoordinator(conn *wire.Client, group string) {
	harness.Eventually(t.b, "a coordinator", func() error {
		resp, err := (&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: group}).RequestWith(t.b.Context(), conn)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
}

func (g *consumerGroup) newMember() *groupMember {
	g.joins++
	m := &groupMember{conn: g.conns[len(g.members)%len(g.conns)], id: fmt.Sprintf("member-%015d", g.joins)}
	g.members = append(g.members, m)
	return m
}

// beat sends what has changed, as Java's consumer does.
func (g *consumerGroup) beat(m *groupMember) error {
	req := &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: g.id, MemberID: m.id, MemberEpoch: m.epoch, RebalanceTimeoutMillis: -1}
	if m.epoch == 0 {
		req.SubscribedTopicNames, req.RebalanceTimeoutMillis = g.topics, 1_800_000
	}
	if !m.reported {
		req.Topics = append([]kmsg.ConsumerGroupHeartbeatRequestTopic{}, m.owned...)
	}
	resp, err := req.RequestWith(g.b.Context(), m.conn)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return err
	}
	m.epoch, m.reported = resp.MemberEpoch, resp.Assignment == nil
	if resp.Assignment != nil {
		m.owned = nil
		for _, topic := range resp.Assignment.Topics {
			m.owned = append(m.owned, kmsg.ConsumerGroupHeartbeatRequestTopic(topic))
		}
	}
	return nil
}

func (m *groupMember) partitions() (count int) {
	for _, topic := range m.owned {
		count += len(topic.Partitions)
	}
	return count
}

// settle has all members heartbeat once, and then those that have news to report or wait for some, until the group is stable.
func (g *consumerGroup) settle() error {
	const partitions = groupTopics * partitionsPerTopic
	for due, pass := g.members, 0; len(due) > 0; pass++ {
		if pass > 100_000 {
			return errors.New("the group does not settle")
		}
		var beating errgroup.Group
		for _, conn := range g.conns {
			beating.Go(func() (err error) {
				for _, m := range due {
					if m.conn == conn && err == nil {
						err = g.beat(m)
					}
				}
				return err
			})
		}
		if err := beating.Wait(); err != nil {
			return err
		}
		newest, owned := int32(0), 0
		for _, m := range g.members {
			newest, owned = max(newest, m.epoch), owned+m.partitions()
		}
		due = slices.DeleteFunc(slices.Clone(g.members), func(m *groupMember) bool {
			return m.reported && m.epoch == newest && m.partitions() >= partitions/len(g.members)
		})
		if len(due) == 0 && owned != partitions {
			due = g.members
		}
	}
	return nil
}

func (g *consumerGroup) heartbeats(t target) round {
	steps := make([]func() error, len(g.conns))
	for i := range g.conns {
		next := i
		steps[i] = func() error {
			next = (next + len(g.conns)) % len(g.members)
			return g.beat(g.members[next])
		}
	}
	return t.repeat(load.Options{Duration: *roundTime}, steps)
}

// joinsAndLeaves includes the heartbeats by which the group becomes stable again after each.
func (g *consumerGroup) joinsAndLeaves(t target) round {
	return t.repeat(load.Options{Duration: *roundTime}, []func() error{func() error {
		m := g.newMember()
		if err := errors.Join(g.beat(m), g.settle()); err != nil {
			return err
		}
		m.epoch, g.members = -1, g.members[:groupMembers]
		return errors.Join(g.beat(m), g.settle())
	}})
}
