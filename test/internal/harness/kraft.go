package harness

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
)

// The values of process.roles.
const (
	BothRoles      = "broker,controller"
	BrokerRole     = "broker"
	ControllerRole = "controller"
)

// KRaftClusterID is the id that [KRaft.Format] gives.
const KRaftClusterID = "bWlsbHJhY2UtdGVzdC1pZA"

// FirstKRaftRelease is the first whose KRaft mode was fit for production.
var FirstKRaftRelease = newRelease("3.3.2")

// KRaft is a cluster of Kafka's without ZooKeeper. Millrace can run on its nodes' settings and directories too.
type KRaft struct {
	Release Release
	Nodes   []*Broker // with ids from 1
}

// NewKRaft prepares a node for each of roles. Their settings may be changed until [KRaft.Format].
func NewKRaft(tb testing.TB, release Release, settings Settings, roles ...string) KRaft {
	tb.Helper()
	k := KRaft{Release: release}
	var voters []string
	for i, role := range roles {
		b := NewBroker(tb, Kafka4, Settings{
			"node.id": strconv.Itoa(i + 1), "process.roles": role, "controller.listener.names": "CONTROLLER",
			"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT",
		})
		maps.Copy(b.Settings, settings)
		if role != BrokerRole {
			addr := b.AddControllerListener()
			voters = append(voters, fmt.Sprint(i+1, "@", addr))
			if role == ControllerRole {
				b.Settings["listeners"] = "CONTROLLER://" + addr
			}
		}
		k.Nodes = append(k.Nodes, b)
	}
	for _, b := range k.Nodes {
		b.Settings["controller.quorum.voters"] = strings.Join(voters, ",")
	}
	return k
}

// Brokers returns the nodes that have that role.
func (k KRaft) Brokers() (brokers []*Broker) {
	for _, b := range k.Nodes {
		if b.Settings["process.roles"] != ControllerRole {
			brokers = append(brokers, b)
		}
	}
	return brokers
}

// FormatCommand prepares kafka-storage format for one node.
func (k KRaft) FormatCommand(b *Broker, args ...string) *Command {
	b.tb.Helper()
	return k.Release.Tool(b.tb, "kafka.tools.StorageTool", append([]string{"format", "-t", KRaftClusterID, "-c", b.PropertiesFile()}, args...)...)
}

// Format formats every node.
func (k KRaft) Format(args ...string) {
	for _, b := range k.Nodes {
		k.FormatCommand(b, args...).Must()
	}
}

// LaunchKafka starts the cluster's release on one node, and does not wait for it.
func (k KRaft) LaunchKafka(b *Broker) {
	b.tb.Helper()
	b.Program = Kafka4
	b.launch(k.Release.java(b.tb, quickStart, "INFO", "kafka.Kafka", b.PropertiesFile(), "--override", "log.cleaner.dedupe.buffer.size=8388608"))
}

// StartKafka returns once every broker lists them all.
func (k KRaft) StartKafka() {
	for _, b := range k.Nodes {
		k.LaunchKafka(b)
	}
	k.awaitBrokers()
}

// StartMillrace is [KRaft.StartKafka] for the other program.
func (k KRaft) StartMillrace() {
	for _, b := range k.Nodes {
		b.Program = Millrace
		b.Launch()
	}
	k.awaitBrokers()
}

func (k KRaft) awaitBrokers() {
	for _, b := range k.Brokers() {
		b.awaitListing(Addrs(k.Brokers())...)
	}
}

// NewKRaftCluster prepares Kafka 4 brokers, of which the first is the controller too, and formats their directories.
func NewKRaftCluster(tb testing.TB, size int, settings Settings) []*Broker {
	tb.Helper()
	own, roles := Settings{"offsets.topic.replication.factor": strconv.Itoa(min(size, 3))}, []string{BothRoles}
	maps.Copy(own, settings)
	for range size - 1 {
		roles = append(roles, BrokerRole)
	}
	k := NewKRaft(tb, Release4, own, roles...)
	k.Format()
	return k.Nodes
}
