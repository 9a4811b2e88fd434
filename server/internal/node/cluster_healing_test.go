package node

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// threeToASegment has the values of nineValues fill three segments.
var (
	threeToASegment = slices.Concat(quickFollowers, []string{"log.segment.bytes=300", "replica.fetch.backoff.ms=20"})
	nineValues      = strings.Fields("value-00 value-01 value-02 value-03 value-04 value-05 value-06 value-07 value-08")
)

func placeNineValues(t *testing.T, brokers int, replicas []int32, settings ...string) testCluster {
	t.Helper()
	c := startCluster(t, brokers, slices.Concat(threeToASegment, settings)...)
	c.place(replicas...)
	c[0].writePlaced(nineValues...)
	for _, id := range replicas {
		c[id-1].awaitServed(8, nineValues[8])
	}
	return c
}

func (b *testBroker) segments(id kafka.Partition) []string {
	b.t.Helper()
	paths, err := filepath.Glob(filepath.Join(b.dir, id.String(), "*.log"))
	must(b.t, err)
	return paths
}

// overwrite spoils eight bytes of a log where it first holds text, under the running broker.
func (b *testBroker) overwrite(id kafka.Partition, text string) {
	b.t.Helper()
	for _, path := range b.segments(id) {
		data, err := os.ReadFile(path)
		must(b.t, err)
		if at := bytes.Index(data, []byte(text)); at >= 0 {
			file, err := os.OpenFile(path, os.O_WRONLY, 0)
			must(b.t, err)
			_, err = file.WriteAt([]byte("########"), int64(at))
			must(b.t, err)
			must(b.t, file.Close())
			return
		}
	}
	b.t.Fatalf("no segment of %s holds %q", id, text)
}

// stored returns the bytes of a log, or those that could be read.
func (b *testBroker) stored(id kafka.Partition) (all []byte) {
	for _, path := range b.segments(id) {
		data, _ := os.ReadFile(path) // it may be set aside meanwhile
		all = append(all, data...)
	}
	return all
}

func (b *testBroker) awaitHealing(want replica.Healing) {
	b.t.Helper()
	p, err := b.replicas.Partition(placed)
	must(b.t, err)
	eventually(b.t, fmt.Sprintf("the healing of broker %d to be %q", b.id, want), func() bool { return p.Healing() == want })
}

// awaitHealed waits until every replica holds want, and knows of no damage.
func (c testCluster) awaitHealed(id kafka.Partition, want []byte) {
	c[0].t.Helper()
	for _, b := range c {
		eventually(b.t, fmt.Sprint("broker ", b.id, " to be whole"), func() bool {
			log, err := b.engine.Log(id)
			return err == nil && len(log.Damage()) == 0 && bytes.Equal(b.stored(id), want)
		})
	}
}

// readPlaced reads as a consumer does that checks CRCs, and asks the leader again after any failure.
func (c testCluster) readPlaced(count int) (values []string) {
	tb := c[0].t
	tb.Helper()
	eventually(tb, "a consumer to get every record", func() bool {
		leader := c[0].cluster.Partition(placed).Leader
		link := c[leader-1].connect()
		defer link.Close()
		resp, err := fetchRequest(placed.Topic, int64(len(values))).RequestWith(tb.Context(), link)
		if err != nil {
			return false // the send failed
		}
		answer := resp.Topics[0].Partitions[0]
		if answer.ErrorCode == kerr.CorruptMessage.Code {
			tb.Fatal("an application would be told of damage that a peer can mend")
		}
		if first, _, err := batch.Next(answer.RecordBatches); err == nil && first.CheckCRC() == nil {
			values = append(values, valuesIn(tb, first)...)
		}
		return len(values) == count
	})
	return values
}

func TestAStuckConsumerLeadsToTheHealingOfALeadersOldSegment(t *testing.T) {
	for name, spoil := range map[string]func(b *testBroker){
		"eight bytes": func(b *testBroker) { b.overwrite(placed, "value-01") },
		"cut":         func(b *testBroker) { must(b.t, os.Truncate(b.segments(placed)[1], 100)) },
		"emptied":     func(b *testBroker) { must(b.t, os.Truncate(b.segments(placed)[1], 0)) },
		"removed": func(b *testBroker) {
			b.awaitServed(0, nineValues[:3]...) // which closes the second segment's file
			must(b.t, os.Remove(b.segments(placed)[1]))
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := placeNineValues(t, 3, []int32{1, 2, 3}, "millrace.log.max.open.files=1")
			whole := c[0].stored(placed)
			spoil(c[0])

			wantEqual(t, "values", c.readPlaced(9), nineValues)
			c.awaitPlaced(2, 1, 2, 3)
			c.awaitHealed(placed, whole)
			c[0].awaitHealing(replica.NotHealing)
			wantEqual(t, "logs set aside", len(c[0].strays()), 0)
			wantCode(t, c.elect(preferredElection), nil)
			c.awaitPlaced(1, 1, 2, 3)
			wantEqual(t, "values from the healed leader", c.readPlaced(9), nineValues)
		})
	}
}

