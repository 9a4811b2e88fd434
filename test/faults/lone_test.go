//go:build integration && soak && linux

package faults

import (
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
)

const (
	loneDiskBytes = 1 << 30
	// longestLife lets the journal's files take over from each other in some lives, and not in others.
	longestLife = 4 * time.Second
)

var loneCuts = flag.Int("cuts", 20, "how often a lone broker's power is cut on each file system")

// cutLoneBroker loads a broker that has no ZooKeeper and no other replica, and cuts its power again and again.
func cutLoneBroker(t *testing.T, kind harness.FileSystem, s setup, cuts int) *run {
	t.Helper()
	n := &node{id: 1, device: harness.MountLoopDisk(t, kind, loneDiskBytes)}
	n.disk = n.device.Mount
	c := &cluster{setup: s, t: t, nodes: []*node{n}}
	c.equip(n)
	n.Settings["log.segment.bytes"] = "1048576" // a roll syncs, which would leave the journal little to do
	n.Launch()
	n.asker = n.Client()

	t.Logf("seed %d", *firstSeed)
	r := startRun(c, *firstSeed, wide, bulky)
	for r.inflicted < cuts && r.stall == nil {
		time.Sleep(upTo(r.random, longestLife))
		r.round(chores[0], 0, fault{name: "cut the power", inflict: cutPowerToOne})
	}
	return r
}

func TestALoneBrokerLosesNothingToPowerCuts(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T, kind harness.FileSystem) {
		t.Helper()
		r := cutLoneBroker(t, kind, setup{groups: true}, *loneCuts)
		r.requireNoAnomaly()
		if !strings.Contains(r.nodes[0].Log(), "restored records from the journal") {
			t.Error("no cut left a record in the journal alone")
		}
	})
}

// TestALoneBrokerThatDoesNotSyncLosesRecords shows that the cuts take what was not synced.
func TestALoneBrokerThatDoesNotSyncLosesRecords(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T, kind harness.FileSystem) {
		t.Helper()
		cutLoneBroker(t, kind, setup{replication: true}, 1).requireAnomaly(history.Lost)
	})
}
