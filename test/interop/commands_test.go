//go:build integration

package interop

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// commands runs the millrace binary's commands against one broker.
type commands struct {
	t    *testing.T
	addr string
}

// try runs a command line, and matches all that it prints against a regular expression.
func (c commands) try(line, stdin, want string) error {
	command := harness.MillraceTool(c.t, append(strings.Fields(line), "--bootstrap-server", c.addr, "--timeout", harness.Patience.String())...)
	command.Stdin = strings.NewReader(stdin)
	result := command.Try()
	got := result.Stdout + result.Stderr
	if failed := result.ExitCode != 0; failed != strings.HasPrefix(want, "millrace: ") || !regexp.MustCompile(want).MatchString(got) {
		return fmt.Errorf("%s: got status %d and\n%swant %s", line, result.ExitCode, got, want)
	}
	return nil
}

// run expects a failure if want begins with "millrace: ", and success otherwise.
func (c commands) run(line, stdin, want string) {
	c.t.Helper()
	harness.Check(c.t, c.try(line, stdin, want))
}

// await is run for a command that changes nothing, and shows what Kafka does in its own time.
func (c commands) await(line, want string) {
	c.t.Helper()
	harness.Eventually(c.t, line, func() error { return c.try(line, "", want) })
}

func TestCommandsOnKafka(t *testing.T) {
	settings := harness.Settings{
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1", "transaction.partition.verification.enable": "false",
		"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "allow.everyone.if.no.acl.found": "true",
	}
	zk := harness.StartZooKeeper(t)
	kafka := harness.StartCluster(t, zk, settings, harness.Kafka)[0]

	t.Run("topic", func(t *testing.T) {
		c := commands{t, kafka.Addr()}
		c.run("topic create stock --partitions 2 --set cleanup.policy=compact", "", "Created topic stock: 2 partitions, 1 replica")
		c.await("topic list", `stock +2 +1 +ok`)
		c.run("topic create stock", "", "millrace: .*TOPIC_ALREADY_EXISTS")
		c.run("produce stock", "no key\n", "millrace: .*line 1.*INVALID_RECORD.*0 records were delivered")
		c.run("topic alter stock --partitions 3 --set retention.ms=-1 --unset cleanup.policy", "", "2 settings, from 2 to 3 partitions")
		c.await("topic describe stock", `\n2 +1 +1 +1 +0 +0\n\nSETTING +VALUE\nretention.ms +-1\n$`)
		c.run("topic delete stock", "", "Deleted topic stock")
		c.await("topic describe stock", "millrace: .*does not exist")
	})

	t.Run("records and groups", func(t *testing.T) {
		c := commands{t, kafka.Addr()}
		c.run("produce orders --key-separator : --null - --header h=1 --codec zstd", "a:1\r\nb:2\r\na:-", "Produced 3 records")
		c.run("consume orders --exit --from 1h --show headers --key-separator :", "", "^h=1\ta:1\nh=1\tb:2\nh=1\ta:null\n$")
		c.run("consume orders --group billing --count 1", "", "^1\n$")
		c.await("group list", `billing +Empty +0 +2 +orders`)
		c.run("group reset billing --shift 1 --execute", "", `orders +0 +1 +2 +1\n`)
		c.run("consume orders --group billing --exit --read-committed --json", "", `^{[^\n]*"offset":2,.*"key":"a","value":null.*}\n$`)
		c.await("group describe billing", `(?s)Empty.*orders +0 +3 +3 +0 +-\n`)
		c.run("consume orders --group billing --group-protocol consumer", "", "millrace: .*does not offer the consumer protocol")
		c.run("consume orders --group jobs --group-protocol share", "", "millrace: .*does not offer share groups")
		c.run("config describe --group billing", "", "millrace: .*does not offer settings of groups")
		c.run("consume orders --group audit --count 1", "", "^1\n$")
		c.run("group delete audit --topic orders", "", "Deleted the offsets")
		c.run("group delete billing", "", "Deleted group billing")
		c.await("group describe billing", "millrace: .*does not exist")
	})

	t.Run("config", func(t *testing.T) { commands{t, kafka.Addr()}.configure() })
	t.Run("user and acl", func(t *testing.T) { commands{t, kafka.Addr()}.grantAccess() })
	t.Run("txn", func(t *testing.T) { commands{t, kafka.Addr()}.abortTransactions(kafka) })
	t.Run("cluster", func(t *testing.T) { commands{t, kafka.Addr()}.moveReplicas(zk) })
}
