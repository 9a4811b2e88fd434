//go:build integration

package swap

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/store/zookeeper"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// ending is how a broker comes to stop.
type ending string

const (
	stopped ending = "stopped"
	killed  ending = "killed"
	// powerCut is a kill, after which the segments lack whatever a journal has. The operator applies that.
	powerCut ending = "power cut"
)

func (e ending) befall(t *testing.T, b *harness.Broker) {
	t.Helper()
	if e == stopped {
		b.Stop()
		return
	}
	b.Kill()
	if e == powerCut {
		for dir := range strings.SplitSeq(b.Settings["log.dirs"], ",") {
			loseJournaled(t, dir)
			t.Log(harness.MillraceTool(t, "log", "apply", dir).Must())
		}
	}
	awaitExpiry(t, b)
}

func TestSameDisk(t *testing.T) {
	testSameDisk(t, []ending{stopped, killed, powerCut}, kafka3, millrace, kafka3)
}

func TestUpgradeOnTheSameDisk(t *testing.T) {
	testSameDisk(t, []ending{stopped, killed}, earlierRelease(t), millrace)
}

func testSameDisk(t *testing.T, endings []ending, first program, heirs ...program) {
	t.Helper()
	zk := harness.StartZooKeeper(t)
	for _, end := range endings {
		t.Run(string(end), func(t *testing.T) {
			t.Parallel() // one waits for sessions to expire while the other works
			b, scramAddr := newLoneKafka(t, zk)
			first.installOn(b)
			b.Start()
			h := newHoldings(t, b, scramAddr)
			for _, heir := range heirs {
				h.add()
				if end == stopped { // Kafka forgets a new log start if it is killed within a minute
					h.trim()
				}
				before := h.survey()
				end.befall(t, b)
				if heir == kafka3 { // It must cope with the copy that Millrace leaves under the name of its temporary file.
					_, err := os.Stat(filepath.Join(strings.Split(b.Settings["log.dirs"], ",")[0], "log-start-offset-checkpoint.tmp"))
					harness.Check(t, err)
				}
				t.Log(heir.name, "takes over")
				heir.installOn(b)
				b.Start()
				wantSameSurvey(t, before, h.survey())
				h.check()
				h.resume()
			}
			h.add()
		})
	}
}

func newLoneKafka(t *testing.T, zk *harness.ZooKeeper) (b *harness.Broker, scramAddr string) {
	t.Helper()
	b = harness.NewBroker(t, harness.Kafka, harness.Settings{
		"broker.id": "1", "zookeeper.connect": zk.Connect() + chroot(t), "zookeeper.session.timeout.ms": "10000",
		"zookeeper.connection.timeout.ms": "60000", "log.cleaner.backoff.ms": "100", "auto.create.topics.enable": "false",
		"offsets.topic.num.partitions": "2", "offsets.topic.replication.factor": "1",
		"transaction.state.log.num.partitions": "2", "transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1",
		"authorizer.class.name": aclAuthorizer, "super.users": "User:ANONYMOUS", "sasl.enabled.mechanisms": "SCRAM-SHA-256",

		"listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
	})
	scramAddr = harness.FreeAddr(t)
	b.Settings["listeners"] += ",SASL_PLAINTEXT://" + scramAddr
	b.Settings["log.dirs"] += "," + filepath.Join(filepath.Dir(b.LogDir()), "second")
	return b, scramAddr
}

// awaitExpiry waits for ZooKeeper to drop a killed broker. Kafka exits if it is started before that.
func awaitExpiry(t *testing.T, b *harness.Broker) {
	t.Helper()
	session, err := zookeeper.Connect(t.Context(), zookeeper.Options{Connect: b.Settings["zookeeper.connect"], SessionTimeout: harness.Patience})
	harness.Check(t, err)
	defer func() { harness.Check(t, session.Close()) }()
	harness.Eventually(t, "the session to expire", func() error {
		_, exists, err := session.Exists(t.Context(), znode.BrokersPath+"/1")
		if exists {
			return errors.New("the broker is registered")
		}
		return err
	})
}
