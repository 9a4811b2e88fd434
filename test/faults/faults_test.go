//go:build integration && linux

package faults

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// fault breaks something at or around a broker, and returns how that ends.
type fault struct {
	name    string
	inflict func(r *run, victim *node) (end func())
	// alone is for a fault that takes in more than its victim.
	alone bool
	// scripted is for a fault that is over when inflict returns.
	scripted bool
	// cutsPower and freezes are for faults that need loop devices.
	cutsPower, freezes bool
	// needsSyncs is for a fault that only what was synced survives.
	needsSyncs bool
	// wipes is for a fault that takes synced records too.
	wipes bool
	// failsDisk is for a fault after which a replica is not trusted.
	failsDisk bool
}

var faults = []fault{
	{name: "kill", inflict: kill},
	{name: "kill all brokers", inflict: killAll, alone: true},
	{name: "stop", inflict: func(_ *run, n *node) func() {
		n.Stop()
		return n.Launch
	}},
	{name: "pause", inflict: func(_ *run, n *node) func() {
		n.Pause()
		return n.Resume
	}},
	{name: "isolate", inflict: isolate},
	{name: "cut from peers", inflict: func(r *run, n *node) func() { return r.breakLinks(slices.Concat(n.fromPeers, r.toPeers(n))) }},
	{name: "cut calls from peers", inflict: func(r *run, n *node) func() { return r.breakLinks(n.fromPeers) }},
	{name: "cut calls to peers", inflict: func(r *run, n *node) func() { return r.breakLinks(r.toPeers(n)) }},
	{name: "cut from one peer", inflict: func(r *run, n *node) func() {
		other := r.nodes[n.id%brokerCount]
		return r.breakLinks([]*harness.Proxy{n.fromPeers[other.id-1], other.fromPeers[n.id-1]})
	}},
	{name: "cut from the store", inflict: func(r *run, n *node) func() { return r.breakLinks(r.storeLinks(n)) }},
	{name: "expire the session", inflict: func(r *run, n *node) func() {
		defer time.Sleep(sessionTimeout)
		return r.breakLinks(r.storeLinks(n))
	}},
	{name: "lose replies to clients", inflict: loseReplies},
	{name: "fill the disk", inflict: fillDisk},
	{name: "fail a log directory", inflict: failLogDir, failsDisk: true},
	{name: "cut the power", inflict: cutPowerToOne, cutsPower: true},
	{name: "cut the power to all brokers", inflict: cutPowerToAll, cutsPower: true, needsSyncs: true, alone: true},
	{name: "cut the power behind a slow disk", inflict: cutPowerBehindOneDisk, cutsPower: true, needsSyncs: true, alone: true},
	{name: "cut the power to two, and kill the third", inflict: cutPowerToAllButOne, cutsPower: true, alone: true},
	{name: "wipe the disk", inflict: wipeDisk, wipes: true},
	{name: "stall the disk", inflict: func(_ *run, n *node) func() { return n.device.Freeze() }, freezes: true, failsDisk: true},
	rot("rot: flip a bit", flipBit, ledger, accounts, compacted, "__consumer_offsets", "__transaction_state"),
	rot("rot: cut a segment", cutFile, ledger, accounts),
	rot("rot: remove a segment", removeFiles, ledger, accounts),
	scripted("rot: two replicas, and read", rotTwoReplicas),
	scripted("deliver an EndTxn late", delayEndTxn),
	scripted("deliver a TxnOffsetCommit late", delayTxnOffsetCommit),
	scripted("deliver a WriteTxnMarkers late", delayMarkers),
	scripted("recreate a topic unseen by a coordinator", recreateTopic),
	scripted("lose a middle segment", loseSegment),
	scripted("repair a damaged batch", repairBatch),
	scripted("outlast delete.retention.ms", outlastTombstones),
}

func kill(_ *run, n *node) func() {
	n.Kill()
	return n.Launch
}

func killAll(r *run, _ *node) func() {
	for _, n := range r.nodes {
		n.Kill()
	}
	return func() { r.launchInAnyOrder(r.nodes) }
}

func (r *run) launchInAnyOrder(nodes []*node) {
	for _, i := range r.random.Perm(len(nodes)) {
		nodes[i].Launch()
	}
}

// isolate leaves a broker with its clients alone.
func isolate(r *run, n *node) func() {
	return r.breakLinks(slices.Concat(n.fromPeers, r.toPeers(n), r.storeLinks(n)))
}

func loseReplies(_ *run, n *node) func() {
	n.fromClients.HoldReplies()
	return func() {
		n.fromClients.Cut()
		n.fromClients.Heal()
	}
}

// fillDisk ends as a supervisor would, since a voter that cannot write ends its process.
func fillDisk(r *run, n *node) func() {
	logged, ballast := len(n.Log()), n.disk.Fill(r.t)
	return func() {
		harness.Check(r.t, os.Remove(ballast))
		if r.onQuorum {
			time.Sleep(time.Second) // for a write that has just failed
			if strings.Contains(n.Log()[logged:], "the voter has failed") {
				n.Wait()
				n.Launch()
			}
		}
	}
}

func failLogDir(r *run, n *node) func() {
	mend, err := n.breakLogDir(logDirs[r.random.IntN(len(logDirs))])
	harness.Check(r.t, err)
	return func() {
		n.Kill()
		harness.Check(r.t, mend())
		n.Launch()
	}
}

func (r *run) toPeers(n *node) (links []*harness.Proxy) {
	for _, peer := range r.nodes {
		links = append(links, peer.fromPeers[n.id-1])
	}
	return links
}

// breakLinks resets the links, silences them, or silences only the replies. What was held arrives late.
func (r *run) breakLinks(links []*harness.Proxy) (heal func()) {
	ways := []func(*harness.Proxy){(*harness.Proxy).Cut, (*harness.Proxy).BlackHole, (*harness.Proxy).HoldReplies}
	way := ways[r.random.IntN(len(ways))]
	for _, link := range links {
		way(link)
	}
	return func() {
		for _, link := range links {
			link.Heal()
		}
	}
}

func wipeDisk(r *run, n *node) (end func()) {
	n.Kill()
	harness.Check(r.t, n.wipe())
	return n.Launch
}
