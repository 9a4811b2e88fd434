package clustercmd

import (
	"context"
	"fmt"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/clustercmd/placement"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/settings"
)

func TestAPartitionsProblem(t *testing.T) {
	id := kafka.Partition{Topic: "orders"}
	growing := map[kafka.Partition]placement.Move{id: {From: []int32{1, 2}, To: []int32{1, 3}}}
	for _, c := range []struct {
		leader int32
		inSync []int32
		minISR int
		moving map[kafka.Partition]placement.Move
		want   string
	}{
		{1, []int32{1, 2, 3}, 2, nil, ""},
		{2, []int32{1, 2, 3}, 5, nil, ""},
		{1, []int32{1, 2}, 2, nil, "under-replicated"},
		{1, []int32{1}, 2, nil, "under-min-isr"},
		{-1, []int32{1}, 2, nil, "offline"},
		{1, []int32{1, 2}, 2, growing, ""},
		{1, []int32{1}, 1, growing, "under-replicated"},
	} {
		view := client.View{Controller: 1, Brokers: kadm.BrokerDetails{{NodeID: 1}, {NodeID: 2}, {NodeID: 3}}}
		view.Partitions = []client.Partition{{Partition: id, Leader: c.leader, Replicas: []int32{1, 2, 3}, InSync: c.inSync}}
		h := assess(view, nil, c.moving, map[settings.Resource]int{settings.Topic("orders"): c.minISR})
		got := ""
		for _, p := range h.Problems {
			got += p.Problem
		}
		if got != c.want || h.Healthy != (c.want == "") {
			t.Errorf("%+v: got %+v", c, h)
		}
	}
}

func TestAClusterNeedsItsControllerAndBrokers(t *testing.T) {
	view := client.View{Controller: 1, Brokers: kadm.BrokerDetails{{NodeID: 1}}}
	if h := assess(view, map[int32]bool{1: true}, nil, nil); h.Healthy || h.Brokers[0].State != brokerUnreachable {
		t.Errorf("with a silent broker: %+v", h)
	}
	view.Controller = -1
	if assess(view, nil, nil, nil).Healthy {
		t.Error("healthy without a controller")
	}
}

func TestBrokersThatDoNotAnswerAreFindings(t *testing.T) {
	view := client.View{Controller: 1, Brokers: kadm.BrokerDetails{{NodeID: 1}, {NodeID: 2}}}
	view.Partitions = []client.Partition{{Leader: 1, Replicas: []int32{1, 3}, InSync: []int32{1}}}
	h := assess(view, map[int32]bool{2: true}, nil, nil)
	h.addFindings([]client.HealthAnswer{{Broker: 1}, {Broker: 2, Err: context.DeadlineExceeded}})
	want := "[broker 3: no-answer: it has replicas, and is down broker 2: no-answer: it is registered, and did not answer in time]"
	if got := fmt.Sprint(h.Faults); got != want {
		t.Errorf("got %s", got)
	}
}
