package node

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/engine/repair"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// segmentPerBatch gives each of the tests' small batches a segment of its own.
var segmentPerBatch = slices.Concat(quickFollowers, []string{"log.segment.bytes=100"})

var fiveValues = []string{"a", "b", "c", "d", "e"}

func (b *testBroker) removeSegment(base int64) {
	b.t.Helper()
	files, err := filepath.Glob(filepath.Join(b.dir, placed.String(), fmt.Sprintf("%020d.*", base)))
	must(b.t, err)
	for _, file := range files {
		must(b.t, os.Remove(file))
	}
}

func (b *testBroker) repairLogs() {
	b.t.Helper()
	_, err := repair.Repair(b.t.Context(), b.dir, repair.Options{})
	must(b.t, err)
}

// wantConsumed reads the placed partition to its last value, which is "e".
func (c testCluster) wantConsumed(want ...string) {
	tb := c[0].t
	tb.Helper()
	client := c.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{placed.Topic: {0: kgo.NewOffset().AtStart()}}))
	defer client.Close()
	var got []string
	for !slices.Contains(got, "e") {
		for _, record := range consume(tb, client, 1) {
			got = append(got, string(record.Value))
		}
	}
	wantEqual(tb, "values", got, want)
}

func TestAReplicaThatLostRecordsCopiesThemBeforeItLeads(t *testing.T) {
	for name, harm := range map[string]func(*testBroker){
		"a middle segment":  func(b *testBroker) { b.removeSegment(2) },
		"the first segment": func(b *testBroker) { b.removeSegment(0) },
		"a segment's bytes": func(b *testBroker) {
			must(b.t, os.Truncate(filepath.Join(b.dir, placed.String(), fmt.Sprintf("%020d.log", 2)), 0))
		},
		"a segment that a repair stood in for": func(b *testBroker) {
			b.removeSegment(2)
			b.repairLogs()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 3, segmentPerBatch...)
			c.place(1, 2, 3)
			c[0].writePlaced(fiveValues...)
			c[0].stop()
			harm(c[0])
			c[0].start()
			c.awaitPlaced(2, 1, 2, 3)
			wantEqual(t, "advice to repair", logged(c[0], "(log repair)"), nil)
			wantCode(t, c.elect(preferredElection), nil)
			c.awaitPlaced(1, 1, 2, 3)
			c.wantConsumed(fiveValues...)
		})
	}
}

func TestARepairedLastReplicaLeadsUntilAnotherIsInSync(t *testing.T) {
	c := startCluster(t, 2, segmentPerBatch...)
	c.place(1, 2)
	c[0].writePlaced(fiveValues...)
	c[1].stop()
	c[0].stop()
	c[0].removeSegment(2)
	c[0].start()
	c.awaitPlaced(metadata.NoBroker, 1)
	wantEqual(t, "advice to repair", logged(c[0], "(log repair)"), nil)

	c[0].stop()
	c[0].repairLogs()
	c[0].startWithoutWaiting()
	c.awaitPlaced(1, 1)
	c.wantConsumed("a", "b", "d", "e")

	c[1].start()
	c.awaitPlaced(2, 1, 2)
	wantCode(t, c.elect(preferredElection), nil)
	c.awaitPlaced(1, 1, 2)
	c.wantConsumed(fiveValues...)
}

func TestALastReplicaWithoutItsFirstSegmentDoesNotEraseTheOthers(t *testing.T) {
	c := startCluster(t, 2, segmentPerBatch...)
	c.place(1, 2)
	c[0].writePlaced(fiveValues...)
	c[1].stop()
	c[0].stop()
	c[0].removeSegment(0)
	c[0].startWithoutWaiting()
	c.awaitPlaced(1, 1)
	c[1].start()
	c.awaitPlaced(2, 1, 2)
	c.wantConsumed(fiveValues...)
}

func TestAFollowerKeepsTheRecordsThatLieBeforeAHeadlessLeadersStart(t *testing.T) {
	for name, lost := range map[string][]int64{"ending at the start": {0}, "ending before it": {0, 1}} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 2, segmentPerBatch...)
			c.place(1, 2)
			c[0].writePlaced(fiveValues[0])
			c[1].stop()
			c[0].writePlaced(fiveValues[1:]...)
			c[0].stop()
			for _, base := range lost {
				c[0].removeSegment(base)
			}
			c[0].startWithoutWaiting()
			c.awaitPlaced(1, 1)
			c[1].start()
			c.awaitPlaced(2, 1, 2)
			wantEqual(t, "old copies", len(c[1].strays()), 1)
		})
	}
}

func TestAnOnlyReplicaWithoutItsLogStartsEmptyWhenAskedTo(t *testing.T) {
	b := startBroker(t)
	c := testCluster{b}
	c.place(b.id)
	b.writePlaced("a")
	b.stop()
	must(t, os.RemoveAll(filepath.Join(b.dir, placed.String())))
	b.start()
	c.awaitState("the partition to be offline", func(p *metadata.Partition) bool { return p.Leader == metadata.NoBroker })
	wantCode(t, c.elect(uncleanElection), nil)
	c.awaitPlaced(b.id, b.id)
	b.writePlaced("b")
	b.awaitServed(0, "b")
}

func TestAnOnlyReplicaWithAGapServesTheRestUntilARepair(t *testing.T) {
	b := startBroker(t, segmentPerBatch...)
	c := testCluster{b}
	c.place(b.id)
	b.writePlaced(fiveValues...)
	b.stop()
	b.removeSegment(2)
	b.start()
	b.awaitServed(3, "d")
	b.awaitLog("millrace log repair")
	b.stop()
	b.repairLogs()
	b.start()
	c.wantConsumed("a", "b", "d", "e")
}

func TestAnOnlyReplicaOnAMissingDiskStaysOffline(t *testing.T) {
	disk := filepath.Join(t.TempDir(), "disk")
	b := newBroker(t)
	b.settings = []string{"log.dirs=" + strings.Join([]string{b.dir, disk}, ",")}
	b.start()
	c := testCluster{b}
	b.engine.PreferDir(placed, disk)
	c.place(b.id)
	b.writePlaced("a")
	b.stop()
	must(t, os.Rename(disk, disk+".unmounted"))
	for range 2 { // by the second start the mount point looks like a log directory
		b.start()
		c.awaitState("the partition to be offline", func(p *metadata.Partition) bool { return p.Leader == metadata.NoBroker })
		b.awaitLog("mount the disk")
		b.stop()
	}

	must(t, os.RemoveAll(disk))
	must(t, os.Rename(disk+".unmounted", disk))
	b.start()
	b.writePlaced("b")
	b.awaitServed(0, "a", "b")
}

func TestAPartitionThatItsBrokerNeverCreatedStartsEmpty(t *testing.T) {
	c := startCluster(t, 2, quickFollowers...)
	c.place(1, 2)
	c[1].stop()
	c[0].stop()
	for _, b := range c { // as if each had died before it heard of the partition
		must(t, os.RemoveAll(filepath.Join(b.dir, placed.String())))
		b.start()
	}
	c.awaitPlaced(1, 1, 2)
	c[0].writePlaced("a")
}
