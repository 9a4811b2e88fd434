//go:build integration

package quorum

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

func copyOf(node *harness.Broker) string { return filepath.Join(node.LogDir(), "__cluster_metadata-1") }

func awaitPage(t *testing.T, node *harness.Broker, path string, texts ...string) {
	t.Helper()
	node.AwaitLog("url=")
	harness.Eventually(t, path, func() error {
		response, err := http.Get(node.HTTPOrigin() + path)
		if err != nil {
			return err
		}
		page, err := io.ReadAll(response.Body)
		for _, text := range texts {
			if !bytes.Contains(page, []byte(text)) {
				err = errors.Join(err, fmt.Errorf("no %q in %.300s", text, page))
			}
		}
		return errors.Join(err, response.Body.Close())
	})
}

func TestAVoterIsReplaced(t *testing.T) {
	t.Parallel()
	c := startCluster(t, nil)
	first, lost := c.brokers[0], c.brokers[2]
	c.awaitWhole()
	runOn(t, first, "quorum status", 0, "NODE STATE BEHIND SIZE ADDRESS", "leader", "follower")
	runOn(t, first, "check", 0, "the quorum works")
	c.await("cluster health", 0, "Quorum: 3 of 3 voters vote")

	lost.Kill()
	runOn(t, first, "quorum status", 1, "3 unreachable")
	c.await("cluster health", 1, "Quorum: 2 of 3 voters vote", "voter 3 is unreachable", "millrace quorum remove")
	awaitPage(t, first, "/metrics", "millrace_quorum_has_leader 1\n", "millrace_quorum_voters 3\n", "millrace_quorum_voters_voting 2\n")
	runOn(t, first, "quorum remove --node 2", 1, "no majority")
	runOn(t, first, "quorum remove --node 3", 0)

	fourth := newNode(t, 4, "broker,controller", first)
	fourth.Start() // It serves as a broker before it may vote.
	runOn(t, first, "quorum add --node 4", 0)
	awaitPage(t, first, "/metrics", "millrace_quorum_voters 3\n", "millrace_quorum_voters_voting 3\n")

	lost.Start() // with its old copy, which must not count
	c.awaitInSync(3)
	lost.AwaitLog("millrace quorum add --node 3")
	first.Kill()
	c.note("on the votes of 2 and 4")
	c.await("topic create another", 0)
}

func TestVotersAndBrokersRunApart(t *testing.T) {
	t.Parallel()
	controllers := harness.NewCluster(t, nil, endless, three...)
	for _, v := range controllers {
		_, v.Settings["listeners"], _ = strings.Cut(v.Settings["listeners"], ",")
		v.Settings["process.roles"] = "controller"
		v.Launch()
	}
	brokers := []*harness.Broker{newNode(t, 11, "broker", controllers[0]), newNode(t, 12, "broker", controllers[0])}
	harness.StartAll(brokers...)
	c := begin(t, brokers...)
	awaitPage(t, controllers[0], "/metrics", "millrace_quorum_voters_voting 3\n")
	for i, v := range controllers {
		awaitPage(t, v, "/readyz", "ready")
		v.Kill()
		c.await(fmt.Sprint("topic create without-", i, " --if-not-exists"), 0)
		v.Launch()
		c.await("cluster health", 0, "Quorum: 3 of 3 voters vote")
	}
	brokers[0].Kill()
	c.note("without the first broker")
	controllers[0].Stop()
}

func TestALostMajorityIsRecovered(t *testing.T) {
	t.Parallel()
	c := startCluster(t, nil)
	survivor := c.brokers[2]
	runOn(t, survivor, "quorum recover --execute", 1, "nothing to recover")
	c.awaitWhole()
	c.brokers[2].Stop()
	c.awaitInSync(2)
	c.note("which the survivor's log lacks, and its metadata does not show")
	for _, b := range c.brokers[:2] {
		b.Kill()
		harness.Check(t, os.RemoveAll(copyOf(b)))
	}
	runOn(t, c.brokers[0], "quorum recover --execute", 1, "has no copy")
	runOn(t, survivor, "quorum recover", 0, "Nothing was changed")
	runOn(t, survivor, "quorum recover --execute", 0, "Recovered")
	harness.StartAll(c.brokers...)
	c.awaitWhole()
	c.awaitInSync(3)
	c.note("recovered")
}

