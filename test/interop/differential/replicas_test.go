//go:build integration

package differential

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

var replicaScenarios = []scenario{
	{"elsewhere", nil, playWrongBroker},
	{"follower", nil, playFollower},
	{"elect", []kmsg.Key{kmsg.ElectLeaders}, playElections},
	{"reassign", nil, playReassignments},
	{"dirs", []kmsg.Key{kmsg.DescribeLogDirs, kmsg.AlterReplicaLogDirs}, playLogDirs},
}

func fetchAs(replica int32, t topic, offset int64) *kmsg.FetchRequest {
	req := fetch(t, offset, 0)
	req.ReplicaID, req.ReplicaState.ID = replica, replica
	return req
}

func electLeaders(t topic, partitions ...int32) *kmsg.ElectLeadersRequest {
	return &kmsg.ElectLeadersRequest{TimeoutMillis: patientMs, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: t.name, Partitions: partitions}}}
}

// reassign takes nil to cancel.
func reassign(t topic, replicas []int32) *kmsg.AlterPartitionAssignmentsRequest {
	return &kmsg.AlterPartitionAssignmentsRequest{
		TimeoutMillis: patientMs, AllowReplicationFactorChange: true, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
			Topic: t.name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}},
		}},
	}
}

func listReassignments(t topic, partitions ...int32) *kmsg.ListPartitionReassignmentsRequest {
	return &kmsg.ListPartitionReassignmentsRequest{
		TimeoutMillis: patientMs, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: t.name, Partitions: partitions}},
	}
}

func describeLogDirs(t topic) *kmsg.DescribeLogDirsRequest {
	return &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: t.name, Partitions: []int32{0}}}}
}

func moveLog(t topic, dir string) *kmsg.AlterReplicaLogDirsRequest {
	return &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{
		Dir: dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: t.name, Partitions: []int32{0}}},
	}}}
}

func prepareSecondBroker(c *conn) {
	c.second.AwaitReady()
	c.dial(c.second.Addr()).quieten("2")
	await(c, metadata(), func(resp *kmsg.MetadataResponse) bool { return len(resp.Brokers) == 2 })
}

// placed returns a topic of one partition, once both brokers know it.
func (c *conn) placed(replicas ...int32) topic {
	name := c.newName()
	c.must(placeTopic(name, replicas))
	c.dial(c.second.Addr()).awaitTopic(name)
	return c.awaitTopic(name)
}

// awaitReplicas waits until the broker lists partition 0 with these replicas, all in sync.
func (c *conn) awaitReplicas(t topic, replicas ...int32) {
	await(c, metadata(t.name), func(resp *kmsg.MetadataResponse) bool {
		p := resp.Topics[0].Partitions[0]
		return slices.Equal(p.Replicas, replicas) && len(p.ISR) == len(replicas)
	})
}

// playWrongBroker sends every request at every version to a broker that leads, coordinates and controls nothing.
func playWrongBroker(c *conn) {
	s, second := c.newScene(), c.dial(c.second.Addr())
	second.awaitTopic(s.topic.name)
	for _, req := range c.samples(s) {
		second.askEveryVersion("", req)
	}
}

func playFollower(c *conn) {
	t, second := c.placed(1, 2), c.dial(c.second.Addr())
	c.fill(t, 0)
	await(second, fetch(t, 0, 0), func(resp *kmsg.FetchResponse) bool { return resp.Topics[0].Partitions[0].HighWatermark == 9 })
	debugging := listOffsets(t, latest, 0)
	debugging.ReplicaID = -2
	for _, req := range []kmsg.Request{
		metadata(t.name), produce(t, 0, c.records(batch.Builder{}, longAgo, 1)), fetch(t, 0, 0), listOffsets(t, latest, 0),
		endOfEpoch(t, 0), deleteRecords(t, 1), describeProducers(t),
	} {
		second.askEveryVersion("", req)
	}
	second.askEveryVersion("debugging", debugging)
	second.askEveryVersion("debugging", fetchAs(-2, t, 0))
	c.askEveryVersion("as the follower", fetchAs(2, t, 9))
	diverged := fetchAs(2, t, 12)
	diverged.Topics[0].Partitions[0].LastFetchedEpoch = 0
	c.askEveryVersion("as a follower that has diverged", diverged)
	c.ask("on both replicas", deleteRecords(t, 4))
}

func playElections(c *conn) {
	t, order := c.placed(1, 2), []int32{1, 2}
	c.varyAlone(values{"ElectionType": {1, 2}}, electLeaders(t, 0))
	for _, req := range []*kmsg.ElectLeadersRequest{electLeaders(t, 0), {TimeoutMillis: patientMs}} {
		slices.Reverse(order)
		c.ask("prefers the other", reassign(t, order))
		c.awaitReplicas(t, order...)
		c.ask("is needed", req)
		await(c, metadata(t.name), func(resp *kmsg.MetadataResponse) bool { return resp.Topics[0].Partitions[0].Leader == order[0] })
		c.ask("the outcome", metadata(t.name))
	}
}

func playReassignments(c *conn) {
	t := c.placed(1)
	c.fill(t, 0)
	c.varyAlone(values{"Replicas": {-1, 9}}, reassign(t, []int32{1}))
	for _, replicas := range [][]int32{{1, 2}, {2}} {
		c.ask("moves", reassign(t, replicas))
		c.awaitReplicas(t, replicas...)
	}
	c.ask("has moved", listReassignments(t, 0))
	second := c.dial(c.second.Addr())
	second.must(listOffsets(t, latest, 0))
	second.ask("has moved", fetch(t, 0, 0))
}

func playLogDirs(c *conn) {
	t, dirs := c.placed(2), strings.Split(c.second.Settings["log.dirs"], ",")
	c = c.dial(c.second.Addr())
	c.fill(t, 0)
	awaitIn := func(dir string) {
		await(c, describeLogDirs(t), func(resp *kmsg.DescribeLogDirsResponse) bool {
			return !slices.ContainsFunc(resp.Dirs, func(d kmsg.DescribeLogDirsResponseDir) bool { return (d.Dir == dir) != (len(d.Topics) > 0) })
		})
	}
	for _, dir := range dirs {
		c.ask("moves", moveLog(t, dir))
		awaitIn(dir)
	}
	c.varyAlone(nil, describeLogDirs(t))
	c.varyAlone(values{"Topic": {"", unknownName, "not legal"}}, moveLog(t, dirs[1]))
	c.ask("has moved", fetch(t, 0, 0))
}
