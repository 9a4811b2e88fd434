//go:build integration

package quorum

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/voters"
)

var three = []harness.Program{harness.Millrace, harness.Millrace, harness.Millrace}

// endless is a session that outlasts the test's patience, so whatever ends one has not waited it out.
var endless = harness.Settings{"broker.session.timeout.ms": "600000"}

// cluster is brokers as processes, with a topic that gets a line at each stage of a story and must keep them all.
type cluster struct {
	t       *testing.T
	brokers []*harness.Broker
	lines   []string
}

const story = "story"

func startCluster(t *testing.T, settings harness.Settings) *cluster {
	t.Helper()
	return begin(t, harness.StartCluster(t, nil, settings, three...)...)
}

func begin(t *testing.T, brokers ...*harness.Broker) *cluster {
	t.Helper()
	c := &cluster{t: t, brokers: brokers}
	brokers[0].CreateTopic(story, 1, int16(len(brokers)), harness.Settings{"retention.ms": "123456789"})
	c.note("at first")
	return c
}

func (c *cluster) running() []*harness.Broker {
	return slices.DeleteFunc(slices.Clone(c.brokers), func(b *harness.Broker) bool { return !b.Running() })
}

func (c *cluster) client(options ...kgo.Opt) *kgo.Client {
	return harness.NewClient(c.t, harness.Addrs(c.running()), append(options, kgo.AlwaysRetryEOF(), kgo.UnknownTopicRetries(-1))...)
}

func (c *cluster) note(line string) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), harness.Patience)
	defer cancel()
	client := c.client(kgo.DefaultProduceTopic(story), kgo.ConsumeTopics(story))
	defer client.Close()
	harness.Check(c.t, client.ProduceSync(ctx, kgo.StringRecord(line)).FirstErr())
	c.lines = append(c.lines, line)
	var got []string
	for !slices.Contains(got, line) {
		fetches := client.PollFetches(ctx)
		harness.Check(c.t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	if !slices.Equal(got, c.lines) {
		c.t.Fatalf("the topic holds %q, want %q", got, c.lines)
	}
	c.await("config describe --topic "+story, 0, "123456789")
}

// awaitInSync waits until the topic's in-sync replicas are as many as count, and every running broker knows it.
func (c *cluster) awaitInSync(count int) {
	c.t.Helper()
	for _, b := range c.running() {
		admin := kadm.NewClient(b.Client())
		harness.Eventually(c.t, "the replicas to be in sync", func() error {
			topics, err := admin.ListTopics(c.t.Context(), story)
			if p := topics[story].Partitions[0]; err == nil && (len(p.ISR) != count || p.Leader < 0) {
				err = fmt.Errorf("leader %d, in sync %v", p.Leader, p.ISR)
			}
			return err
		})
		admin.Close()
	}
}

func (c *cluster) awaitWhole() (leader int32) {
	c.t.Helper()
	return voters.Of(c.t, c.brokers[0]).AwaitWhole()
}

func (c *cluster) stop() {
	c.t.Helper()
	for _, b := range c.running() {
		b.Stop()
	}
}

// attempt returns how a command differs from what is wanted. Runs of spaces in its output count as one.
func attempt(t *testing.T, args []string, status int, texts ...string) (err error) {
	t.Helper()
	result := harness.MillraceTool(t, args...).Try()
	output := strings.Join(strings.Fields(result.Stdout+result.Stderr), " ")
	if result.ExitCode != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(output, text) }) {
		err = errors.Join(fmt.Errorf("%v: want status %d and %q, got %d", args, status, texts, result.ExitCode), errors.New(result.Stdout+result.Stderr))
	}
	return err
}

// await repeats a command of a client's until it has a status, and says the texts.
func (c *cluster) await(command string, status int, texts ...string) {
	c.t.Helper()
	args := append(strings.Fields(command), "--bootstrap-server", strings.Join(harness.Addrs(c.running()), ","))
	harness.Eventually(c.t, command, func() error { return attempt(c.t, args, status, texts...) })
}

// runOn runs a command once, with a node's settings.
func runOn(t *testing.T, node *harness.Broker, command string, status int, texts ...string) {
	t.Helper()
	harness.Check(t, attempt(t, append(strings.Fields(command), node.PropertiesFile()), status, texts...))
}

// newNode prepares one more node of a quorum.
func newNode(t *testing.T, id int, roles string, like *harness.Broker) *harness.Broker {
	t.Helper()
	settings := maps.Clone(like.Settings)
	delete(settings, "listeners")
	delete(settings, "log.dirs")
	settings["broker.id"] = fmt.Sprint(id)
	node := harness.NewBroker(t, harness.Millrace, settings)
	if strings.Contains(roles, "controller") {
		node.AddControllerListener()
	}
	node.UseQuorum(roles, like.Settings["controller.quorum.voters"])
	return node
}

// wantRefusal starts a node that must end, and say why.
func wantRefusal(t *testing.T, node *harness.Broker, text string) {
	t.Helper()
	before := len(node.Log())
	if node.Launch(); node.Wait() != 1 || !strings.Contains(node.Log()[before:], text) {
		t.Fatalf("the node must end, and say %q", text)
	}
}
