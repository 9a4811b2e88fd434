package node

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// quickCompaction removes tombstones and markers as soon as it may.
var quickCompaction = slices.Concat(quickFollowers, []string{
	"log.cleanup.policy=compact", "log.roll.ms=1", "log.cleaner.delete.retention.ms=1",
	"log.cleaner.min.cleanable.ratio=0", "log.cleaner.backoff.ms=10",
})

// writeKeyed produces a batch for each "key=value", or "key" for a tombstone.
func (b *testBroker) writeKeyed(records ...string) {
	b.t.Helper()
	link := b.connect()
	defer link.Close()
	for _, text := range records {
		var builder batch.Builder
		if key, value, hasValue := strings.Cut(text, "="); hasValue {
			builder.Add(time.Now().UnixMilli(), []byte(key), []byte(value))
		} else {
			builder.Add(time.Now().UnixMilli(), []byte(key), nil)
		}
		must(b.t, kerr.ErrorForCode(produce(b.t, link, placed.Topic, placed.Index, builder.Build()).ErrorCode))
	}
}

// keysHeld lists the keys in a broker's own log, with "marker" for each transaction marker.
func (b *testBroker) keysHeld() (keys []string) {
	b.t.Helper()
	log, err := b.engine.Log(placed)
	must(b.t, err)
	var r engine.Range
	defer r.Release()
	for offset := log.Bounds().Start; offset < log.Bounds().End; {
		must(b.t, log.Read(offset, engine.ReadOptions{MaxBytes: 1 << 20, Isolation: engine.ReadToEnd}, &r))
		for entry, err := range r.Batches() {
			must(b.t, err)
			offset = entry.LastOffset() + 1
			for record, err := range entry.Records(1 << 20) {
				must(b.t, err)
				if entry.IsControl() {
					keys = append(keys, "marker")
				} else {
					keys = append(keys, string(record.Key))
				}
			}
		}
	}
	return keys
}

// awaitDeletedGone writes until the leader holds no record with the key "deleted".
func (b *testBroker) awaitDeletedGone() {
	b.t.Helper()
	eventually(b.t, "a deleted key to be compacted away", func() bool {
		b.writeKeyed("filler=x")
		return !slices.Contains(b.keysHeld(), "deleted")
	})
}

// committedValues returns what a read_committed consumer gets from the leader b, as "key=value", without the filler.
func (b *testBroker) committedValues() (values []string) {
	b.t.Helper()
	eventually(b.t, "the leader's role, which the metadata can precede", func() bool {
		p, err := b.replicas.Partition(placed)
		if err == nil {
			_, err = p.Log(-1)
		}
		return err == nil
	})
	b.writeKeyed("end=x")
	client := b.client(kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{placed.Topic: {placed.Index: kgo.NewOffset().AtStart()}}))
	defer client.Close()
	for {
		for _, record := range consume(b.t, client, 1) {
			if key := string(record.Key); key == "end" {
				return values
			} else if key != "filler" {
				values = append(values, fmt.Sprintf("%s=%s", key, record.Value))
			}
		}
	}
}

func (b *testBroker) strays() []string {
	b.t.Helper()
	found, err := filepath.Glob(filepath.Join(b.dir, "*-stray"))
	must(b.t, err)
	return found
}

func TestAReplicaThatMissedATombstoneDoesNotBringTheKeyBack(t *testing.T) {
	for name, meanwhile := range map[string]func(*testBroker){
		"from a leader that kept running": func(*testBroker) {},
		"from a leader that restarted":    func(leader *testBroker) { leader.restartWith() },
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 2, quickCompaction...)
			c.place(1, 2)
			c[0].writeKeyed("kept=1", "deleted=1")
			c[1].stop()
			c[0].writeKeyed("deleted")
			c[0].awaitDeletedGone()
			meanwhile(c[0])
			c[1].start()
			c.awaitPlaced(1, 1, 2)
			c[0].stop()
			c.awaitPlaced(2, 2)
			wantEqual(t, "values", c[1].committedValues(), []string{"kept=1"})
			wantEqual(t, "old copies once the new one has caught up", len(c[1].strays()), 0)
		})
	}
}