func TestADamagedCopyIsReplacedFromTheOthers(t *testing.T) {
	t.Parallel()
	c := startCluster(t, nil)
	b := c.brokers[0]
	for name, test := range map[string]struct {
		files   string
		crashes bool // the first start
		spoil   func([]byte) []byte
	}{
		"a value":      {"snap/db", false, func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("123456789"), []byte("123456780")) }},
		"the database": {"snap/db", true, func(data []byte) []byte { return data[:2*os.Getpagesize()] }},
		"the log":      {"wal/*.wal", false, func(data []byte) []byte { return append(bytes.Repeat([]byte{1}, 100), data[100:]...) }},
	} {
		c.awaitWhole()
		b.Stop()
		paths, _ := filepath.Glob(filepath.Join(copyOf(b), "etcd-v1/member", test.files))
		data, err := os.ReadFile(paths[0])
		harness.Check(t, errors.Join(err, os.WriteFile(paths[0], test.spoil(data), 0o600), os.RemoveAll(filepath.Join(copyOf(b), "set-aside"))))
		if test.crashes {
			b.Launch()
			b.Wait()
		}
		b.Start()
		c.awaitWhole()
		c.note("after damage to " + name)
		_, err = os.Stat(filepath.Join(copyOf(b), "set-aside"))
		harness.Check(t, err)
	}
}

// It follows the steps in docs/metadata.md.
func TestAClusterMovesThroughAllThreeStores(t *testing.T) {
	t.Parallel()
	brokers := harness.NewCluster(t, nil, harness.Settings{"controlled.shutdown.retry.backoff.ms": "100"}, three...)
	first, export := brokers[0], filepath.Join(t.TempDir(), "export")
	asVoter, listed := first.Settings["listeners"], first.Settings["controller.quorum.voters"]
	leaveQuorum := func(b *harness.Broker) {
		delete(b.Settings, "process.roles")
		b.Settings["listeners"], _, _ = strings.Cut(b.Settings["listeners"], ",")
		harness.Check(t, os.RemoveAll(copyOf(b)))
	}
	leaveQuorum(first)
	first.Start()
	c := begin(t, first)
	move := func(change func()) {
		t.Helper()
		c.stop()
		harness.Check(t, os.RemoveAll(export))
		runOn(t, first, "metadata export --this-copy --output "+export, 0)
		change()
		runOn(t, first, "metadata import --input "+export, 0)
		harness.StartAll(brokers...)
		c.brokers = brokers
	}

	move(func() {
		first.Settings["listeners"] = asVoter
		first.UseQuorum("broker,controller", listed)
		harness.Check(t, os.Remove(filepath.Join(first.LogDir(), embedded.FileName)))
	})
	c.await("cluster rebalance --replication-factor 3 --execute --journal "+filepath.Join(t.TempDir(), "moves"), 0)
	c.awaitInSync(3)
	c.note("grown into three")

	zk := harness.StartZooKeeper(t)
	c.brokers = []*harness.Broker{brokers[1], brokers[2], first} // whose copy is read, so it stops last
	move(func() {
		for _, b := range brokers {
			leaveQuorum(b)
			b.Settings["zookeeper.connect"] = zk.Connect()
		}
	})
	c.note("on ZooKeeper")

	move(func() { harness.MakeVoters(brokers...) })
	c.note("and off it")
	c.awaitInSync(3)
}

func TestOneVoterAloneIsALoneBroker(t *testing.T) {
	t.Parallel()
	const id = "MkU3OEVBNTcwNTJENDM2Qk"
	b := harness.NewBroker(t, harness.Millrace, harness.Settings{"broker.id": "1", "group.initial.rebalance.delay.ms": "0", "cluster.id": id})
	harness.MakeVoters(b)
	b.Start()
	c := begin(t, b)
	c.await("consume story --group readers --exit", 0, "at first") // with the default replication factors
	b.Kill()
	b.Start()
	c.note("after kill -9")
	c.await("cluster health", 0, id)
	b.Stop()
	b.Settings["cluster.id"] = "another"
	wantRefusal(t, b, id)
}

func TestMeetingAJavaNodeIsAClearError(t *testing.T) {
	t.Parallel()
	java := harness.NewKRaftCluster(t, 1, nil)[0]
	java.Start()
	node := newNode(t, 2, "broker", java)
	wantRefusal(t, node, "a Java node in KRaft mode")
}
