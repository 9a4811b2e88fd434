package node

import (
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// Kafka's controller gives a leader its old epoch when all brokers restart. Here the seat is held by one that does nothing.
func TestARestartedLeaderNeverRegistersWithItsOldEpoch(t *testing.T) {
	c := startCluster(t, 2)
	c.place(1, 2)
	c[0].writePlaced("first")
	session := c[0].tree.Connect()
	defer func() { must(t, session.Close()) }()
	stored := func() znode.State {
		states, _, err := znode.ReadStates(t.Context(), session, []kafka.Partition{placed})
		must(t, err)
		return states[placed]
	}
	before := stored()
	for _, b := range c {
		b.controller.Resign()
	}
	for _, b := range c {
		b.crash()
	}
	_, won, err := znode.Elect(t.Context(), session, 9)
	if must(t, err); !won {
		t.Fatal("another broker is the controller")
	}
	for restarts := range int32(2) {
		c[0].start()
		c[1].start()
		after := stored()
		if after.Leader != 1 || after.LeaderEpoch != before.LeaderEpoch+restarts+1 || after.Written > c[0].epoch.Load() {
			t.Fatalf("%+v became %+v, and the leader registered at %d", before, after, c[0].epoch.Load())
		}
		c[0].crash()
		c[1].crash()
	}
}
