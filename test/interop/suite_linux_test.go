//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// suiteVariable names what buildSuite made, and is set only inside the network namespace.
const suiteVariable = "MILLRACE_SUITE"

// What a built suite's directory holds. Some tests read their package's source.
const suiteBinary, suiteSource = "suite.test", "source"

var (
	suiteVerdict = regexp.MustCompile(`(?m)^ *--- (PASS|FAIL|SKIP): (\S+)`)
	suiteChatter = regexp.MustCompile(`(?m)^ *(=== (RUN|PAUSE|CONT|NAME)|--- PASS:) .*\n`)
)

func TestFranzGoSuite(t *testing.T) {
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint("brokers=", size), func(t *testing.T) {
			suite := os.Getenv(suiteVariable)
			if suite == "" {
				rerunIsolated(t, buildSuite(t, "github.com/twmb/franz-go/pkg/kgo", "v1.22.4"))
				return
			}
			brokers := startSuiteBrokers(t, size)
			verdicts := runSuite(t, suite, "", "KGO_SEEDS="+strings.Join(harness.Addrs(brokers), ","),
				fmt.Sprint("KGO_TEST_RF=", size), "KGO_LOG_LEVEL=none", "KGO_TEST_RECORDS=50000")
			wantPasses(t, verdicts, "franz-go-passes-on-kafka.txt")
			for _, broker := range brokers {
				broker.Stop()
			}
		})
	}
}

func TestKafkaGoSuite(t *testing.T) {
	suite := os.Getenv(suiteVariable)
	if suite == "" {
		rerunIsolated(t, buildSuite(t, "github.com/segmentio/kafka-go", "v0.4.51"))
		return
	}
	broker := harness.NewBroker(t, harness.Millrace, harness.Settings{
		"broker.id":               "1",
		"sasl.enabled.mechanisms": "PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": "org.apache.kafka.common.security.plain.PlainLoginModule required " +
			`user_adminplain="admin-secret";`,
		"authorizer.class.name":            "kafka.security.authorizer.AclAuthorizer",
		"allow.everyone.if.no.acl.found":   "true",
		"message.max.bytes":                "200000000",
		"group.initial.rebalance.delay.ms": "0",
		// The suite dials the first two, and the harness the third.
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,HARNESS:PLAINTEXT",
	})
	broker.Settings["listeners"] = "PLAINTEXT://localhost:9092,SASL_PLAINTEXT://localhost:9093,HARNESS://" + broker.Addr()
	broker.Start()
	// These fail on Kafka too. A helper of the first three panics, and the last expects each of two readers to get half
	// of the records in three partitions.
	const skip = "TestReaderConsumerGroup/(verify_|.*commits_on_close|^consumer_group_rebalance$)"
	wantPasses(t, runSuite(t, suite, skip, "KAFKA_VERSION=3.7.0", "KAFKA_SKIP_NETTEST=1"), "kafka-go-passes-on-kafka.txt")
	broker.Stop()
}

// buildSuite compiles a package's tests in a scratch module, and returns its directory.
func buildSuite(t *testing.T, pkg, version string) string {
	t.Helper()
	dir := t.TempDir()
	run := func(args ...string) string {
		command := harness.NewCommand(t, append([]string{"go"}, args...)...)
		command.Dir = dir
		return strings.TrimSpace(command.Must())
	}
	run("mod", "init", "scratch")
	run("get", "-t", pkg+"@"+version)
	run("test", "-c", "-vet=off", "-o", suiteBinary, pkg)
	harness.Check(t, os.Symlink(run("list", "-f", "{{.Dir}}", pkg), filepath.Join(dir, suiteSource)))
	return dir
}

// rerunIsolated runs the calling test again where there is no network but a
// loopback of its own: suites dial fixed ports, such as Kafka's default one.
func rerunIsolated(t *testing.T, suite string) {
	t.Helper()
	harness.KafkaTool(t, harness.TopicCommand) // fetches ZooKeeper while that is possible
	args := append(harness.PrivateNetwork(t), os.Args[0], "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Env = append(os.Environ(), suiteVariable+"="+suite, "MILLRACE_BINARY="+harness.MillraceBinary(t))
	output, err := command.CombinedOutput()
	t.Logf("in the namespace:\n%s", output)
	harness.Check(t, err)
	if !bytes.Contains(output, []byte("--- PASS: "+t.Name())) {
		t.Error("the test did not run in the namespace")
	}
}

func startSuiteBrokers(t *testing.T, size int) []*harness.Broker {
	t.Helper()
	if size == 1 {
		return []*harness.Broker{harness.StartBroker(t, harness.Millrace, harness.Settings{"group.initial.rebalance.delay.ms": "0"})}
	}
	return harness.StartCluster(t, harness.StartZooKeeper(t), harness.Settings{"millrace.transactions.v2.enable": "true"},
		slices.Repeat([]harness.Program{harness.Millrace}, size)...)
}

// wantPasses checks the verdict of each test in a list, where # starts a comment line.
func wantPasses(t *testing.T, verdicts map[string]string, list string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", list))
	harness.Check(t, err)
	passed := 0
	for line := range strings.Lines(string(text)) {
		switch name := strings.TrimSpace(line); {
		case name == "" || name[0] == '#':
		case verdicts[name] == "PASS":
			passed++
		default:
			t.Errorf("%s passes on Kafka; here its verdict is %q", name, verdicts[name])
		}
	}
	t.Logf("%d tests of %s pass", passed, list)
}

// runSuite returns PASS, FAIL or SKIP for each test and subtest that ended, and fails t if any failed.
func runSuite(t *testing.T, suite, skip string, environment ...string) (verdicts map[string]string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), filepath.Join(suite, suiteBinary), "-test.v", "-test.timeout=15m", "-test.skip="+skip)
	command.Dir, command.Env = filepath.Join(suite, suiteSource), environment
	output, err := command.CombinedOutput()
	if err != nil {
		t.Errorf("the suite ended with %v:\n%s", err, suiteChatter.ReplaceAll(output, nil))
	}
	verdicts = map[string]string{}
	for _, match := range suiteVerdict.FindAllSubmatch(output, -1) {
		verdicts[string(match[2])] = string(match[1])
	}
	return verdicts
}
