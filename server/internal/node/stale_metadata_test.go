package node

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// rewind stops the cluster, changes the store, and starts the cluster again.
func (c testCluster) rewind(ops ...store.Op) {
	tb := c[0].t
	tb.Helper()
	for _, b := range c {
		b.stop()
	}
	session := c[0].tree.Connect()
	_, err := session.Multi(tb.Context(), ops...)
	must(tb, err)
	must(tb, session.Close())
	for _, b := range c {
		b.start()
	}
}

var noProducerIDsHandedOut = store.Set(znode.ProducerIDBlockPath, nil, store.AnyVersion)

func nextProducerID(b *testBroker) (id int64) {
	eventually(b.t, "a producer id", func() bool {
		var err error
		id, err = b.producerIDs.Next(b.t.Context())
		return err == nil
	})
	return id
}

func TestOlderMetadataGivesOutNoProducerIDOfTheLogs(t *testing.T) {
	c := startCluster(t, 1)
	c.place(1)
	write := func(value string) {
		client := c.client()
		defer client.Close()
		must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: placed.Topic, Value: []byte(value)}).FirstErr())
	}
	write("before")
	c.rewind(noProducerIDsHandedOut)
	write("after")
	wantEqual(t, "values", valuesIn(t, c[0].fetchPlaced(fetchRequest(placed.Topic, 0)).RecordBatches), []string{"before", "after"})
}

func TestOlderMetadataGivesOutNoProducerIDOfATransactionalID(t *testing.T) {
	c := startCluster(t, 1)
	p := startTxnProducer(c, "has written nothing")
	c.rewind(noProducerIDsHandedOut)
	if id := nextProducerID(c[0]); id <= p.id {
		t.Errorf("got producer id %d after %d", id, p.id)
	}
}

func TestTheFirstStartAfterAnImportSkipsProducerIDs(t *testing.T) {
	c := startCluster(t, 1)
	unwritten := nextProducerID(c[0])
	c.rewind(noProducerIDsHandedOut, store.Create(znode.ImportedPath, nil, store.Persistent))
	first := nextProducerID(c[0])
	if first <= unwritten {
		t.Errorf("got producer id %d after %d", first, unwritten)
	}
	c[0].restartWith()
	wantEqual(t, "the id after another start", nextProducerID(c[0]), first+1000)
}

func TestAForgedProducerIDDoesNotUseUpTheRest(t *testing.T) {
	c := startCluster(t, 1)
	c.createTopic(txnTopic, 1, 1)
	for _, id := range []int64{5000, math.MaxInt64 - 10} {
		wantCode(t, sendAs(t, c[0].connect(), id, time.Now()).ErrorCode, nil)
	}
	c.rewind(noProducerIDsHandedOut)
	if id := nextProducerID(c[0]); id <= 5000 || id > math.MaxInt32 {
		t.Errorf("got producer id %d", id)
	}
	c[0].awaitLog(fmt.Sprint(math.MaxInt64 - 10))
}

func TestNoBrokerLeadsBelowTheEpochOfItsLog(t *testing.T) {
	statePath := znode.StatePath(placed)
	for _, replicas := range [][]int32{{1}, {1, 2}} {
		stateAt := func(epoch int32) store.Op {
			return store.Set(statePath, znode.State{Leader: 1, LeaderEpoch: epoch, ISR: replicas}.Encode(), store.AnyVersion)
		}
		for name, older := range map[string]store.Op{"an older state": stateAt(1), "no state": store.Delete(statePath, store.AnyVersion)} {
			t.Run(fmt.Sprint(name, " on ", replicas), func(t *testing.T) {
				c := startCluster(t, len(replicas))
				write := func(value string) int32 {
					client := c.client(kgo.DisableIdempotentWrite())
					defer client.Close()
					must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: placed.Topic, Value: []byte(value)}).FirstErr())
					c.awaitState("all in sync", func(p *metadata.Partition) bool { return len(p.ISR) == len(replicas) })
					log, err := c[0].engine.Log(placed)
					must(t, err)
					return log.Replica().EpochAt(log.Bounds().End - 1)
				}
				c.place(replicas...)
				c.rewind(stateAt(50))
				before := write("before")
				c.rewind(older)
				if after := write("after"); after <= before {
					t.Errorf("wrote in epoch %d after %d", after, before)
				}
				for _, b := range c {
					b.awaitServed(0, "before", "after")
				}
			})
		}
	}
}

func TestAReplicaThatFellBehindSinceAnExportDoesNotLead(t *testing.T) {
	c := startCluster(t, 2)
	c.place(1, 2)
	c[0].writePlaced("exported")
	statePath := znode.StatePath(placed)
	session := c[0].tree.Connect()
	defer func() { must(t, session.Close()) }()
	exported, _, err := session.Get(t.Context(), statePath)
	must(t, err)
	c[0].stop()
	c.awaitPlaced(2, 2)
	c[1].writePlaced("acknowledged since")
	c[1].stop()

	_, err = session.Multi(t.Context(), store.Set(statePath, exported, store.AnyVersion))
	must(t, err)
	topic, err := znode.ReadTopic(t.Context(), session, placed.Topic)
	must(t, err)
	_, err = znode.AskForLogEnds(t.Context(), session, []znode.Topic{topic})
	must(t, err)

	started := make(chan error, 1)
	go func() { started <- c[0].tryStart() }()
	eventually(t, "the replica that is behind to report its log, or to start", func() bool {
		_, awaited, err := znode.ReadLogEnds(t.Context(), session)
		return err == nil && len(awaited) == 1 || len(started) == 1
	})
	c[1].start()
	must(t, <-started)
	for _, b := range c {
		b.awaitServed(0, "exported", "acknowledged since")
	}

	// Only the first start waits for the others.
	c[0].stop()
	c[1].restartWith()
}
