//go:build integration

package adopt

import (
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestNewGroupsGoOnWhereTheyWere(t *testing.T) {
	c := newCluster(t, harness.Release4, harness.BothRoles)
	b := c.Nodes[0]
	maps.Copy(b.Settings, harness.Settings{
		"share.coordinator.state.topic.num.partitions": "2", "share.coordinator.state.topic.replication.factor": "1",
		"share.coordinator.state.topic.min.isr": "1",
		"group.share.heartbeat.interval.ms":     "200", "group.share.min.heartbeat.interval.ms": "200",
		"group.consumer.heartbeat.interval.ms": "200", "group.consumer.min.heartbeat.interval.ms": "200",
	})
	run := func(line, stdin, want string) {
		t.Helper()
		command := harness.MillraceTool(t, append(strings.Fields(line), "--brokers", b.Addr())...)
		command.Stdin = strings.NewReader(stdin)
		if got := command.Must(); !regexp.MustCompile(want).MatchString(got) {
			t.Fatalf("%s: got\n%swant %s", line, got, want)
		}
	}
	const worker, reader = "consume tasks --group jobs --group-protocol share", "consume tasks --group billing --group-protocol consumer"

	c.Format()
	c.StartKafka()
	run("topic create tasks", "", "")
	run("config set --group jobs share.auto.offset.reset=earliest", "", "")
	run("produce tasks", "1\n2\n3\n4\n", "")
	run(worker+" --count 2", "", "^1\n2\n$")
	run(reader+" --count 3", "", "^1\n2\n3\n$")
	c.stop()

	c.adoptAll()
	c.StartMillrace()
	run("config describe --group jobs", "", `share.auto.offset.reset +group +earliest`)
	run("group describe jobs billing", "", `(?s)Type +consumer.*Lag +1\n.*Type +share.*Lag +2\n`)
	run(worker+" --exit", "", "^3\n4\n$")
	run(reader+" --exit", "", "^4\n$")
}
