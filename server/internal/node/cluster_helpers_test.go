package node

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// placed is the one partition that the tests of replication use.
var placed = kafka.Partition{Topic: "placed"}

// restartWith gives one broker of a cluster settings of its own.
func (b *testBroker) restartWith(settings ...string) {
	b.t.Helper()
	b.stop()
	b.settings = append(b.settings, settings...)
	b.start()
}

// place creates the partition on the given brokers, of which the first leads.
func (c testCluster) place(replicas ...int32) {
	c[0].t.Helper()
	c.create(replicas...)
	c.awaitPlaced(replicas[0], replicas...)
}

func (c testCluster) create(replicas ...int32) {
	tb := c[0].t
	tb.Helper()
	c.awaitMembers()
	_, err := znode.CreateTopic(tb.Context(), c.running()[0].store, znode.NewTopic{Name: placed.Topic, Replicas: [][]int32{replicas}})
	must(tb, err)
}

func (c testCluster) awaitMembers() {
	c[0].t.Helper()
	running := c.running()
	for _, b := range running {
		eventually(b.t, "every broker to know the others", func() bool { return len(b.cluster.Brokers()) == len(running) })
	}
}

func (c testCluster) awaitState(what string, holds func(*metadata.Partition) bool) {
	c[0].t.Helper()
	for _, b := range c.running() {
		eventually(b.t, what, func() bool {
			state := b.cluster.Partition(placed)
			return state != nil && holds(state)
		})
	}
}

// awaitPlaced waits until every running broker knows of this leader and in-sync set.
func (c testCluster) awaitPlaced(leader int32, inSync ...int32) {
	c[0].t.Helper()
	c.awaitState(fmt.Sprint("leader ", leader, " with ", inSync, " in sync"), func(p *metadata.Partition) bool {
		return p.Leader == leader && slices.Equal(slices.Sorted(slices.Values(p.ISR)), slices.Sorted(slices.Values(inSync)))
	})
}

// writePlaced produces a batch per value, with acks=all.
func (b *testBroker) writePlaced(values ...string) {
	b.t.Helper()
	link := b.connect()
	for _, value := range values {
		mustProduce(b.t, link, placed.Topic, placed.Index, value)
	}
}

func (b *testBroker) fetchPlaced(req *kmsg.FetchRequest) kmsg.FetchResponseTopicPartition {
	b.t.Helper()
	link := b.connect()
	defer link.Close()
	return ask[*kmsg.FetchResponse](b.t, link, 12, req).Topics[0].Partitions[0]
}

// awaitServed waits until the broker, leader or not, gives a consumer exactly these values.
func (b *testBroker) awaitServed(from int64, want ...string) {
	b.t.Helper()
	eventually(b.t, fmt.Sprint("broker ", b.id, " to serve ", want), func() bool {
		return slices.Equal(valuesIn(b.t, b.fetchPlaced(fetchRequest(placed.Topic, from)).RecordBatches), want)
	})
}

func (b *testBroker) awaitNoReplica() {
	b.t.Helper()
	eventually(b.t, "the replica to be deleted", func() bool { _, err := b.engine.Log(placed); return err != nil })
}

// reassign starts a move, or with no replicas cancels it.
func (c testCluster) reassign(replicas ...int32) (errorCode int16) {
	req := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	req.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: placed.Topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}},
	}}
	resp := ask[*kmsg.AlterPartitionAssignmentsResponse](c[0].t, c.controller().connect(), 0, req)
	must(c[0].t, kerr.ErrorForCode(resp.ErrorCode))
	return resp.Topics[0].Partitions[0].ErrorCode
}

const preferredElection, uncleanElection = 0, 1

func (c testCluster) elect(kind int8) (errorCode int16) {
	req := kmsg.NewPtrElectLeadersRequest()
	req.ElectionType, req.Topics = kind, []kmsg.ElectLeadersRequestTopic{{Topic: placed.Topic, Partitions: []int32{placed.Index}}}
	resp := ask[*kmsg.ElectLeadersResponse](c[0].t, c.controller().connect(), 2, req)
	return cmp.Or(resp.ErrorCode, resp.Topics[0].Partitions[0].ErrorCode)
}
