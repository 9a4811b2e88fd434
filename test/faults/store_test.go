//go:build integration && linux

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/voters"
)

// This file holds what differs between a cluster on ZooKeeper and one on the quorum.

var zooKeeperFaults = []fault{
	{name: "kill a ZooKeeper server", inflict: func(r *run, n *node) func() {
		r.zk.Servers[n.id-1].Kill()
		return r.zk.Start
	}},
	{name: "end ZooKeeper's quorum", inflict: func(r *run, n *node) func() {
		r.zk.Servers[n.id-1].Kill()
		r.zk.Servers[n.id%brokerCount].Kill()
		return r.zk.Start
	}},
}

// Every fault of a broker strikes its voter too.
var quorumFaults = []fault{
	{name: "cut calls from voters", inflict: func(r *run, n *node) func() { return r.breakLinks(n.fromVoters) }},
	{name: "cut from one voter", inflict: func(r *run, n *node) func() {
		other := r.nodes[n.id%brokerCount]
		return r.breakLinks([]*harness.Proxy{n.fromVoters[other.id-1], other.fromVoters[n.id-1]})
	}},
	{name: "cut all voters apart", inflict: func(r *run, _ *node) func() {
		var links []*harness.Proxy
		for _, n := range r.nodes {
			links = append(links, n.fromVoters...)
		}
		return r.breakLinks(links)
	}},
	{name: "wipe a voter's copy", wipes: true, inflict: func(r *run, n *node) func() {
		n.Kill()
		harness.Check(r.t, os.RemoveAll(filepath.Join(n.disk.Outside, logDirs[0], "__cluster_metadata-1")))
		return n.Launch
	}},
}

func (s setup) storeFaults() []fault {
	if s.onQuorum {
		return quorumFaults
	}
	return zooKeeperFaults
}

func (c *cluster) linkToZooKeeper() {
	c.zk = harness.StartEnsemble(c.t, 3)
	for _, n := range c.nodes {
		var servers []string
		for _, server := range c.zk.Servers {
			link := harness.StartProxy(c.t, server.Addr())
			n.toZooKeeper, servers = append(n.toZooKeeper, link), append(servers, link.Addr())
		}
		n.Settings["zookeeper.connect"] = strings.Join(servers, ",")
	}
}

func (c *cluster) linkVoters() {
	var listed []string
	for _, n := range c.nodes {
		addr := n.AddControllerListener()
		for range brokerCount {
			n.fromVoters = append(n.fromVoters, harness.StartProxy(c.t, addr))
		}
		n.Settings["listener.security.protocol.map"] += ",CONTROLLER:PLAINTEXT"
		listed = append(listed, fmt.Sprint(n.id, "@", startSwitch(c.t, byProcess(c.nodes, n.fromVoters, addr))))
	}
	for _, n := range c.nodes {
		n.UseQuorum("broker,controller", strings.Join(listed, ","))
	}
	c.quorum = voters.Of(c.t, c.nodes[0].Broker)
}

// storeLinks returns all that joins a node to the store's other servers.
func (c *cluster) storeLinks(n *node) []*harness.Proxy {
	if !c.onQuorum {
		return n.toZooKeeper
	}
	links := slices.Clone(n.fromVoters)
	for _, other := range c.others(n) {
		links = append(links, other.fromVoters[n.id-1])
	}
	return links
}
