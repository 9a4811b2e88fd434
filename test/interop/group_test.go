//go:build integration

package interop

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const (
	mixedTopic      = "orders"
	mixedGroup      = "mixed"
	mixedPartitions = 6
	// mixedRound is how many records each partition gets at a time.
	mixedRound = 10
)

var mixedValue = regexp.MustCompile(`(?m)^record/\S+$`)

// groupConsumer is a running member of the mixed group.
type groupConsumer struct {
	name   string
	output func() string
	stop   func()
}

func startGroupConsumers(t *testing.T, addr string) []groupConsumer {
	t.Helper()
	java := harness.StartProcess(t, harness.KafkaTool(t, harness.ConsoleConsumer,
		"--bootstrap-server", addr, "--topic", mixedTopic, "--group", mixedGroup, "--from-beginning",
		"--consumer-property", "heartbeat.interval.ms=200", "--consumer-property", "auto.commit.interval.ms=200").Args...)
	kcat := harness.StartProcess(t, harness.Kcat(t, "-b", addr, "-u", "-q", "-E", "-X", "auto.offset.reset=earliest",
		"-X", "heartbeat.interval.ms=200", "-X", "auto.commit.interval.ms=200", "-X", "reconnect.backoff.max.ms=500", "-G", mixedGroup, mixedTopic).Args...)
	return []groupConsumer{
		{"Java", java.Log, func() { java.Stop() }},
		{"librdkafka", kcat.Log, func() { kcat.Stop() }},
		startFranzGroupConsumer(t, addr),
	}
}

func startFranzGroupConsumer(t *testing.T, addr string) groupConsumer {
	t.Helper()
	client := harness.NewClient(t, []string{addr}, kgo.ConsumerGroup(mixedGroup), kgo.ConsumeTopics(mixedTopic),
		kgo.Balancers(kgo.RangeBalancer()), kgo.HeartbeatInterval(200*time.Millisecond),
		kgo.AutoCommitInterval(200*time.Millisecond), kgo.FetchMaxWait(500*time.Millisecond))
	var (
		mu      sync.Mutex
		output  strings.Builder
		polling sync.WaitGroup
	)
	ctx, cancel := context.WithCancel(t.Context())
	polling.Go(func() {
		for ctx.Err() == nil {
			for record := range client.PollFetches(ctx).RecordsAll() {
				mu.Lock()
				fmt.Fprintf(&output, "%s\n", record.Value)
				mu.Unlock()
			}
		}
	})
	stop := func() { cancel(); polling.Wait(); client.Close() }
	t.Cleanup(stop)
	return groupConsumer{"franz-go", func() string { mu.Lock(); defer mu.Unlock(); return output.String() }, stop}
}

// awaitGroup waits until the mixed group has that many members, and is not rebalancing.
func awaitGroup(t *testing.T, admin *kadm.Client, members int) (g kadm.DescribedGroup) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint("a group of ", members), func() error {
		groups, err := admin.DescribeGroups(t.Context(), mixedGroup)
		if g = groups[mixedGroup]; err == nil && (len(g.Members) != members || g.State != "Stable" && g.State != "Empty") {
			return fmt.Errorf("it is %s with %d members: %w", g.State, len(g.Members), g.Err)
		}
		return err
	})
	return g
}

// feedGroup produces one more round, and waits until the group has committed it.
func feedGroup(t *testing.T, broker *harness.Broker, round int) (values []string) {
	t.Helper()
	client := broker.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	var records []*kgo.Record
	for i := range int32(mixedPartitions * mixedRound) {
		values = append(values, fmt.Sprintf("record/%d/%d", round, i))
		records = append(records, &kgo.Record{Topic: mixedTopic, Partition: i % mixedPartitions, Value: []byte(values[i])})
	}
	harness.Check(t, client.ProduceSync(t.Context(), records...).FirstErr())
	harness.Eventually(t, "the commits", func() error {
		committed, err := kadm.NewClient(client).FetchOffsets(t.Context(), mixedGroup)
		for partition := range int32(mixedPartitions) {
			if o, _ := committed.Lookup(mixedTopic, partition); err == nil && o.At != int64(round*mixedRound) {
				return fmt.Errorf("partition %d is at %d", partition, o.At)
			}
		}
		return err
	})
	return values
}

// checkShared wants each value read once, and each consumer to have read an equal share.
func checkShared(t *testing.T, consumers []groupConsumer, want []string) {
	t.Helper()
	var got []string
	for _, c := range consumers {
		c.stop()
		read := mixedValue.FindAllString(c.output(), -1)
		if got = append(got, read...); len(read) != len(want)/len(consumers) {
			t.Errorf("%s read %d records of %d", c.name, len(read), len(want))
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("the group read %q\nwant %q", got, want)
	}
}

func TestThreeClientsShareAGroupAndResumeAfterAKill(t *testing.T) {
	t.Parallel()
	broker := harness.StartBroker(t, harness.Millrace, harness.Settings{"group.initial.rebalance.delay.ms": "0"})
	broker.CreateTopic(mixedTopic, mixedPartitions, 1, nil)
	admin := kadm.NewClient(broker.Client())
	crash := func() {
		broker.Kill()
		broker.Start()
		broker.AwaitTopics(mixedTopic)
	}

	// Running consumers carry on.
	consumers := startGroupConsumers(t, broker.Addr())
	awaitGroup(t, admin, len(consumers))
	values := feedGroup(t, broker, 1)
	crash()
	awaitGroup(t, admin, len(consumers))
	checkShared(t, consumers, append(values, feedGroup(t, broker, 2)...))
	awaitGroup(t, admin, 0)

	// New ones have only the commits to go by.
	crash()
	consumers = startGroupConsumers(t, broker.Addr())
	awaitGroup(t, admin, len(consumers))
	checkShared(t, consumers, feedGroup(t, broker, 3))
}

func TestGroupCarriesOnWhenKafkaAndMillraceSwap(t *testing.T) {
	t.Parallel()
	broker := harness.StartBroker(t, harness.Millrace, harness.Settings{
		"zookeeper.connect": harness.StartZooKeeper(t).Connect(), "broker.id": "1", "group.initial.rebalance.delay.ms": "0",
		"offsets.topic.replication.factor": "1", "offsets.topic.num.partitions": "2",
	})
	broker.CreateTopic(mixedTopic, mixedPartitions, 1, nil)
	admin := kadm.NewClient(broker.Client())
	consumers := []groupConsumer{startFranzGroupConsumer(t, broker.Addr())}
	awaitGroup(t, admin, 1)
	values := feedGroup(t, broker, 1)
	for i, program := range []harness.Program{harness.Kafka, harness.Millrace} {
		before := awaitGroup(t, admin, 1).Members[0].MemberID
		broker.Stop()
		broker.Program = program
		broker.Start()
		broker.AwaitTopics(mixedTopic)
		if after := awaitGroup(t, admin, 1).Members[0].MemberID; after != before {
			t.Errorf("member %s had to join again, as %s", before, after)
		}
		checkShared(t, consumers, values)
		// A new consumer would read again whatever the commits that it finds do not cover.
		consumers = []groupConsumer{startFranzGroupConsumer(t, broker.Addr())}
		awaitGroup(t, admin, 1)
		values = feedGroup(t, broker, i+2)
	}
	checkShared(t, consumers, values)
}
