//go:build integration && linux

package faults

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/store/zookeeper"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// stallTime is how long a disk may have been stalling when its power goes. It is too short to shrink an in-sync set.
const stallTime = 400 * time.Millisecond

// cutPower ends the brokers at one instant, and leaves each disk with what had reached its device.
// A sync takes these disks so little time that few cuts would fall between an early answer and its
// sync. So the disks of some brokers stall first.
func cutPower(nodes, stalling []*node) {
	var releases []func()
	for _, n := range stalling {
		releases = append(releases, n.HoldSyncs())
	}
	if len(stalling) > 0 {
		time.Sleep(stallTime)
	}
	killAtOnce(nodes) // first, as a broker without power does not live to see its disk fail
	for _, n := range nodes {
		n.device.CutPower()
	}
	for _, release := range releases {
		release()
	}
	for _, n := range nodes {
		n.Wait()
		n.device.RestorePower()
	}
}

// killAtOnce does not wait for the brokers to end, and passes over those that have.
func killAtOnce(nodes []*node) {
	for _, n := range nodes {
		if n.Running() {
			n.Signal(syscall.SIGKILL)
		}
	}
}

// someOf returns each of the nodes or not, by chance.
func (r *run) someOf(nodes ...*node) []*node {
	return slices.DeleteFunc(slices.Clone(nodes), func(*node) bool { return r.random.IntN(2) == 0 })
}

func cutPowerToOne(r *run, n *node) (end func()) {
	cutPower([]*node{n}, r.someOf(n))
	return n.Launch
}

func cutPowerToAll(r *run, _ *node) (end func()) {
	cutPower(r.nodes, r.someOf(r.nodes...))
	return func() { r.launchInAnyOrder(r.nodes) }
}

// cutPowerBehindOneDisk cuts all power while one disk stalls. The broker with the shortest logs is thus the first back.
func cutPowerBehindOneDisk(r *run, n *node) (end func()) {
	cutPower(r.nodes, []*node{n})
	return func() { r.returnFirst(n, r.others(n)[r.random.IntN(2)]) }
}

// cutPowerToAllButOne ends all brokers uncleanly. Only one keeps what it had not synced, and another is the first back.
func cutPowerToAllButOne(r *run, survivor *node) (end func()) {
	for _, topic := range r.topics {
		harness.Eventually(r.t, topic+" to be on every broker", r.move(topic, brokerCount))
	}
	harness.Eventually(r.t, "every replica to be in sync", r.health)
	killAtOnce(r.nodes)
	for _, n := range r.nodes {
		n.Wait()
	}
	victims := r.others(survivor)
	if r.onQuorum && r.replication || !r.onQuorum && !r.inSyncEverywhere(survivor) { // A quorum that is down cannot be asked.
		victims = victims[:1] // it may just have fallen behind, and then cannot stand for both
	}
	r.t.Logf("%d brokers lose power", len(victims))
	cutPower(victims, nil)
	return func() { r.returnFirst(victims[r.random.IntN(len(victims))], survivor) }
}

// inSyncEverywhere asks ZooKeeper, whose answer is final while no broker runs.
func (r *run) inSyncEverywhere(n *node) bool {
	var names []kafka.Partition
	for _, p := range r.partitions() {
		names = append(names, kafka.Partition(p))
	}
	session, err := zookeeper.Connect(r.t.Context(), zookeeper.Options{Connect: r.zk.Connect(), SessionTimeout: 10 * time.Second})
	harness.Check(r.t, err)
	states, _, err := znode.ReadStates(r.t.Context(), session, names)
	harness.Check(r.t, errors.Join(err, session.Close()))
	return !slices.ContainsFunc(names, func(p kafka.Partition) bool { return !slices.Contains(states[p].ISR, n.id) })
}

// returnFirst starts the brokers, which are all down, and lets one be alone until it is the controller.
// A quorum needs two, so there only the last is held back.
func (r *run) returnFirst(first, last *node) {
	early, late := []*node{first}, r.others(first)
	if r.onQuorum {
		early, late = r.others(last), []*node{last}
	}
	r.launchInAnyOrder(early)
	harness.Eventually(r.t, fmt.Sprint("broker ", first.id, " to be without ", last.id), func() error {
		view, err := first.view(r.t.Context())
		if err == nil && (!slices.ContainsFunc(early, func(n *node) bool { return n.id == view.ControllerID }) || len(view.Brokers) != len(early)) {
			err = fmt.Errorf("%d brokers, and controller %d", len(view.Brokers), view.ControllerID)
		}
		return err
	})
	r.launchInAnyOrder(late)
}
