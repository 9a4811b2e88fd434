//go:build integration

package interop

import (
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func (c commands) configure() {
	c.run("topic create tuned", "", "Created")
	c.await("topic describe tuned", "PARTITION")
	c.run("config set --topic tuned retention.ms=1000000 cleanup.policy=compact,delete", "", "Set retention.ms, cleanup.policy")
	c.run("config set --all-brokers message.max.bytes=2000000", "", "Set")
	c.await("config describe --topic tuned", `(?s)cleanup.policy +topic +compact,delete.*max.message.bytes +all-brokers +2000000`)
	c.run("config unset --all-brokers message.max.bytes", "", "Unset")
	c.run("config set --topic tuned retention.ms=soon", "", "millrace: .*INVALID_CONFIG")
	c.run("config describe --broker 1 zookeeper.connect ssl.key.password", "", `ssl.key.password +default +\(hidden\)\nzookeeper.connect +file`)
	// Moves tell their own throttle from somebody else's by its value.
	c.run("config set --broker 1 leader.replication.throttled.rate=900000000", "", "Set")
	c.await("config describe --broker 1", `leader.replication.throttled.rate +broker +900000000`)
	c.run("config unset --broker 1 leader.replication.throttled.rate", "", "Unset")
	c.run("config set --user alice --default-client producer_byte_rate=5000", "", "Set")
	c.run("config set --ip 192.0.2.1 connection_creation_rate=7", "", "Set")
	c.await("config describe --quotas", `alice +<default> +- +producer_byte_rate +5000\n- +- +192.0.2.1 +connection_creation_rate +7\n`)
	c.run("config unset --user alice --default-client producer_byte_rate", "", "Unset")
	c.await("config describe --user alice", "No such quota")
}

func (c commands) grantAccess() {
	c.run("user set alice", "secret\n", "SCRAM-SHA-256 and SCRAM-SHA-512")
	c.await("user list", `alice +SCRAM-SHA-256 +4096\nalice +SCRAM-SHA-512 +4096\n`)
	c.run("user delete alice --mechanism SCRAM-SHA-256", "", "Deleted")
	c.run("user delete alice", "", `"alice" for SCRAM-SHA-512`)
	c.await("user list alice", "millrace: there is no SCRAM user")

	const consumer = "--allow User:alice --consumer --topic guarded- --group guarded- --prefixed"
	c.run("acl add "+consumer, "", "READ +GROUP")
	c.await("acl list --topic guarded-1", `READ +TOPIC +PREFIXED +guarded-\n.*DESCRIBE +TOPIC`)
	c.await("acl remove "+consumer, "Add --execute to remove 3 ACLs")
	c.run("acl remove --execute "+consumer, "", "Removed 3 ACLs")
	c.await("acl list", "^$")
}

func (c commands) abortTransactions(kafka *harness.Broker) {
	kafka.CreateTopic("payments", 1, 1, nil)
	producer := kafka.Client(kgo.TransactionalID("till"), kgo.DefaultProduceTopic("payments"), kgo.TransactionTimeout(2*harness.Patience))
	harness.Check(c.t, producer.BeginTransaction())
	harness.Check(c.t, producer.ProduceSync(c.t.Context(), kgo.StringRecord("open")).FirstErr())
	kafka.HangTransaction("payments", 4242)
	c.run("produce payments", "plain\n", "Produced")
	c.run("txn list --open", "", `till +Ongoing`)
	c.run("txn describe till", "", `Partitions +payments-0`)
	c.run("txn find-hanging --idle 0s", "", "millrace: found 1 hanging transaction.*--start-offset 1")
	c.run("txn abort --topic payments --partition 0 --start-offset 0", "", "millrace: .*does not hang")
	c.run("txn abort --topic payments --partition 0 --start-offset 1", "", "producer 4242")
	c.run("txn abort till", "", "fenced")
	c.await("consume payments --exit --read-committed", "^plain\n$")
}

// moveReplicas has Kafka's controller move a partition to a second broker.
func (c commands) moveReplicas(zk *harness.ZooKeeper) {
	c.run("topic create moved --partitions 2", "", "Created")
	c.run("produce moved --partition 0", "kept\n", "Produced")
	harness.StartBroker(c.t, harness.Millrace, harness.Settings{"broker.id": "2", "zookeeper.connect": zk.Connect()})
	c.await("cluster health", `\n2 +up`)
	c.run("log verify --topic moved", "", "millrace: not every replica could be checked, as Apache Kafka cannot")
	only := " --topic moved --journal " + filepath.Join(c.t.TempDir(), "moves.json")
	c.await("cluster rebalance --execute"+only, "Finished 1 move")
	c.await("cluster drain 2"+only, `moved +\d +2 +1 `)
	c.await("config describe --broker 1 --json", `^(?:{.*"source":"file"}\n)+$`)
	c.await("config describe --topic moved --json leader.replication.throttled.replicas", `"source":"default"`)
	c.await("cluster elect", "Every partition has its preferred leader")
	c.await("consume moved --exit", "^kept\n$")
}
