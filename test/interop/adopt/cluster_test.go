//go:build integration

// Package adopt has Millrace take over real KRaft clusters.
package adopt

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const mechanism = "SCRAM-SHA-256"

// cluster has a plaintext listener on which everyone is a super user, and one for logins.
type cluster struct {
	harness.KRaft
	t      *testing.T
	logins []string // addresses
}

func newCluster(t *testing.T, release harness.Release, roles ...string) *cluster {
	t.Helper()
	c := &cluster{t: t, KRaft: harness.NewKRaft(t, release, harness.Settings{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
		"delegation.token.secret.key": "token-secret", "auto.create.topics.enable": "false",
		"offsets.topic.num.partitions": "2", "transaction.state.log.num.partitions": "2", "transaction.state.log.min.isr": "1",
		"group.initial.rebalance.delay.ms": "0", "metadata.log.max.record.bytes.between.snapshots": "2048",
		"share.coordinator.state.topic.num.partitions": "2", "share.coordinator.state.topic.min.isr": "1",
		// Members stay for as long as a test may take.
		"group.consumer.session.timeout.ms": "600000", "group.consumer.max.session.timeout.ms": "600000",
		"group.share.session.timeout.ms": "600000", "group.share.max.session.timeout.ms": "600000",
		"group.share.heartbeat.interval.ms": "200", "group.share.min.heartbeat.interval.ms": "200",
	}, roles...)}
	for _, b := range c.Brokers() {
		b.Settings["offsets.topic.replication.factor"] = strconv.Itoa(int(c.factor()))
		b.Settings["transaction.state.log.replication.factor"] = strconv.Itoa(int(c.factor()))
		c.logins = append(c.logins, b.Offer("USERS", harness.Login{
			Mechanism: mechanism, Listener: harness.Settings{"sasl.jaas.config": harness.JAASModule(mechanism, "unused", "unused") + ";"},
		}))
	}
	return c
}

func (c *cluster) factor() int16 { return int16(len(c.Brokers())) }

func (c *cluster) check(err error) {
	c.t.Helper()
	harness.Check(c.t, err)
}

func (c *cluster) client(options ...kgo.Opt) *kgo.Client {
	return harness.NewClient(c.t, harness.Addrs(c.Brokers()), append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
}

func (c *cluster) admin() *kadm.Client { return kadm.NewClient(c.client()) }

func (c *cluster) login(auth scram.Auth) *kgo.Client {
	return harness.NewClient(c.t, c.logins, kgo.SASL(auth.AsSha256Mechanism()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
}

func (c *cluster) kill() {
	for _, b := range c.Nodes {
		b.Pause() // so that none sees another die
	}
	for _, b := range c.Nodes {
		b.Kill()
	}
}

// stop begins with the last node.
func (c *cluster) stop() {
	for _, b := range slices.Backward(c.Nodes) {
		if b.Running() {
			b.Stop()
		}
	}
}

func (c *cluster) adopt(b *harness.Broker, flags ...string) *harness.Command {
	for _, other := range c.Brokers() {
		if other.Settings["process.roles"] == harness.BrokerRole && other != b {
			flags = append(flags, "--broker", other.PropertiesFile())
		}
	}
	return harness.MillraceTool(c.t, append([]string{"metadata", "adopt", b.PropertiesFile()}, flags...)...)
}

func (c *cluster) adoptAll(flags ...string) {
	c.t.Helper()
	for _, b := range c.Nodes {
		c.adopt(b, append(flags, "--execute")...).Must()
	}
}

func (c *cluster) wantRefusal(command *harness.Command, reason string) {
	c.t.Helper()
	if got := command.Try(); got.ExitCode != 1 || !strings.Contains(got.Stdout+got.Stderr, reason) {
		c.t.Fatalf("%v should fail with %q: %+v", command.Args[1:], reason, got)
	}
}

// files has a checksum for each file of a node's, and none for each directory.
func (c *cluster) files(b *harness.Broker) map[string][sha256.Size]byte {
	c.t.Helper()
	sums := map[string][sha256.Size]byte{}
	for dir := range strings.FieldsFuncSeq(b.Settings["log.dirs"]+","+b.Settings["metadata.log.dir"], func(r rune) bool { return r == ',' }) {
		c.check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if sums[path] = [sha256.Size]byte{}; err != nil || entry.IsDir() {
				return err
			}
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			const most = 1 << 20 // Beyond that, indexes have only zeros.
			data, readErr := io.ReadAll(io.LimitReader(file, most))
			info, err := file.Stat()
			if err == nil {
				sums[path] = sha256.Sum256(fmt.Append(data, info.Size(), info.Mode()))
			}
			return errors.Join(err, readErr, file.Close())
		}))
	}
	return sums
}

// unchangedBy fails the test if do leaves a node's files other than it found them.
func (c *cluster) unchangedBy(b *harness.Broker, what string, do func()) {
	c.t.Helper()
	before := c.files(b)
	do()
	after := c.files(b)
	all := maps.Clone(before)
	maps.Copy(all, after)
	for path := range all {
		was, existed := before[path]
		if is, exists := after[path]; was != is || existed != exists {
			c.t.Fatalf("%s has changed %s", what, path)
		}
	}
}

// checkKafkaIsKeptOut does as the official image does at each start.
func (c *cluster) checkKafkaIsKeptOut(b *harness.Broker, formatArgs ...string) {
	c.t.Helper()
	c.unchangedBy(b, "Kafka", func() {
		c.FormatCommand(b, append(formatArgs, "--ignore-formatted")...).Try()
		logged := len(b.Log())
		c.LaunchKafka(b)
		if status := b.Wait(); status != 1 || !strings.Contains(b.Log()[logged:], "millrace-1") {
			c.t.Fatalf("Kafka ended with status %d, and should have named the version of meta.properties", status)
		}
	})
}