// compactOnlyTheFollower leaves "old-value" in the leader's log alone.
func compactOnlyTheFollower(t *testing.T) testCluster {
	t.Helper()
	c := startCluster(t, 2, quickCompaction...)
	c[0].restartWith("log.cleaner.enable=false")
	c.place(1, 2)
	c[0].writeKeyed("deleted=old-value", "kept=1", "deleted")
	eventually(t, "the follower to compact", func() bool {
		c[0].writeKeyed("filler=x")
		req := fetchRequest(placed.Topic, 0) // Its files can seem to lack a record while they are being swapped.
		req.ReplicaID = wire.DebuggingReplica
		first := c[1].fetchPlaced(req).RecordBatches
		return len(first) > 0 && !bytes.Contains(first, []byte("old-value"))
	})
	return c
}

func TestALogThatIsCompactedDifferentlyIsCopiedWholeAndKept(t *testing.T) {
	c := compactOnlyTheFollower(t)
	c[0].overwrite(placed, "old-value")
	c[0].engine.Scrub()

	c[0].awaitLog("set a damaged log aside")
	// The metadata may still show it in sync with its old log. It must be whole at the first moment that it can be elected.
	eventually(t, "the new copy to be elected", func() bool { return c.elect(preferredElection) == 0 })
	c.awaitPlaced(1, 1, 2)
	wantEqual(t, "logs set aside", len(c[0].strays()), 1)
	wantEqual(t, "values", slices.DeleteFunc(c[0].committedValues(), func(v string) bool { return v == "deleted=" }), []string{"kept=1"})
}

func TestAStuckFollowerLeadsToHealingAndItsReassignmentEnds(t *testing.T) {
	c := placeNineValues(t, 3, []int32{1, 2})
	whole := c[0].stored(placed)
	c[0].overwrite(placed, "value-04")

	wantCode(t, c.reassign(1, 2, 3), nil)
	c[2].awaitLog("refused the batch at offset 4")
	c.awaitPlaced(2, 1, 2, 3)
	c.awaitHealed(placed, whole)
}

func TestADamagedCoordinatorMovesAndItsGroupsKeepTheirOffsets(t *testing.T) {
	offsets := kafka.Partition{Topic: metadata.OffsetsTopic}
	c := startCluster(t, 2, slices.Concat(quickFollowers, []string{"offsets.topic.num.partitions=1", "offsets.topic.segment.bytes=300"})...)
	c.createTopic("a", 1, 2)
	first := c.groupCoordinator("the-group")
	g := first.groupClient("the-group")
	for offset := range int64(6) {
		g.commit("a", offset)
	}
	whole := first.stored(offsets)
	first.stop()
	first.overwrite(offsets, "the-group")
	first.start()
	eventually(t, "both replicas to be in sync", func() bool {
		state := first.cluster.Partition(offsets)
		return state != nil && len(state.ISR) == 2
	})
	c[2-first.id].stop()
	first.awaitLog("cannot load a coordinator's partition")
	first.awaitLog("cannot mend a damaged log yet")
	c[2-first.id].start()

	c.awaitHealed(offsets, whole)
	eventually(t, "the group's offsets", func() bool {
		g.conn = c.groupCoordinator("the-group").connect()
		return g.tryCommit(g.commitRequest("a", 5)) == nil
	})
	g.wantOffsets(true, "a-0=5")
}

func TestOnlyTheDamagedStretchIsFetchedAndTwoDamagedReplicasMendEachOther(t *testing.T) {
	c := placeNineValues(t, 2, []int32{1, 2})
	whole := c[0].stored(placed)
	c[0].overwrite(placed, "value-01")
	c[1].overwrite(placed, "value-02")
	c[0].engine.Scrub()
	c[1].engine.Scrub()

	c.awaitHealed(placed, whole)
	wantEqual(t, "values", c.readPlaced(9), nineValues)
	wantEqual(t, "logs set aside", len(c[0].strays())+len(c[1].strays()), 0)
}

