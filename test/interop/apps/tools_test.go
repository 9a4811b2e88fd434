//go:build interop

package apps

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// Main classes, under org.apache.kafka.tools.
const (
	topicsTool        = "TopicCommand"
	groupsTool        = "consumer.group.ConsumerGroupCommand"
	reassignTool      = "reassign.ReassignPartitionsCommand"
	electionTool      = "LeaderElectionCommand"
	logDirsTool       = "LogDirsCommand"
	offsetsTool       = "GetOffsetShell"
	deleteRecordsTool = "DeleteRecordsCommand"
	transactionsTool  = "TransactionsCommand"
)

// operator runs one release's tools. In their arguments and in what is wanted of
// them, NAME stands for the topic, group and transactional id that it works on.
type operator struct {
	t *testing.T
	cluster
	jvm  *harness.Dialogue
	name string
}

func TestKafkasTools(t *testing.T) {
	for _, release := range []harness.Release{harness.Release3, harness.Release4} {
		t.Run(release.Version, func(t *testing.T) {
			jvm := harness.StartDialogue(t, release.WithProgram(t, "testdata/Tools.java").Tool(t, "Tools").Args...)
			c := startMillrace(t)
			run := func(name string, work func(operator)) {
				t.Run(name, func(t *testing.T) { work(operator{t: t, cluster: c, jvm: jvm, name: name}) })
			}
			run("topics", operator.topics)
			run("groups", operator.groups)
			run("records", operator.records)
			run("transactions", operator.transactions)
			run("replicas", operator.replicas) // last, as it restarts a broker
		})
	}
}

// try runs a tool, and matches each pattern against its output, in which blanks are squeezed and the exit status comes last.
func (o operator) try(tool, args string, patterns ...string) error {
	command := []string{"org.apache.kafka.tools." + tool, "--bootstrap-server", o.servers}
	var output strings.Builder
	for _, line := range o.jvm.Ask(o.t, append(command, strings.Fields(strings.ReplaceAll(args, "NAME", o.name))...)...) {
		fmt.Fprintln(&output, strings.Join(strings.Fields(line), " "))
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + strings.ReplaceAll(pattern, "NAME", o.name)).MatchString(output.String()) {
			return fmt.Errorf("%s %s: nothing matches %q in\n%s", tool, args, pattern, &output)
		}
	}
	return nil
}

const success = "^exit 0$"

func (o operator) run(tool, args string, patterns ...string) {
	o.t.Helper()
	harness.Check(o.t, o.try(tool, args, append(patterns, success)...))
}

// await is for what reaches the brokers a moment after the change that caused it.
func (o operator) await(tool, args string, patterns ...string) {
	o.t.Helper()
	harness.Eventually(o.t, "a tool's output", func() error { return o.try(tool, args, append(patterns, success)...) })
}

// createFilled creates the topic with ten records in each partition.
func (o operator) createFilled(assignment ...string) {
	o.run(topicsTool, "--create --topic NAME --replica-assignment "+strings.Join(assignment, ","), "Created topic NAME")
	produce(o.t, o.producer(o.t), o.name, len(assignment), numberedLines(0, 10*len(assignment))...)
}

func (o operator) topics() {
	const create = "--create --topic NAME --partitions 2 --replication-factor 3 --config retention.ms=86400123"
	o.run(topicsTool, create, "Created topic NAME")
	o.await(topicsTool, "--list", "^NAME$")
	harness.Check(o.t, o.try(topicsTool, create, "already exists", "^exit 1$"))
	o.await(topicsTool, "--describe --topic NAME", "PartitionCount: 2 ReplicationFactor: 3 Configs: retention.ms=86400123$")
	o.await(topicsTool, "--alter --topic NAME --partitions 3")
	o.await(topicsTool, "--describe --topic NAME", "PartitionCount: 3", `Partition: 2 Leader: \d Replicas: \d,\d,\d Isr: \d,\d,\d`)
	o.run(topicsTool, "--describe --topic NAME --under-replicated-partitions", `\A\s*exit`)
	o.run(topicsTool, "--delete --topic NAME")
	o.await(topicsTool, "--list --topic NAME", `\A\s*exit`)
}

func (o operator) groups() {
	o.createFilled("1:2", "2:3")
	member := o.client(o.t, kgo.ClientID("reader"), kgo.ConsumerGroup(o.name), kgo.ConsumeTopics(o.name),
		kgo.Balancers(kgo.RangeBalancer()), kgo.DisableAutoCommit())
	o.await(groupsTool, "--describe --group NAME --state", `^NAME \S+ \(\d\) range Stable 1$`)
	harness.Check(o.t, member.CommitRecords(o.t.Context(), &kgo.Record{Topic: o.name, Offset: 3, LeaderEpoch: -1}))
	o.run(groupsTool, "--list", "^NAME$")
	o.run(groupsTool, "--list --state stable", "^NAME Stable$")
	o.run(groupsTool, "--describe --group NAME", `^NAME NAME 0 4 10 6 reader-\S+ /127.0.0.1 reader$`, "^NAME NAME 1 - 10 - reader-")
	o.run(groupsTool, "--describe --group NAME --members --verbose", `/127.0.0.1 reader 2 .*0,1`)
	harness.Check(o.t, o.try(groupsTool, "--delete --group NAME", "GroupNotEmptyException"))
	member.Close()

	o.run(groupsTool, "--reset-offsets --group NAME --topic NAME --to-offset 7 --execute", "NAME NAME 0 7", "NAME NAME 1 7")
	o.run(groupsTool, "--describe --group NAME", "^NAME NAME 0 7 10 3 - - -$", "^NAME NAME 1 7 10 3 - - -$")
	o.run(groupsTool, "--reset-offsets --group NAME --topic NAME:1 --by-duration PT1H --execute", "NAME NAME 1 0")
	o.run(groupsTool, "--delete-offsets --group NAME --topic NAME:0", "NAME 0 Successful")
	o.run(groupsTool, "--describe --group NAME", `CLIENT-ID\nNAME NAME 1 0 10 10 - - -\s+exit`)
	o.run(groupsTool, "--delete --group NAME", "was successful")
	o.run(groupsTool, "--list", `\A\s*exit`)
}

