package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// The versions are those at which a request changes its shape.
func TestAPinnedClusterReplicatesElectsAndDeletes(t *testing.T) {
	for version, want := range map[string]struct {
		featuresFormat int
		recovers       bool
	}{"2.8-IV0": {1, false}, "2.8": {1, false}, "3.1": {1, false}, "3.2": {1, true}, "3.3": {2, true}, "3.5-IV0": {2, true}, "3.7": {2, true}} {
		t.Run(version, func(t *testing.T) {
			c := startCluster(t, 2, append([]string{"inter.broker.protocol.version=" + version}, quickFollowers...)...)
			c.place(1, 2)
			c[0].writePlaced("shared")
			c[1].stop()
			c[0].writePlaced("lost")
			c[0].stop()
			c[1].start()
			c.awaitPlaced(metadata.NoBroker, 1)
			writes := func() int32 {
				_, stat, err := c[1].store.Get(t.Context(), znode.TopicPath(placed.Topic)+"/partitions/0/state")
				must(t, err)
				return stat.Version
			}
			before := writes()
			wantCode(t, c.elect(uncleanElection), nil)
			c.awaitPlaced(2, 2)
			c[1].writePlaced("new")
			c[0].start()
			c.awaitPlaced(2, 1, 2)
			c[0].awaitServed(0, "shared", "new")
			// One write elects and one lets broker 1 back in. Only a recovery takes another.
			wantEqual(t, "recovery", writes() > before+2, want.recovers)

			wantEqual(t, "reassignment", c.reassign(1), 0)
			c[1].awaitNoReplica()
			features, _, err := c[0].store.Get(t.Context(), znode.FeaturesPath)
			must(t, err)
			if !strings.Contains(string(features), fmt.Sprint(`"version":`, want.featuresFormat)) {
				t.Errorf("/feature is %s", features)
			}
		})
	}
}

func TestBrokersPinnedTo28TakeProducerIDsWithoutAController(t *testing.T) {
	c := startCluster(t, 2, "inter.broker.protocol.version=2.8")
	for _, b := range c {
		b.controller.Resign()
	}
	var ids []int64
	for _, b := range []*testBroker{c[0], c[1], c[0]} {
		id, err := b.producerIDs.Next(t.Context())
		must(t, err)
		ids = append(ids, id)
	}
	wantEqual(t, "ids", ids, []int64{0, 1000, 1})
}

func TestAPinnedClusterStillVerifiesTransactions(t *testing.T) {
	_, p := startTxnCluster(t, 1, "inter.broker.protocol.version=2.8")
	partition, _ := p.partitionApart()
	if p.trySend(11, partition, "stray") == 0 {
		t.Error("a write outside a transaction was taken")
	}
	p.write(partition, "a")
	p.commit()
	p.wantCommitted(partition, "a")
}
