package node

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// crashInTurn writes a and b to three replicas and crashes them, so that broker 1 is the last in sync.
func crashInTurn(t *testing.T, settings ...string) testCluster {
	t.Helper()
	c := startCluster(t, 3, slices.Concat(quickFollowers, settings)...)
	c.place(1, 2, 3)
	c[0].writePlaced("a", "b")
	for _, b := range c {
		eventually(t, "the controller to have heard of the new disk", func() bool { return b.registered().LastStop == znode.StopIntact })
	}
	c[2].crash()
	c.awaitPlaced(1, 1, 2)
	c[1].crash()
	c.awaitPlaced(1, 1)
	c[0].crash()
	return c
}

func (b *testBroker) registered() znode.Broker {
	b.t.Helper()
	brokers, _, err := znode.Brokers(b.t.Context(), b.store)
	must(b.t, err)
	return brokers[slices.IndexFunc(brokers, func(r znode.Broker) bool { return r.ID == b.id })]
}

// startWithoutWaiting starts the only running broker, whose elections then wait for no other replica.
func (b *testBroker) startWithoutWaiting() {
	b.t.Helper()
	b.settings = append(b.settings, "millrace.election.wait.ms=0")
	b.start()
}

// loseRecords empties the segment of a broker that has crashed, as a power cut can.
func (b *testBroker) loseRecords() {
	b.t.Helper()
	must(b.t, os.Truncate(filepath.Join(b.dir, placed.String(), "00000000000000000000.log"), 0))
}

func TestTheLastMemberDoesNotLeadWithAShortLog(t *testing.T) {
	c := crashInTurn(t, "millrace.durability=replication")
	c[0].loseRecords()
	c[0].start()
	c.awaitPlaced(metadata.NoBroker, 1)
	c[0].restartWith() // A clean stop does not make up for the crash.
	c[1].start()
	c.awaitPlaced(metadata.NoBroker, 1)

	c[2].start()
	c.awaitPlaced(2, 1, 2, 3)
	for _, b := range c {
		b.awaitServed(0, "a", "b")
	}
}

func TestTheLongestLogLeadsOnceTheWaitIsOver(t *testing.T) {
	c := crashInTurn(t, "millrace.durability=replication", "millrace.election.wait.ms=1")
	c[0].loseRecords()
	c[1].start()
	c[0].start()
	c.awaitPlaced(2, 1, 2)
	c[0].awaitServed(0, "a", "b")
}

func TestADurableMemberLeadsAtOnceAfterACrash(t *testing.T) {
	c := crashInTurn(t)
	c[0].start()
	c.awaitPlaced(1, 1)
	c[0].awaitServed(0, "a", "b")
}

func TestAnEligibleReplicaLeadsInPlaceOfTheLastMember(t *testing.T) {
	c := crashInTurn(t, "min.insync.replicas=2")
	c[1].start()
	c.awaitPlaced(2, 2)
	c[2].start()
	c.awaitPlaced(2, 2, 3)
	c[1].awaitServed(0, "a", "b")
}

func TestAShortLogWaitsForAReplicaWhoseDiskIsAway(t *testing.T) {
	c := startCluster(t, 2, slices.Concat(quickFollowers, []string{"min.insync.replicas=2"})...)
	c.place(1, 2)
	c[0].writePlaced("a", "b")
	for _, b := range c {
		eventually(t, "the controller to have heard of the new disk", func() bool { return b.registered().LastStop == znode.StopIntact })
	}
	c[0].crash()
	c.awaitPlaced(2, 2)
	c[1].crash()
	c[0].loseRecords()
	must(t, os.WriteFile(filepath.Join(c[0].dir, logdir.HighWatermarkCheckpoint), logdir.Offsets{placed: 2}.Encode(), 0o600))
	log, away := filepath.Join(c[1].dir, placed.String()), filepath.Join(t.TempDir(), "away")
	must(t, os.Rename(log, away))
	c[0].start()
	c.awaitPlaced(metadata.NoBroker, 2)
	c[1].start()
	c.awaitState("the replica to be offline", func(p *metadata.Partition) bool {
		return len(c[0].cluster.Brokers()) == 2 && (p.Leader == 1 || slices.Contains(p.Offline, 2))
	})

	c[1].stop()
	must(t, os.RemoveAll(log))
	must(t, os.Rename(away, log))
	c[1].start()
	c[1].awaitServed(0, "a", "b")
}

// Kafka's controller leaves the list of eligible replicas as it is, for the next one of ours to go by.
func TestAnotherProgramsGreetingLeavesAnEligibleBrokerUnclean(t *testing.T) {
	c := startCluster(t, 1)
	c.place(1)
	b, ctx := c[0], t.Context()
	eventually(t, "the controller to have heard of the new disk", func() bool { return b.registered().LastStop == znode.StopIntact })
	epoch, err := znode.ControllerEpoch(ctx, b.store)
	must(t, err)
	greet := func(controller znode.Stop, eligible ...int32) znode.Stop {
		states, _, err := znode.ReadStates(ctx, b.store, []kafka.Partition{placed})
		must(t, err)
		state := states[placed]
		state.Eligible = eligible
		_, err = b.store.Multi(ctx, store.Set(znode.StatePath(placed), state.Encode(), state.Version))
		must(t, err)
		registration := b.registered()
		registration.LastStop = controller
		must(t, znode.UpdateBroker(ctx, b.store, registration))

		m := &membership{broker: b.Broker, lastStop: znode.StopUnclean}
		m.greeted(epoch)
		return m.lastStop
	}
	if got := greet(znode.StopUnstated, 1); got != znode.StopUnclean {
		t.Errorf("an eligible broker says %q after Kafka's greeting", got)
	}
	if got := greet(znode.StopUnstated); got != znode.StopIntact {
		t.Errorf("a broker that is not eligible says %q after Kafka's greeting", got)
	}
	if got := greet(znode.StopIntact, 1); got != znode.StopIntact {
		t.Errorf("a broker says %q after Millrace's greeting", got)
	}
}