func (o operator) replicas() {
	o.createFilled("1:2")
	o.await(logDirsTool, "--describe --topic-list NAME --broker-list 2", `"partition":"NAME-0","size":[1-9]\d+,"offsetLag":0,"isFuture":false`)
	o.await(reassignTool, "--generate --broker-list 2,3 --topics-to-move-json-file "+tempFile(o.t, `{"version":1,"topics":[{"topic":"`+o.name+`"}]}`),
		`Current.*\n.*"replicas":\[1,2\]`, `Proposed.*\n.*"replicas":\[(2,3|3,2)\]`)

	move := " --reassignment-json-file " + tempFile(o.t, `{"version":1,"partitions":[{"topic":"`+o.name+`","partition":0,"replicas":[3,2]}]}`)
	o.run(reassignTool, "--execute --throttle 1000000"+move, "Successfully started partition reassignment")
	o.await(reassignTool, "--verify"+move, "NAME-0 is completed", "Clearing broker-level throttles")
	o.run(reassignTool, "--list", "No partition reassignments found")
	o.await(topicsTool, "--describe --topic NAME", "Configs:$", "Leader: 3 Replicas: 3,2 Isr: (2,3|3,2)")
	o.await(logDirsTool, "--describe --topic-list NAME --broker-list 1", `"partitions":\[\]`)

	target := o.brokers[2]
	target.Stop()
	o.await(topicsTool, "--describe --topic NAME --under-replicated-partitions", "Leader: 2 Replicas: 3,2 Isr: 2")
	target.Start()
	o.await(topicsTool, "--describe --topic NAME", "Leader: 2 Replicas: 3,2 Isr: (2,3|3,2)")
	o.await(electionTool, "--election-type preferred --topic NAME --partition 0", `Successfully completed leader election \(PREFERRED\) for partitions NAME-0`)
	o.await(topicsTool, "--describe --topic NAME", "Leader: 3 ")
	o.run(electionTool, "--election-type unclean --topic NAME --partition 0", "Valid replica already elected")
	if records := o.readCommitted(o.t, o.name, 10); !slices.EqualFunc(records, numberedLines(0, 10), func(r *kgo.Record, line string) bool { return string(r.Value) == line }) {
		o.t.Error("the records changed with their brokers")
	}
}

func (o operator) records() {
	o.createFilled("1:2:3", "2:3:1")
	o.await(offsetsTool, "--topic NAME", "^NAME:0:10\nNAME:1:10$")
	o.run(deleteRecordsTool, "--offset-json-file "+tempFile(o.t, fmt.Sprintf(
		`{"version":1,"partitions":[{"topic":%q,"partition":0,"offset":4},{"topic":%[1]q,"partition":1,"offset":-1}]}`, o.name)),
		"NAME-0 low_watermark: 4$", "NAME-1 low_watermark: 10$")
	o.run(offsetsTool, "--topic NAME --time earliest", "^NAME:0:4\nNAME:1:10$")
	o.run(offsetsTool, "--topic-partitions NAME:0 --time 1", "^NAME:0:4$")
	o.run(offsetsTool, "--topic-partitions NAME:0 --time max-timestamp", `^NAME:0:\d$`)
}

func (o operator) transactions() {
	o.createFilled("1:2:3")
	producer := o.producer(o.t, kgo.TransactionalID(o.name), kgo.TransactionTimeout(harness.Patience))
	harness.Check(o.t, producer.BeginTransaction())
	produce(o.t, producer, o.name, 1, "never committed")
	id, _, err := producer.ProducerID(o.t.Context())
	harness.Check(o.t, err)
	o.run(transactionsTool, "list", fmt.Sprintf(`^NAME \d %d Ongoing$`, id))
	o.run(transactionsTool, "describe --transactional-id NAME", fmt.Sprintf(`^\d NAME %d 0 Ongoing 120000 \d+ \d+ NAME-0$`, id))
	o.run(transactionsTool, "describe-producers --topic NAME --partition 0", fmt.Sprintf(`^%d 0 -?\d+ 0 \d+ 10$`, id))
	// Its coordinator knows of it, so it is not hanging, however old.
	o.run(transactionsTool, "find-hanging --broker-id 1 --max-transaction-timeout 0", `Duration\(min\)\s+exit`)
	o.run(transactionsTool, "abort --topic NAME --partition 0 --start-offset 10")
	o.run(transactionsTool, "describe-producers --topic NAME --partition 0", fmt.Sprintf(`^%d 0 -?\d+ 0 \d+ None$`, id))
	produce(o.t, o.producer(o.t), o.name, 1, "after")
	if last := o.readCommitted(o.t, o.name, 11)[10]; string(last.Value) != "after" {
		o.t.Errorf("a consumer reads %q after the abort", last.Value)
	}
}
