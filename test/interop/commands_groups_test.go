//go:build integration

package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestNewGroupsOnKafka4(t *testing.T) {
	t.Parallel()
	settings := harness.Settings{
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1", "share.coordinator.state.topic.num.partitions": "1",
		"transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1",
		"share.coordinator.state.topic.replication.factor": "1", "share.coordinator.state.topic.min.isr": "1",
		"group.initial.rebalance.delay.ms":     "0",
		"group.consumer.heartbeat.interval.ms": "200", "group.consumer.min.heartbeat.interval.ms": "200",
		"group.share.heartbeat.interval.ms": "200", "group.share.min.heartbeat.interval.ms": "200",
		"group.share.max.heartbeat.interval.ms": "50000",
	}
	kafka := harness.NewKRaftCluster(t, 1, settings)[0]
	kafka.Start()

	t.Run("settings are answered alike", func(t *testing.T) {
		ours := groupSettingsTranscript(t, harness.StartBroker(t, harness.Millrace, settings))
		if diff := cmp.Diff(groupSettingsTranscript(t, kafka), ours); diff != "" {
			t.Errorf("(-Kafka +Millrace):\n%s", diff)
		}
	})

	t.Run("commands for a consumer group", func(t *testing.T) {
		c := commands{t, kafka.Addr()}
		const member = "consume orders --group billing --group-protocol consumer"
		c.run("produce orders", "1\n2\n3\n", "Produced 3 records")
		c.run(member+" --count 1", "", "^1\n$")
		c.await("group list", `billing +Empty +0 +2 +orders +consumer`)
		c.run("group reset billing --shift 1 --execute", "", `orders +0 +1 +2 +1\n`)
		c.run(member+" --exit", "", "^3\n$")
		c.await("group describe billing", `(?s)Type +consumer.*Epoch +\d.*uniform.*orders +0 +3 +3 +0 +-\n`)
		c.run("consume orders --group billing --group-protocol share", "", "millrace: .*is a consumer group")
		c.run("group delete billing --topic orders", "", "Deleted the offsets")
		c.run("group delete billing", "", "Deleted group billing")
		c.await("group describe billing", "millrace: .*does not exist")
	})

	t.Run("commands for a share group", func(t *testing.T) {
		c := commands{t, kafka.Addr()}
		const member = "consume tasks --group jobs --group-protocol share"
		c.run("produce tasks", "1\n2\n3\n4\n5\n6\n7\n8\n", "Produced 8 records")
		c.run("config set --group jobs share.auto.offset.reset=earliest share.delivery.count.limit=2", "", "for group jobs")
		c.await("config describe --group jobs", `share.auto.offset.reset +group +earliest`)
		for _, want := range []string{"1", "2", "3"} { // more often than a record may be given back
			c.run(member+" --count 1", "", "^"+want+"\n$")
		}
		c.await("group list", `jobs +Empty +0 +5 +tasks +share`)
		c.run(member+" --exit", "", "^4\n5\n6\n7\n8\n$")
		c.run(member+" --exit", "", "^$")
		c.run("group reset jobs --to -2 --execute", "", `tasks +0 +\d +6 +2\n`)
		c.run(member+" --exit", "", "^7\n8\n$")
		c.await("group describe jobs", `(?s)Type +share.*simple.*tasks +0 +\d +8 +0 +-\n`)
		c.run("group delete jobs --topic tasks", "", "Deleted the offsets")
		c.run("group delete jobs", "", "Deleted group jobs")
		c.await("group describe jobs", "millrace: .*does not exist")
		c.run("consume tasks --group late --group-protocol share --exit", "", "^$")
		c.run("group reset made --share --topic tasks --to 7 --execute", "", `tasks +0 +- +7 +1\n`)
		c.run("consume tasks --group made --group-protocol share --exit", "", "^8\n$")
	})
}

// groupSettingsTranscript leaves out messages, and the settings that Millrace refuses.
func groupSettingsTranscript(t *testing.T, b *harness.Broker) (lines []string) {
	t.Helper()
	const group = kmsg.ConfigResourceTypeGroupConfig
	client := harness.NewClient(t, []string{b.Addr()})
	for _, line := range []string{
		"g consumer.session.timeout.ms=44999", "g consumer.session.timeout.ms=60001", "g consumer.session.timeout.ms=long",
		"g share.heartbeat.interval.ms=45000", "g share.delivery.count.limit=1", "g share.partition.max.record.locks=4001",
		"g share.auto.offset.reset=none", "g share.auto.offset.reset=EARLIEST", "g share.auto.offset.reset=by_duration:P1M",
		"g share.auto.offset.reset=by_duration:-PT1S", "g share.isolation.level=READ_COMMITTED", "g no.such.key=1",
		" share.delivery.count.limit=3", "g share.delivery.count.limit+=3",
		"g share.auto.offset.reset=by_duration:p1dt0,5s", "g share.renew.acknowledge.enable=FALSE", "g share.heartbeat.interval.ms=300",
		"g consumer.session.timeout.ms=060000",
	} {
		id, edit, _ := strings.Cut(line, " ")
		key, value, _ := strings.Cut(edit, "=")
		change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: strings.TrimSuffix(key, "+"), Value: &value}
		if change.Name != key {
			change.Op = kmsg.IncrementalAlterConfigOpAppend
		}
		resp, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
			{ResourceType: group, ResourceName: id, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{change}},
		}}).RequestWith(t.Context(), client)
		harness.Check(t, err)
		lines = append(lines, fmt.Sprint(line, ": ", kerr.ErrorForCode(resp.Resources[0].ErrorCode)))
	}
	commands{t, b.Addr()}.await("config describe --group g", `consumer.session.timeout.ms +group +60000`)

	described, err := (&kmsg.DescribeConfigsRequest{IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: group, ResourceName: "g"}, {ResourceType: group},
	}}).RequestWith(t.Context(), client)
	harness.Check(t, err)
	for _, r := range described.Resources {
		lines = append(lines, fmt.Sprintf("describe %q: %v", r.ResourceName, kerr.ErrorForCode(r.ErrorCode)))
		for _, e := range r.Configs {
			if strings.HasPrefix(e.Name, "streams.") || strings.HasPrefix(e.Name, "errors.") {
				continue
			}
			line := fmt.Sprint(e.Name, "=", *e.Value, " ", e.Source, " ", e.ConfigType, " ", e.ReadOnly)
			for _, s := range e.ConfigSynonyms {
				line += fmt.Sprint(", ", s.Name, "=", *s.Value, " ", s.Source)
			}
			lines = append(lines, line)
		}
	}
	for _, types := range [][]int8{{32, 16, 32}, {64}} {
		listed, err := (&kmsg.ListConfigResourcesRequest{ResourceTypes: types}).RequestWith(t.Context(), client)
		harness.Check(t, err)
		lines = append(lines, fmt.Sprint("list ", types, ": ", listed.ErrorCode, listed.ConfigResources))
	}
	slices.Sort(lines)
	return lines
}
