//go:build integration && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/voters"
)

const (
	brokerCount    = 3
	sessionTimeout = 2 * time.Second
	diskBytes      = 128 << 20
)

// hurried shortens every interval, so that a run of a minute sees what a cluster sees in months.
var hurried = harness.Settings{
	"zookeeper.session.timeout.ms": fmt.Sprint(sessionTimeout.Milliseconds()),
	"replica.lag.time.max.ms":      "1500", "replica.fetch.wait.max.ms": "200", "replica.fetch.backoff.ms": "100",
	"replica.socket.timeout.ms": "2000", "controller.socket.timeout.ms": "2000", "request.timeout.ms": "2000",
	"controlled.shutdown.retry.backoff.ms": "200", "leader.imbalance.check.interval.seconds": "3",
	"log.segment.bytes": "32768", "log.retention.check.interval.ms": "500", "log.initial.task.delay.ms": "0",
	"log.cleaner.backoff.ms": "500", "log.segment.delete.delay.ms": "500", "log.flush.offset.checkpoint.interval.ms": "1000",
	"offsets.topic.segment.bytes": "32768", "transaction.state.log.segment.bytes": "32768",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
	"millrace.scrub.interval.ms":                                  "2000", "millrace.log.dir.stall.timeout.ms": "1500",
	"millrace.election.wait.ms": "60000",
}

// node is a broker with everything around it that can be broken.
type node struct {
	*harness.Broker
	id   int32
	disk harness.Mount
	// device is what disk is on, or nil for a tmpfs, whose power cannot be cut.
	device *harness.LoopDisk
	// These carry the connections that are opened in that direction.
	fromClients *harness.Proxy
	toZooKeeper []*harness.Proxy
	fromPeers   []*harness.Proxy
	fromVoters  []*harness.Proxy
	// pid is that of the broker's last process, for other goroutines.
	pid atomic.Int64
	// asker reaches the broker over a link that never breaks.
	asker *kgo.Client
}

// Launch starts the broker, and does not wait for it.
func (n *node) Launch() {
	n.Broker.Launch()
	n.pid.Store(int64(n.PID()))
}

var logDirs = []string{"a", "b"}

// setup is what differs from one run to another.
type setup struct {
	// binary is a build to run in place of the ordinary one.
	binary string
	// onTmpfs does without loop devices, and so without power cuts.
	onTmpfs bool
	// replication runs the brokers with millrace.durability=replication, and not with the default.
	replication bool
	// onQuorum makes every broker a voter, and does without ZooKeeper.
	onQuorum bool
	// groups adds a consumer group and a share group to the load.
	groups bool
}

type cluster struct {
	setup
	t      *testing.T
	zk     *harness.ZooKeeper
	quorum voters.Quorum
	nodes  []*node
}

func startCluster(t *testing.T, s setup) *cluster {
	t.Helper()
	c := &cluster{setup: s, t: t}
	for id := range int32(brokerCount) {
		c.nodes = append(c.nodes, c.newNode(id+1))
	}
	if s.onQuorum {
		c.linkVoters()
	} else {
		c.linkToZooKeeper()
	}
	for _, n := range c.nodes {
		n.Launch()
		n.asker = n.Client()
		// A switch waits for its connections to end, and was set up before the later brokers.
		t.Cleanup(n.Kill)
	}
	return c
}

// equip gives a node with a disk its broker, and the link from its clients.
func (c *cluster) equip(n *node) {
	n.Broker = harness.NewBroker(c.t, harness.Millrace, harness.Settings{
		"broker.id": fmt.Sprint(n.id), "auto.create.topics.enable": "false",
		"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
		"millrace.transactions.v2.enable": "true",
	})
	n.Binary, n.Wrapper = c.binary, n.disk.Enter
	var dirs []string
	for _, name := range logDirs {
		dirs = append(dirs, filepath.Join(n.disk.Dir, name))
	}
	n.Settings["log.dirs"] = strings.Join(dirs, ",")
	maps.Copy(n.Settings, hurried)
	maps.Copy(n.Settings, hurriedGroups)
	if c.replication {
		n.Settings["millrace.durability"] = "replication"
	}
	n.fromClients = harness.StartProxy(c.t, n.Addr())
	n.Settings["advertised.listeners"] = "PLAINTEXT://" + n.fromClients.Addr()
}

func (c *cluster) newNode(id int32) *node {
	n := &node{id: id}
	if c.onTmpfs {
		n.disk = harness.MountTmpfs(c.t, fmt.Sprint("size=", diskBytes))
	} else {
		n.device = harness.MountLoopDisk(c.t, harness.Ext4, diskBytes)
		n.disk = n.device.Mount
	}
	c.equip(n)
	maps.Copy(n.Settings, harness.Settings{
		"min.insync.replicas":        "2",
		"inter.broker.listener.name": "PEERS", "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,PEERS:PLAINTEXT",
	})
	peerAddr := harness.FreeAddr(c.t)
	for range brokerCount {
		n.fromPeers = append(n.fromPeers, harness.StartProxy(c.t, peerAddr))
	}
	n.Settings["listeners"] += ",PEERS://" + peerAddr
	n.Settings["advertised.listeners"] += ",PEERS://" + startSwitch(c.t, byClientID(c.t, n.fromPeers))
	return n
}

// options returns what every client of the cluster needs: it soon gives up on a broker that is silent.
func (c *cluster) options(more ...kgo.Opt) []kgo.Opt {
	var seeds []string
	for _, n := range c.nodes {
		seeds = append(seeds, n.fromClients.Addr())
	}
	return append([]kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.AlwaysRetryEOF(), kgo.RequestTimeoutOverhead(time.Second),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.MetadataMaxAge(time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
	}, more...)
}

// administer makes one bounded attempt at a task, with a client that knows nothing of the cluster's past.
func (c *cluster) administer(task func(context.Context, *kadm.Client) error) error {
	client, err := kadm.NewOptClient(c.options()...)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(c.t.Context(), 10*time.Second)
	defer cancel()
	return task(ctx, client)
}

func (n *node) view(ctx context.Context) (*kmsg.MetadataResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return kmsg.NewPtrMetadataRequest().RequestWith(ctx, n.asker.SeedBrokers()[0])
}

// health is nil if every broker says that all are up, and all replicas in sync, and if every voter votes.
func (c *cluster) health() error {
	for _, n := range c.nodes {
		if !n.Running() {
			c.t.Fatalf("broker %d has ended by itself", n.id)
		}
		view, err := n.view(c.t.Context())
		if err == nil {
			err = c.complete(view)
		}
		if err != nil {
			return fmt.Errorf("broker %d: %w", n.id, err)
		}
	}
	if c.onQuorum {
		return c.quorum.Whole()
	}
	return nil
}

func (c *cluster) complete(view *kmsg.MetadataResponse) (err error) {
	if len(view.Brokers) < len(c.nodes) || view.ControllerID < 0 {
		return fmt.Errorf("%d brokers, and controller %d", len(view.Brokers), view.ControllerID)
	}
	for _, topic := range view.Topics {
		err = errors.Join(err, kerr.ErrorForCode(topic.ErrorCode))
		for _, p := range topic.Partitions {
			if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
				return fmt.Errorf("%s-%d has leader %d, replicas %v, in sync %v", *topic.Topic, p.Partition, p.Leader, p.Replicas, p.ISR)
			}
		}
	}
	return err
}

// others returns every broker but one.
func (c *cluster) others(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(other *node) bool { return other == n })
}
