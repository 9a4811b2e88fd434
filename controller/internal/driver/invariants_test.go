package driver_test

import (
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

// checkStep holds for every write of a state node.
func (c *cluster) checkStep(p kafka.Partition, before znode.State, existed bool, after znode.State) {
	var broken string
	elected := after.Leader != znode.NoLeader && after.Leader != before.Leader
	joined := slices.ContainsFunc(after.ISR, func(id int32) bool { return !slices.Contains(before.ISR, id) })
	heir := slices.Contains(before.Eligible, after.Leader) || slices.Contains(before.Outlasted, after.Leader)
	switch {
	case len(after.ISR) == 0:
		broken = "the ISR is empty"
	case after.Leader != znode.NoLeader && !slices.Contains(after.ISR, after.Leader):
		broken = "the leader is outside the ISR"
	case after.Recovering && len(after.ISR) > 1:
		broken = "a recovering leader is not alone"
	case !existed:
	case after.LeaderEpoch < before.LeaderEpoch || after.LeaderEpoch > before.LeaderEpoch+1:
		broken = "the leader epoch jumped"
	case after.Leader != before.Leader && after.LeaderEpoch == before.LeaderEpoch:
		broken = "the leader changed within an epoch"
	case elected && !slices.Contains(before.ISR, after.Leader) && !after.Recovering && !heir:
		broken = "an unclean leader is not recovering"
	case slices.Contains(before.Unsure, after.Leader) && !after.Recovering && c.replicated(p):
		broken = "a replica that stopped uncleanly leads without a comparison"
	case joined && after.LeaderEpoch != before.LeaderEpoch && !after.Recovering && (!heir || len(after.ISR) > 1):
		broken = "the controller added to the ISR by itself"
	}
	if broken != "" {
		c.t.Fatalf("%s: %s: %+v became %+v\n%s", p, broken, before, after, &c.transcript)
	}
}

func (c *cluster) replicated(p kafka.Partition) bool {
	topic, err := znode.ReadTopic(c.ctx, c.admin, p.Topic)
	c.must(err)
	return len(topic.Partitions[p.Index].Replicas) > 1
}

// checkStored holds for every request: it tells nothing that is not in the store.
func (c *cluster) checkStored(to int32, req kmsg.Request) {
	instruction, ok := req.(*kmsg.LeaderAndISRRequest)
	if !ok {
		return
	}
	for _, topic := range instruction.TopicStates {
		node, err := znode.ReadTopic(c.ctx, c.admin, topic.Topic)
		for _, sent := range topic.PartitionStates {
			p := kafka.Partition{Topic: topic.Topic, Index: sent.Partition}
			state, found := c.state(p)
			if !found || state.Version < sent.ZKVersion || state.Version == sent.ZKVersion && (state.Leader != sent.Leader || !slices.Equal(state.ISR, sent.ISR)) {
				c.t.Fatalf("%s: sent %+v, but stored %+v\n%s", p, sent, state, &c.transcript)
			}
			current := state.Version == sent.ZKVersion && state.ControllerEpoch == instruction.ControllerEpoch
			if current && to == sent.Leader && len(state.Outlasted)+len(state.OutlastedUnsure) > 0 {
				c.t.Fatalf("%s: the leader is told of %+v\n%s", p, state, &c.transcript)
			}
			if err == nil && (node.ID != topic.TopicID || !slices.Equal(node.Partitions[p.Index].Replicas, sent.Replicas)) {
				c.t.Fatalf("%s: sent %+v, but stored %+v\n%s", p, sent, node, &c.transcript)
			}
		}
	}
}

// checkAtRest holds once a controller has done all it can.
func (c *cluster) checkAtRest() {
	names, err := znode.TopicNames(c.ctx, c.admin)
	c.must(err)
	topics, _, err := znode.ReadTopics(c.ctx, c.admin, names)
	c.must(err)
	marked, err := znode.MarkedForDeletion(c.ctx, c.admin)
	c.must(err)
	for _, topic := range topics {
		blocked := false
		for index, assignment := range topic.Partitions {
			p := kafka.Partition{Topic: topic.Name, Index: index}
			blocked = blocked || len(c.online(p, assignment.Replicas)) < len(assignment.Replicas)
			if !slices.Contains(marked, topic.Name) {
				c.checkPartitionAtRest(p, topic.ID, assignment)
			}
		}
		if slices.Contains(marked, topic.Name) && !blocked {
			c.t.Fatalf("the deletion of %s is stuck\n%s", topic.Name, &c.transcript)
		}
	}
	live := slices.DeleteFunc(slices.Sorted(maps.Keys(c.brokers)), func(id int32) bool { return !c.brokers[id].live() })
	for _, id := range live {
		if peers := c.brokers[id].peers; !slices.Equal(peers, live) {
			c.t.Fatalf("broker %d knows brokers %v, not %v\n%s", id, peers, live, &c.transcript)
		}
	}
}

func (c *cluster) online(p kafka.Partition, ids []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return !c.brokers[id].live() || c.brokers[id].failed[p] })
}

func (c *cluster) checkPartitionAtRest(p kafka.Partition, topicID kafka.TopicID, assignment znode.Assignment) {
	state, exists := c.state(p)
	fail := func(problem string, args ...any) {
		c.t.Helper()
		c.t.Fatalf("%s with %+v and %+v: %s %+v\n%s", p, assignment, state, problem, args, &c.transcript)
	}
	staying := slices.DeleteFunc(c.online(p, assignment.Replicas), func(id int32) bool { return c.brokers[id].stopping })
	inSync := slices.DeleteFunc(c.online(p, state.ISR), func(id int32) bool { return slices.Contains(state.Unsure, id) })
	lagging := func(id int32) bool { return !slices.Contains(assignment.Removing, id) && !slices.Contains(inSync, id) }
	switch {
	case !exists && len(staying) > 0:
		fail("it has a replica but no state")
	case !exists:
		return
	case state.Leader == znode.NoLeader && len(inSync) > 0,
		state.Leader == znode.NoLeader && slices.ContainsFunc(staying, func(id int32) bool { return slices.Contains(state.Eligible, id) }),
		state.Leader == znode.NoLeader && len(state.Unsure) > 0 && len(staying) == len(assignment.Replicas):
		fail("it could have a leader")
	case state.Leader != znode.NoLeader && len(inSync) < len(state.ISR):
		fail("its ISR has a member that is offline")
	case len(assignment.Adding)+len(assignment.Removing) > 0 && !slices.ContainsFunc(assignment.Replicas, lagging):
		fail("its reassignment is stuck")
	}
	for id, b := range c.brokers {
		known := b.metadata[p]
		if b.live() && (known.Leader != state.Leader || known.ZKVersion != state.Version || !slices.Equal(known.Replicas, assignment.Replicas)) {
			fail("a broker has old metadata", id, known)
		}
	}
	for _, id := range staying {
		b := c.brokers[id]
		if told := b.replicas[p]; b.logs[p] != topicID || told.LeaderEpoch != state.LeaderEpoch || !slices.Equal(told.Replicas, assignment.Replicas) {
			fail("a replica has an old state", id, told)
		}
	}
}