func TestAReplicaThatMissedAnAbortMarkerShowsNothingAborted(t *testing.T) {
	c := startCluster(t, 2, slices.Concat(quickCompaction, []string{
		"transaction.state.log.min.isr=1", "transaction.state.log.num.partitions=1",
	})...)
	c.place(1, 2)
	producer := c.client(kgo.TransactionalID("writer"), kgo.DefaultProduceTopic(placed.Topic))
	write := func(key string) {
		t.Helper()
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(t.Context(), kgo.KeyStringRecord(key, "1")).FirstErr())
	}
	write("aborted")
	c[1].stop()
	must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	write("committed")
	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	eventually(t, "the abort marker to be compacted away", func() bool {
		c[0].writeKeyed("filler=x")
		held := slices.DeleteFunc(c[0].keysHeld(), func(key string) bool { return key == "filler" })
		return slices.Equal(held, []string{"committed", "marker"})
	})
	c[1].start()
	c.awaitPlaced(1, 1, 2)
	c[0].stop()
	c.awaitPlaced(2, 2)
	wantEqual(t, "values", c[1].committedValues(), []string{"committed=1"})
}

func TestAReplicaThatMissedNoTombstoneCopiesNothingAgain(t *testing.T) {
	c := startCluster(t, 2, quickCompaction...)
	c.place(1, 2)
	c[0].writeKeyed("deleted=1", "deleted", "kept=1")
	c[0].awaitDeletedGone()
	rejoin := func(when string) {
		t.Helper()
		c[1].start()
		c.awaitPlaced(1, 1, 2)
		wantEqual(t, "copies "+when, logged(c[1], "(copying a log anew)"), nil)
	}

	c[1].stop()
	c[0].writeKeyed("kept=2", "kept=3", "kept=4")
	eventually(t, "gaps past the follower's end", func() bool {
		return len(slices.DeleteFunc(c[0].keysHeld(), func(key string) bool { return key != "kept" })) == 1
	})
	rejoin("after only overwritten values went")

	c[1].stop()
	c[0].restartWith()
	rejoin("after the whole cluster was off")
}

func TestANewReplicaKeepsItsLeadersGaps(t *testing.T) {
	c := startCluster(t, 2, quickCompaction...)
	c.place(1)
	c[0].writeKeyed("kept=1", "deleted=1", "deleted", "other=1")
	c[0].awaitDeletedGone()
	c[1].restartWith("log.cleaner.enable=false") // so no checkpoint of its own explains them
	c.awaitMembers()
	wantCode(t, c.reassign(2), nil)
	c.awaitPlaced(2, 2)
	wantEqual(t, "copies begun again", logged(c[1], "(copying a log anew)"), nil)
	c[1].restartWith()
	c.awaitPlaced(2, 2)
	wantEqual(t, "values", c[1].committedValues(), []string{"kept=1", "other=1"})
}

// missPurge stops broker 2, which holds key "old", for as long as it takes broker 1 to remove a tombstone.
func missPurge(t *testing.T) testCluster {
	t.Helper()
	c := startCluster(t, 2, quickCompaction...)
	c.place(1, 2)
	c[0].writeKeyed("old=1")
	c[1].stop()
	c[0].writeKeyed("deleted")
	c[0].awaitDeletedGone()
	return c
}

func TestAnUncleanElectionGoesBackToTheOldCopy(t *testing.T) {
	c := missPurge(t)
	c[0].stop()
	c[1].start()
	c.awaitPlaced(metadata.NoBroker, 1)
	_, err := c[1].engine.StartOver(placed) // as if its leader had died at the next moment
	must(t, err)
	c[1].restartWith()
	c.awaitPlaced(metadata.NoBroker, 1)
	wantCode(t, c.elect(uncleanElection), nil)
	c.awaitPlaced(2, 2)
	wantEqual(t, "values", c[1].committedValues(), []string{"old=1"})
}

func TestTheOldCopyOutlivesOneFromALeaderThatLostRecords(t *testing.T) {
	c := missPurge(t)
	c[0].stop()
	must(t, os.WriteFile(filepath.Join(c[0].dir, placed.String(), logdir.IncompleteFile), nil, 0o600))
	c[0].startWithoutWaiting()
	c.awaitPlaced(1, 1)
	c[1].start()
	c.awaitPlaced(2, 1, 2)
	wantEqual(t, "old copies", len(c[1].strays()), 1)
}
