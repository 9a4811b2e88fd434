//go:build integration

package swap

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/engine/repair"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// The topics are named for what happens to them after Millrace is killed.
const (
	extendedTopic  = "extended"
	truncatedTopic = "truncated"
	rewrittenTopic = "rewritten"
)

var journaledTopics = []string{extendedTopic, truncatedTopic, rewrittenTopic}

// crashed is a lone broker that Millrace has left with entries for each topic in its journal.
type crashed struct {
	access
	broker       *harness.Broker
	acknowledged map[string][]string
}

func crash(t *testing.T, zk *harness.ZooKeeper) *crashed {
	t.Helper()
	b := harness.StartBroker(t, harness.Millrace, harness.Settings{
		"broker.id": "1", "zookeeper.connect": zk.Connect() + chroot(t), "zookeeper.session.timeout.ms": "10000",
		"zookeeper.connection.timeout.ms": "60000", "log.cleaner.backoff.ms": "100", "inter.broker.protocol.version": "2.8",
	})
	c := &crashed{access: access{t: t, seeds: []string{b.Addr()}}, broker: b, acknowledged: map[string][]string{}}
	for _, topic := range journaledTopics {
		b.CreateTopic(topic, 1, 1, nil)
	}
	harness.Eventually(t, "a kill that does not follow a checkpoint of the journal", func() error {
		c.produce("from Millrace", 10)
		b.Kill()
		entries := journalOf(t, b.LogDir())
		for _, topic := range journaledTopics {
			if len(entries[c.firstSegment(topic)]) < 5 {
				c.start(millrace)
				return fmt.Errorf("the journal has %v", entries)
			}
		}
		return nil
	})
	return c
}

func (c *crashed) start(heir program) {
	c.t.Helper()
	awaitExpiry(c.t, c.broker)
	heir.installOn(c.broker)
	c.broker.Start()
	c.broker.AwaitTopics(journaledTopics...)
}

// produce appends count batches to each topic. Its first ten records share a key, so one compaction leaves nothing for another.
func (c *crashed) produce(label string, count int) {
	c.t.Helper()
	client := c.client(kgo.ProducerLinger(0))
	defer client.Close()
	for i := range count {
		for _, topic := range journaledTopics {
			key := fmt.Append(nil, max(len(c.acknowledged[topic]), 9))
			record := &kgo.Record{Topic: topic, Key: key, Value: fmt.Append(nil, label, " ", i)}
			harness.Check(c.t, client.ProduceSync(patient(c.t), record).FirstErr())
			c.acknowledged[topic] = append(c.acknowledged[topic], string(record.Value))
		}
	}
}

func (c *crashed) read() map[string][]string {
	c.t.Helper()
	values := map[string][]string{}
	for _, topic := range journaledTopics {
		c.eventually("a read of "+topic, func(ctx context.Context, client *kgo.Client) error {
			records, err := readPartition(ctx, client, topic, 0, uncommitted)
			values[topic] = valuesOf(records)
			return err
		})
	}
	return values
}

func (c *crashed) want(values map[string][]string) {
	c.t.Helper()
	if diff := cmp.Diff(values, c.read()); diff != "" {
		c.t.Errorf("the topics differ (-want +got):\n%s", diff)
	}
}

func (c *crashed) firstSegment(topic string) string {
	return segment.Path(filepath.Join(c.broker.LogDir(), topic+"-0"), 0, segment.LogSuffix)
}

func (c *crashed) journal() (j repair.Journal) {
	c.t.Helper()
	out := harness.MillraceTool(c.t, "log", "apply", c.broker.LogDir(), "--dry-run", "--json").Must()
	harness.Check(c.t, json.Unmarshal([]byte(out), &j))
	return j
}

type journalEntry struct {
	Type, Topic, Token                     string
	Partition, Segment, LogPosition, Bytes int64
}

// journalOf returns the entries of a log directory's journal, by the path of their segment.
func journalOf(t *testing.T, dir string) map[string][]journalEntry {
	t.Helper()
	entries := map[string][]journalEntry{}
	for _, name := range logdir.JournalFiles {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			continue
		}
		for line := range strings.Lines(harness.MillraceTool(t, "log", "dump", filepath.Join(dir, name), "--json").Must()) {
			var e journalEntry
			harness.Check(t, json.Unmarshal([]byte(line), &e))
			if e.Type == "entry" {
				path := segment.Path(filepath.Join(dir, fmt.Sprint(e.Topic, "-", e.Partition)), e.Segment, segment.LogSuffix)
				entries[path] = append(entries[path], e)
			}
		}
	}
	return entries
}

// loseJournaled does the worst that a power cut can. Each log's newest segment loses every byte that the journal
// stands in for, and its indexes lose their entries.
func loseJournaled(t *testing.T, dir string) {
	t.Helper()
	for path, entries := range journalOf(t, dir) {
		segments, err := filepath.Glob(filepath.Join(filepath.Dir(path), "*"+segment.LogSuffix))
		harness.Check(t, err)
		if len(segments) == 0 || path != slices.Max(segments) {
			continue
		}
		tokens, err := filepath.Glob(filepath.Join(filepath.Dir(path), "*"+logdir.JournalTokenSuffix))
		harness.Check(t, err)
		data, err := os.ReadFile(path)
		harness.Check(t, err)
		slices.SortFunc(entries, func(a, b journalEntry) int { return int(b.LogPosition - a.LogPosition) })
		for _, e := range entries {
			end := e.LogPosition + e.Bytes
			isItsToken := func(path string) bool { return strings.HasPrefix(filepath.Base(path), e.Token) }
			switch {
			case !slices.ContainsFunc(tokens, isItsToken): // It was synced when it left the journal.
			case end == int64(len(data)):
				data = data[:e.LogPosition]
			default:
				clear(data[e.LogPosition:end])
			}
		}
		base := strings.TrimSuffix(path, segment.LogSuffix)
		harness.Check(t, errors.Join(os.WriteFile(path, data, 0o644),
			os.WriteFile(base+segment.OffsetIndexSuffix, nil, 0o644), os.WriteFile(base+segment.TimeIndexSuffix, nil, 0o644)))
	}
}

