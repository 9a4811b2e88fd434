//go:build integration

package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// operator runs millrace's commands on a rig.
type operator struct {
	*rig
	journal string
}

func (o operator) arguments(line string) []string {
	args := append(strings.Fields(line), "--brokers", strings.Join(harness.Addrs(o.serving()), ","))
	if args[0] == "cluster" && args[1] != "health" && args[1] != "elect" {
		args = append(args, "--journal", o.journal)
	}
	return args
}

// try returns an error unless a command ends with status, and prints each text. Runs of spaces count as one.
func (o operator) try(line string, status int, texts ...string) error {
	result := harness.MillraceTool(o.tb, o.arguments(line)...).Try()
	printed := strings.Join(strings.Fields(result.Stdout+result.Stderr), " ")
	if result.ExitCode != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(printed, text) }) {
		return fmt.Errorf("%s: want status %d and %q, got %d and\n%s%s", line, status, texts, result.ExitCode, result.Stdout, result.Stderr)
	}
	return nil
}

func (o operator) run(line string, status int, texts ...string) {
	o.tb.Helper()
	harness.Check(o.tb, o.try(line, status, texts...))
}

func (o operator) await(line string, status int, texts ...string) {
	o.tb.Helper()
	harness.Eventually(o.tb, line, func() error { return o.try(line, status, texts...) })
}

// interrupt starts moves, and ends the command while it follows them.
func (o operator) interrupt(line string) {
	o.tb.Helper()
	command := harness.StartProcess(o.tb, append([]string{harness.MillraceBinary(o.tb)}, o.arguments(line)...)...)
	command.AwaitLog("moves ended")
	command.Signal(syscall.SIGINT)
	if status := command.Wait(); status != 1 || !strings.Contains(command.Log(), "millrace cluster follow --journal "+o.journal) {
		o.tb.Fatalf("%s ended with status %d:\n%s", line, status, command.Log())
	}
}

// awaitOnlyForeignThrottles waits until the throttles are those that the test has set, and the journal is gone.
func (o operator) awaitOnlyForeignThrottles() {
	o.tb.Helper()
	const rates = " leader.replication.throttled.rate follower.replication.throttled.rate"
	o.await("config describe --topic orders --all", 0,
		"leader.replication.throttled.replicas topic 9:9 ", "follower.replication.throttled.replicas topic * ")
	o.await("config describe --broker 1"+rates, 0, "leader.replication.throttled.rate broker 900000000", "follower.replication.throttled.rate default")
	o.await("config describe --broker 2"+rates, 0, "leader.replication.throttled.rate default", "follower.replication.throttled.rate default")
	if _, err := os.Stat(o.journal); err == nil {
		o.tb.Error("the journal is still there")
	}
}

const (
	movedPartitions = 6
	movedRecords    = 40 // in each partition: enough for several fetches, so that a throttle holds a move back
)

func movedValue(partition int32, offset int64) string {
	return strings.Repeat(fmt.Sprintf("%d/%07d ", partition, offset), 10_000)
}

