package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// recreatedTopic deletes a topic and creates it again while its group's coordinator is down.
// The group must then have no offset, and must keep the one that it commits next.
func recreatedTopic(w *world) {
	c := newCluster(w, nil)
	p := c.newProducer("p", newCommitted())
	for round := range int64(2) {
		// No faults yet: a commit names its topic, so one that came late would be taken for the new topic's.
		offset := 100 + round
		if c.chance(50) {
			c.commitOffset(offset)
			p.committed.offset = offset
		} else {
			p.sendOffset(offset)
			p.end(true)
		}
		if c.chance(50) {
			c.restart(c.stopCoordinator())
		}
		p.checkOffset()

		stopped := c.stopCoordinator()
		c.trouble = []int{0, 2, 5}[c.rng.IntN(3)]
		c.recreate()
		c.restart(stopped)
		// Also before its tombstone is stored. A stable fetch would wait for that, and race with it when it is.
		if got := c.fetchOffset(false); got != noOffset {
			c.broken("the offset %d of an earlier topic is served", got)
		}
		c.endFaults()
		c.await("every broker knows the new topic", func() bool {
			return !slices.ContainsFunc(c.nodes, func(n *machine) bool { return n.process.knownTopicID() != c.topicID })
		})
		c.awaitLogs()
	}
}

func (c *cluster) commitOffset(offset int64) {
	committed := kmsg.NewOffsetCommitRequestTopicPartition()
	committed.Offset = offset
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Version, req.Group = 8, groupID
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: partition.Topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{committed}}}
	request(c, metadata.OffsetsTopic, req, func(r *kmsg.OffsetCommitResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
}

// stopCoordinator kills the group's coordinator, and half the time the broker that could take its place.
func (c *cluster) stopCoordinator() (stopped []*machine) {
	coordinator, both := c.state(metadata.OffsetsTopic).Leader, c.chance(50)
	for _, id := range placement[metadata.OffsetsTopic] {
		if n := c.nodes[id]; both || id == coordinator {
			c.note("FAULT: %d is killed", id)
			n.process.halt()
			stopped = append(stopped, n)
			session := n.session
			c.after(c.upTo(longestOutage), nil, fmt.Sprint(id, " is missed by the store"), func() {
				if n.session == session {
					n.endSession()
				}
			})
		}
	}
	return stopped
}

func (c *cluster) restart(stopped []*machine) {
	for _, n := range stopped {
		c.idle(time.Second)
		c.note("%d starts", n.id)
		n.start()
	}
}

// recreate returns once no running broker takes the earlier topic for the present one.
func (c *cluster) recreate() {
	earlier := c.topicID
	c.must(znode.MarkForDeletion(c.t.Context(), c.admin, partition.Topic)...)
	c.await("the topic is deleted", c.topicIsGone)
	c.create(partition.Topic, nil)
	c.await("every running broker has heard of the deletion", func() bool {
		return !slices.ContainsFunc(c.nodes, func(n *machine) bool { return n.process.knownTopicID() == earlier })
	})
}

// knownTopicID is zero if the process is down, or knows no such topic.
func (p *process) knownTopicID() (id kafka.TopicID) {
	if p == nil {
		return id
	}
	if topic := p.handlers.Metadata.Topic(partition.Topic); topic != nil {
		return topic.ID
	}
	return id
}
