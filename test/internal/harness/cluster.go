package harness

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
)

// NewCluster prepares a broker of each of programs, with ids from 1. They use zk or, if that is nil, all vote in a quorum.
func NewCluster(tb testing.TB, zk *ZooKeeper, settings Settings, programs ...Program) []*Broker {
	tb.Helper()
	factor := strconv.Itoa(min(len(programs), 3))
	brokers := make([]*Broker, len(programs))
	for i, program := range programs {
		own := Settings{
			"broker.id":                                strconv.Itoa(i + 1),
			"offsets.topic.replication.factor":         factor,
			"transaction.state.log.replication.factor": factor,
			"transaction.state.log.min.isr":            "1",
			"group.initial.rebalance.delay.ms":         "0",
		}
		if zk != nil {
			own["zookeeper.connect"] = zk.Connect()
		}
		maps.Copy(own, settings)
		brokers[i] = NewBroker(tb, program, own)
	}
	if zk == nil {
		MakeVoters(brokers...)
	}
	return brokers
}

// StartCluster is [NewCluster] and [StartAll].
func StartCluster(tb testing.TB, zk *ZooKeeper, settings Settings, programs ...Program) []*Broker {
	tb.Helper()
	brokers := NewCluster(tb, zk, settings, programs...)
	StartAll(brokers...)
	return brokers
}

// StartAll starts brokers together, and returns once each lists them all.
func StartAll(brokers ...*Broker) {
	for _, b := range brokers {
		b.Launch()
	}
	for _, b := range brokers {
		b.awaitListing(Addrs(brokers)...)
	}
}

// MakeVoters gives brokers that have a broker.id the settings of one quorum, in which they all vote.
func MakeVoters(brokers ...*Broker) {
	var voters []string
	for _, b := range brokers {
		voters = append(voters, fmt.Sprint(b.Settings["broker.id"], "@", b.AddControllerListener()))
	}
	for _, b := range brokers {
		b.UseQuorum(BothRoles, strings.Join(voters, ","))
	}
}

// AddControllerListener returns the address of the new listener.
func (b *Broker) AddControllerListener() string {
	b.tb.Helper()
	addr := FreeAddr(b.tb)
	b.Settings["listeners"] += ",CONTROLLER://" + addr
	return addr
}

// UseQuorum sets process.roles and controller.quorum.voters, and what goes with them.
func (b *Broker) UseQuorum(roles, voters string) {
	delete(b.Settings, "zookeeper.connect")
	maps.Copy(b.Settings, Settings{
		"process.roles": roles, "node.id": b.Settings["broker.id"], "controller.quorum.voters": voters, "controller.listener.names": "CONTROLLER",
	})
}