func (o operator) fill() {
	o.tb.Helper()
	producer := harness.NewClient(o.tb, harness.Addrs(o.serving()), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer producer.Close()
	var records []*kgo.Record
	for partition := range int32(movedPartitions) {
		for offset := range int64(movedRecords) {
			records = append(records, &kgo.Record{Topic: "orders", Partition: partition, Value: []byte(movedValue(partition, offset))})
		}
	}
	harness.Check(o.tb, producer.ProduceSync(o.tb.Context(), records...).FirstErr())
}

func (o operator) wantEveryRecord() {
	o.tb.Helper()
	consumer := harness.NewClient(o.tb, harness.Addrs(o.serving()), kgo.ConsumeTopics("orders"))
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(o.tb.Context(), harness.Patience)
	defer cancel()
	for read := 0; read < movedPartitions*movedRecords; {
		fetches := consumer.PollFetches(ctx)
		harness.Check(o.tb, fetches.Err())
		for record := range fetches.RecordsAll() {
			if read++; string(record.Value) != movedValue(record.Partition, record.Offset) {
				o.tb.Fatalf("offset %d of partition %d holds another record", record.Offset, record.Partition)
			}
		}
	}
}

func (o operator) awaitShares(replicas, leaders [3]int) {
	o.tb.Helper()
	o.awaitViews("the brokers to have their shares", func(view *kmsg.MetadataResponse) error {
		var held, led [3]int
		for _, p := range view.Topics[0].Partitions {
			for _, id := range p.Replicas {
				if held[id-1]++; id == p.Leader {
					led[id-1]++
				}
			}
		}
		if held != replicas || led != leaders {
			return fmt.Errorf("they have %v replicas and %v leaders", held, led)
		}
		return nil
	}, "orders")
}

// awaitMembers waits until every broker knows which others serve, and which is the controller.
func (o operator) awaitMembers() {
	o.tb.Helper()
	o.awaitViews("the brokers to know each other", func(view *kmsg.MetadataResponse) error {
		if len(view.Brokers) != len(o.serving()) {
			return fmt.Errorf("it lists %d brokers", len(view.Brokers))
		}
		return nil
	})
	o.controller()
}

func TestCommandsDrainAndRebalanceACluster(t *testing.T) { onEachStore(t, drainAndRebalance) }

func drainAndRebalance(t *testing.T, zk *harness.ZooKeeper) {
	t.Helper()
	// Over so long a window, a throttled move gets no second fetch before the test has acted.
	o := operator{startRig(t, zk, harness.Settings{"replication.quota.window.num": "300"}, three...), filepath.Join(t.TempDir(), "moves.json")}
	o.controller().CreateTopic("orders", movedPartitions, 2, harness.Settings{
		"leader.replication.throttled.replicas": "9:9",
		// Brokers learn of a change to a topic a little later, by when a small move could have ended.
		"follower.replication.throttled.replicas": "*",
	})
	o.awaitInSync("orders")
	o.fill()
	o.run("config set --broker 1 leader.replication.throttled.rate=900000000", 0)
	o.run("cluster rebalance --execute", 0, "Nothing to move.")
	o.run("cluster drain 2 3 --execute", 1, "orders-0 has a replication factor of 2")
	o.run("cluster drain 3", 0, "TOPIC PARTITION FROM TO TO COPY", "1 4 -> 6 2 -> 3 2 4 -> 6 2 -> 3 3 4 -> 0 2 -> 0",
		"4 moves, copying 4 replicas (15.3 MiB).", "Nothing was changed.")

	o.interrupt("cluster drain 3 --execute --throttle 1kB")
	o.run("config describe --broker 2", 0, "follower.replication.throttled.rate broker 1000 ")
	o.run("config describe --topic orders", 0, "leader.replication.throttled.replicas topic 9:9,")
	o.await("cluster health", 0, "0 under-replicated, 4 being moved")
	o.run("cluster drain 3", 1, "LEFT ALONE BECAUSE", "it is being moved already")
	o.run("cluster rebalance --execute", 1, "holds earlier moves")
	o.run("cluster cancel", 0, "Cancelled 4 moves.")
	o.awaitOnlyForeignThrottles()
	o.awaitShares([3]int{4, 4, 4}, [3]int{2, 2, 2})

	o.interrupt("cluster drain 3 --execute --throttle 1kB")
	o.run("cluster follow --throttle none", 0, "Finished 4 moves.")
	o.awaitOnlyForeignThrottles()
	o.awaitShares([3]int{6, 6, 0}, [3]int{3, 3, 0})

	o.run("cluster rebalance --execute --json", 0, `"copies":4`, `{"moved":`, "broker 1 keeps a throttled rate")
	o.awaitOnlyForeignThrottles()
	o.awaitShares([3]int{4, 4, 4}, [3]int{2, 2, 2})

	o.run("config set --topic orders min.insync.replicas=2", 0)
	o.broker(3).Stop()
	o.awaitDropped(o.broker(3), "orders")
	o.await("cluster health", 1, "3 down - 4 0", "under-min-isr", "0 offline, 4 under min ISR, 4 under-replicated",
		"broker 3: no-answer")
	input := filepath.Join(t.TempDir(), "input")
	harness.Check(t, os.WriteFile(input, []byte("refused\n"), 0o600))
	o.await("produce orders --partition 0 --timeout 3s --file "+input, 1, "partition orders-0 refuses records", "NOT_ENOUGH_REPLICAS")
	o.run("log verify --topic orders", 1, "broker 3: no-answer", "Checked 8 replicas on 2 brokers", "not every replica could be checked")
	o.awaitMembers()
	o.run("cluster rebalance", 0, "broker 3 is down")
	o.run("cluster drain 3 --execute", 0, "Finished 4 moves.")
	o.awaitOnlyForeignThrottles()
	o.awaitShares([3]int{6, 6, 0}, [3]int{3, 3, 0})
	o.awaitInSync("orders")

	o.broker(3).Start()
	o.awaitMembers()
	o.await("cluster health", 0, "3 up - 0 0")
	o.run("cluster rebalance --replication-factor 3 --execute --throttle none", 0, "Finished 6 moves.")
	harness.AwaitIdenticalReplicas(t, o.brokers, "orders", movedPartitions)
	o.wantEveryRecord()
}

func TestCommandsElectLeaders(t *testing.T) {
	o := operator{rig: startRig(t, harness.StartZooKeeper(t), nil, three[:2]...)}
	o.controller().CreateTopic("orders", 2, 2, nil)
	o.awaitInSync("orders")
	o.broker(2).Stop()
	o.awaitDropped(o.broker(2), "orders")
	o.awaitMembers()
	o.run("cluster elect", 1, "1 2,1 1", "PREFERRED_LEADER_NOT_AVAILABLE", "1 of 1 election failed")
	o.broker(2).Start()
	o.awaitInSync("orders")
	o.run("cluster elect orders", 0, "elected")
	o.awaitShares([3]int{2, 2}, [3]int{1, 1})

	o.broker(2).Stop()
	o.awaitDropped(o.broker(2), "orders")
	o.broker(1).Stop()
	o.broker(2).Start()
	o.awaitMembers()
	o.await("cluster health", 1, "1 down", "2 offline")
	o.run("txn find-hanging", 1, "could not search 2 offline partitions")
	o.run("cluster elect --unclean", 0, "orders 0 none", "orders 1 none", "Nothing was changed.")
	o.run("cluster elect orders --partition 1 --unclean --execute", 0, "elected")
	o.await("cluster health", 1, "1 offline, 0 under min ISR, 1 under-replicated")
}
