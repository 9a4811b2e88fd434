//go:build integration

package differential

import (
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// cluster is one side of the comparison. Its first broker is the controller and
// both coordinators, and has an authorizer and delegation tokens. The second
// starts later, has neither, and keeps two log directories. Against Kafka 4.4
// there is neither a second broker nor ZooKeeper.
type cluster struct {
	name          string
	zooKeeper     *harness.ZooKeeper
	first, second *harness.Broker
	saslAddr      string // of the first broker

	*catalogue
	addresses *strings.Replacer // from ports and paths to what they are for
	aliases   map[string]string // from ids to names that both sides share
	owners    map[string]*script
}

// catalogue is what both sides are asked about.
type catalogue struct {
	kraft                         bool                                         // Kafka is 4.4
	oldest, newest                map[kmsg.Key]int16                           // of the versions that both sides serve
	topicSettings, brokerSettings []kmsg.DescribeConfigsResponseResourceConfig // Kafka's
}

const (
	plainUsers = `org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="secret" user_bob="secret";`
	scramUsers = `org.apache.kafka.common.security.scram.ScramLoginModule required;`
)

// commonSettings are those of every broker.
func commonSettings() harness.Settings {
	return harness.Settings{
		"default.replication.factor":                "1", // where the defaults differ
		"offsets.topic.num.partitions":              "1",
		"offsets.topic.replication.factor":          "1",
		"transaction.state.log.num.partitions":      "1",
		"transaction.state.log.replication.factor":  "1",
		"transaction.state.log.min.isr":             "1",
		"group.initial.rebalance.delay.ms":          "0",
		"auto.leader.rebalance.enable":              "false",
		"log.retention.ms":                          "-1",
		"log.cleaner.dedupe.buffer.size":            "8388608", // as the harness gives Kafka
		"log.index.size.max.bytes":                  "4096",
		"replica.fetch.backoff.ms":                  "20",
		"connection.failed.authentication.delay.ms": "0",
	}
}

// guardFirst gives the first broker a listener for logins, and an authorizer.
func (c *cluster) guardFirst(authorizer string) {
	c.first.Settings["listeners"] += ",SASL_PLAINTEXT://" + c.saslAddr
	maps.Copy(c.first.Settings, harness.Settings{
		"sasl.enabled.mechanisms":     "PLAIN,SCRAM-SHA-256",
		"authorizer.class.name":       authorizer,
		"super.users":                 "User:ANONYMOUS",
		"delegation.token.secret.key": "differential",

		"listener.name.sasl_plaintext.plain.sasl.jaas.config":         plainUsers,
		"listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": scramUsers,
	})
}

func newSide(t *testing.T, name string, first *harness.Broker, known *catalogue) *cluster {
	t.Helper()
	return &cluster{
		name: name, first: first, saslAddr: harness.FreeAddr(t), catalogue: known,
		aliases: map[string]string{}, owners: map[string]*script{},
	}
}

func newCluster(t *testing.T, name string, program harness.Program, zooKeeper *harness.ZooKeeper, known *catalogue) *cluster {
	t.Helper()
	shared := commonSettings()
	shared["zookeeper.connect"], shared["zookeeper.session.timeout.ms"] = zooKeeper.Connect()+"/"+name, "60000"
	c := newSide(t, name, harness.NewBroker(t, program, shared), known)
	c.zooKeeper, c.second = zooKeeper, harness.NewBroker(t, program, shared)
	c.first.Settings["broker.id"] = "1"
	c.guardFirst("kafka.security.authorizer.AclAuthorizer")
	secondHome := filepath.Dir(c.second.LogDir())
	maps.Copy(c.second.Settings, harness.Settings{
		"broker.id":                 "2",
		"auto.create.topics.enable": "false",
		"log.dirs":                  secondHome + "/a," + secondHome + "/b",
	})
	c.addresses = strings.NewReplacer(
		port(t, c.first.Addr()), ":first", port(t, c.saslAddr), ":sasl", port(t, c.second.Addr()), ":second",
		shared["zookeeper.connect"], "ZooKeeper", filepath.Dir(c.first.LogDir()), "first", secondHome, "second")
	return c
}

func port(t *testing.T, addr string) string {
	t.Helper()
	_, port, err := net.SplitHostPort(addr)
	harness.Check(t, err)
	return fmt.Sprint(":", port)
}
