package node

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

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