func TestLeadershipStaysPutWhenNoReplicaHasTheStretch(t *testing.T) {
	c := placeNineValues(t, 2, []int32{1, 2}, "replica.lag.time.max.ms=500")
	for _, b := range c {
		b.overwrite(placed, "value-01")
		b.engine.Scrub()
	}
	for _, b := range c {
		b.awaitHealing(replica.NoPeerHasIt)
		wantEqual(t, "logs set aside", len(b.strays()), 0)
	}
	wantEqual(t, "leader epoch", c[0].cluster.Partition(placed).LeaderEpoch, 0)
	wantCode(t, c[0].fetchPlaced(fetchRequest(placed.Topic, 1)).ErrorCode, kerr.CorruptMessage)
}

func TestASoleReplicaServesWhatIsIntactAndSaysWhatToDo(t *testing.T) {
	c := placeNineValues(t, 2, []int32{1})
	c[0].overwrite(placed, "value-01")
	wantCode(t, c.reassign(2), nil)
	c[0].awaitLog("a reassignment to it cannot end")
	wantCode(t, c.reassign(), nil)

	c[0].awaitHealing(replica.NoPeer)
	c[0].awaitLog(`partition=placed-0 offsets="1 to 1"`)
	c[0].awaitLog("millrace log repair --accept-loss " + filepath.Join(c[0].dir, placed.String()))
	wantCode(t, c[0].fetchPlaced(fetchRequest(placed.Topic, 1)).ErrorCode, kerr.CorruptMessage)
	c[0].awaitServed(0, "value-00")
	c[0].awaitServed(2, "value-02")
	c[0].writePlaced("later")
	c[0].awaitServed(9, "later")
}

func TestASoleCoordinatorServesNoOffsetsFromADamagedLog(t *testing.T) {
	b := startGroupBroker(t, "offsets.topic.segment.bytes=300")
	g := b.groupClient("the-group")
	for offset := range int64(6) {
		g.commit("a", offset)
	}
	b.stop()
	b.overwrite(kafka.Partition{Topic: metadata.OffsetsTopic}, "the-group")
	b.start()
	b.awaitLog("millrace log repair")
	resp := ask[*kmsg.OffsetFetchResponse](t, b.connect(), 7, &kmsg.OffsetFetchRequest{Group: "the-group"})
	if !kerr.IsRetriable(kerr.ErrorForCode(resp.ErrorCode)) {
		t.Errorf("got error %d and offsets %v", resp.ErrorCode, resp.Topics)
	}
}

func TestAFailedSendCostsTheNextFetchOnlyItsPartition(t *testing.T) {
	for name, size := range map[string]int{"sendfile": 100_000, "copied": 20_000} {
		t.Run(name, func(t *testing.T) {
			b := startBroker(t)
			b.createTopic("orders", 2)
			value := strings.Repeat("v", size)
			mustProduce(t, b.connect(), "orders", 0, value)
			mustProduce(t, b.connect(), "orders", 1, "healthy")
			must(t, os.Truncate(b.segments(kafka.Partition{Topic: "orders"})[0], int64(size/2)))

			link := b.connect()
			if _, err := link.Request(t.Context(), fetchRequest("orders", 0, 0)); err == nil {
				t.Fatal("half a batch was sent without an error")
			}
			b.awaitLog(`msg="cannot read records that were being sent" partition=orders-0 offset=0`)
			answers := ask[*kmsg.FetchResponse](t, link, 12, fetchRequest("orders", 0, 0)).Topics[0].Partitions
			wantCode(t, answers[0].ErrorCode, kerr.CorruptMessage)
			wantEqual(t, "the other partition", valuesIn(t, answers[1].RecordBatches), []string{"healthy"})
			b.awaitLog("a log is damaged and cannot be mended")
		})
	}
}

func TestAReplicaIsMendedWithAFollowersRights(t *testing.T) {
	b := startBroker(t, guardedSettings...)
	b.createTopic("orders", 1)
	fetchAs := func(replicaID int32) int16 {
		req := fetchRequest("orders", 0)
		req.ReplicaID = replicaID
		return ask[*kmsg.FetchResponse](t, b.connectAsUser("alice"), 12, req).Topics[0].Partitions[0].ErrorCode
	}
	b.grantOnly(clusterRight(kmsg.ACLOperationDescribe))
	wantCode(t, fetchAs(wire.DebuggingReplica), kerr.TopicAuthorizationFailed)
	b.grantOnly(clusterRight(kmsg.ACLOperationClusterAction))
	wantCode(t, fetchAs(wire.DebuggingReplica), nil)
	wantCode(t, fetchAs(-1), kerr.TopicAuthorizationFailed)
}