func TestKafkaTakesOverAfterAPowerCut(t *testing.T) {
	c := crash(t, harness.StartZooKeeper(t))
	dir := c.broker.LogDir()
	loseJournaled(t, dir)
	if j := c.journal(); j.Missing < 5*len(journaledTopics) {
		t.Fatalf("the power cut has taken too little: %+v", j)
	}
	for _, command := range [][]string{
		{"log", "verify", dir},
		{"check", c.broker.PropertiesFile(), "--offline", "--override", "millrace.http.listener="},
	} {
		if out := harness.MillraceTool(t, command...).Must(); !strings.Contains(out, "millrace log apply "+dir) {
			t.Errorf("%v does not name the step to take:\n%s", command, out)
		}
	}
	harness.MillraceTool(t, "log", "apply", dir).Must()
	c.start(kafka3)
	c.produce("from Kafka", 1)
	c.want(c.acknowledged)
	c.broker.Stop()
	harness.MillraceTool(t, "log", "verify", dir).Must()
}

func TestReplayLeavesWhatKafkaHasChanged(t *testing.T) { testReplayAfter(t, kafka3) }

func TestReplayLeavesWhatTheEarlierReleaseHasChanged(t *testing.T) {
	testReplayAfter(t, earlierRelease(t))
}

// testReplayAfter has a program that knows no journal put other bytes where the journal's belong.
func testReplayAfter(t *testing.T, other program) {
	t.Helper()
	zk := harness.StartZooKeeper(t)
	for _, end := range []ending{stopped, killed} {
		t.Run(string(end), func(t *testing.T) {
			t.Parallel()
			c := crash(t, zk)
			torn := journalOf(t, c.broker.LogDir())[c.firstSegment(truncatedTopic)]
			harness.Check(t, os.Truncate(c.firstSegment(truncatedTopic), torn[len(torn)-4].LogPosition+20))

			c.start(other)
			c.produce("from the other program", 2)
			c.compact(rewrittenTopic)
			before := c.read()
			if got, all := len(before[truncatedTopic]), len(before[extendedTopic]); got != all-4 {
				t.Fatalf("%s has kept %d records of %d in the torn log", other.name, got, all)
			}
			end.befall(t, c.broker)

			if j := c.journal(); j.Void == 0 || j.Present+j.Missing > 0 {
				t.Errorf("after %s the journal has %+v", other.name, j)
			}
			c.start(millrace)
			c.want(before)
		})
	}
}

// compact returns once the running broker has rewritten a topic's first segment.
func (c *crashed) compact(topic string) {
	c.t.Helper()
	c.once("compacting "+topic, func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{
			{Name: "cleanup.policy", Value: new("compact")}, {Name: "segment.ms", Value: new("1")},
			{Name: "min.cleanable.dirty.ratio", Value: new("0")},
		}, topic)
		return err
	})
	harness.Eventually(c.t, "a roll", func() error {
		c.produce("to roll", 1)
		segments, err := filepath.Glob(filepath.Join(filepath.Dir(c.firstSegment(topic)), "*"+segment.LogSuffix))
		if len(segments) < 2 {
			return errors.Join(err, errors.New("there is one segment"))
		}
		return nil
	})
	harness.Eventually(c.t, "a compaction", func() error {
		if values := c.read()[topic]; len(values) >= len(c.acknowledged[topic]) {
			return fmt.Errorf("all %d records are left", len(values))
		}
		return nil
	})
}

func TestReplayLeavesWhatTheEarlierToolsHaveChanged(t *testing.T) {
	tool := earlierRelease(t).binary
	c := crash(t, harness.StartZooKeeper(t))
	last := len(c.acknowledged[truncatedTopic]) - 1
	harness.NewCommand(t, tool, "log", "trim", filepath.Dir(c.firstSegment(truncatedTopic)), "--from", fmt.Sprint(last-2)).Must()
	c.acknowledged[truncatedTopic] = c.acknowledged[truncatedTopic][:last-2]

	// The repair puts a shorter batch in the place of the last but two, so those after it move.
	path := c.firstSegment(rewrittenTopic)
	entries := journalOf(t, c.broker.LogDir())[path]
	data, err := os.ReadFile(path)
	harness.Check(t, err)
	data[entries[len(entries)-2].LogPosition-1] ^= 1
	harness.Check(t, os.WriteFile(path, data, 0o644))
	harness.NewCommand(t, tool, "log", "repair", filepath.Dir(path)).Must()
	c.acknowledged[rewrittenTopic] = slices.Delete(c.acknowledged[rewrittenTopic], last-2, last-1)

	// The log that neither has touched is still restored.
	lost := journalOf(t, c.broker.LogDir())[c.firstSegment(extendedTopic)]
	harness.Check(t, os.Truncate(c.firstSegment(extendedTopic), lost[len(lost)-1].LogPosition))
	c.start(millrace)
	c.want(c.acknowledged)
}
