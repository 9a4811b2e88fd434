package node

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

func startMember(t *testing.T, tree *embedded.Tree, id int, settings ...string) *testBroker {
	t.Helper()
	b := newBroker(t, append(settings, fmt.Sprint("broker.id=", id), "zookeeper.connect=127.0.0.1:1", "controlled.shutdown.enable=false")...)
	b.tree = tree
	b.start()
	return b
}

func TestThreeAnnouncedBrokersTakeATopicWithThreeReplicas(t *testing.T) {
	tree := embedded.InMemory()
	var cluster testCluster
	for id := 1; id <= 3; id++ {
		b := startMember(t, tree, id)
		must(t, b.AwaitAnnounced(t.Context()))
		cluster = append(cluster, b)
		if known := cluster[0].cluster.Brokers(); len(known) != id {
			t.Fatalf("the controller knows %d of %d brokers", len(known), id)
		}
	}
	cluster.createTopic("orders", 1, 3)
}

func TestABrokerThatNoControllerReachesGivesUp(t *testing.T) {
	tree := embedded.InMemory()
	silent := tree.Connect()
	must(t, znode.CreateRoots(t.Context(), silent))
	_, _, err := znode.Elect(t.Context(), silent, 9)
	must(t, err)
	b := startMember(t, tree, 1, "zookeeper.session.timeout.ms=1")

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := b.AwaitAnnounced(cancelled); !errors.Is(err, context.Canceled) {
		t.Errorf("with its context ended: %v", err)
	}
	t.Parallel()
	if err := b.AwaitAnnounced(t.Context()); err == nil || !strings.Contains(err.Error(), "no controller has reached it") {
		t.Errorf("got %v", err)
	}
}
