//go:build integration

package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestConfigCommandChangesTopicsBrokersAndLoggers(t *testing.T) {
	t.Parallel()
	broker := harness.StartBroker(t, harness.Millrace, harness.Settings{"broker.id": "1", "password.encoder.secret": "pepper"})
	broker.CreateTopic("t", 1, 1, harness.Settings{"segment.ms": "60000"})
	configs := func(args string) *harness.Command {
		return harness.KafkaTool(t, harness.ConfigCommand, append([]string{"--bootstrap-server", broker.Addr()}, strings.Fields(args)...)...)
	}
	const topic, one, every = "--topic t ", "--broker 1 ", "--broker-defaults "
	for _, step := range []struct{ args, prints string }{
		{every + "--alter --add-config log.retention.ms=7000,message.max.bytes=5000", "Completed updating default config"},
		{one + "--alter --add-config log.retention.ms=8000,listener.name.plaintext.ssl.key.password=hush", "Completed updating config for broker 1"},
		{topic + "--alter --add-config retention.ms=9000,cleanup.policy=[compact,delete] --delete-config segment.ms", "Completed updating config for topic t"},
		{"--broker-logger 1 --alter --add-config root=DEBUG", "Completed updating config for broker-logger 1"},
		{topic + "--describe", "Dynamic configs for topic t are:\n" +
			"  cleanup.policy=compact,delete sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete, DEFAULT_CONFIG:log.cleanup.policy=delete}\n" +
			"  retention.ms=9000 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:retention.ms=9000, DYNAMIC_BROKER_CONFIG:log.retention.ms=8000, " +
			"DYNAMIC_DEFAULT_BROKER_CONFIG:log.retention.ms=7000, DEFAULT_CONFIG:log.retention.hours=168}\n"},
		{every + "--describe", "message.max.bytes=5000 sensitive=false synonyms={DYNAMIC_DEFAULT_BROKER_CONFIG:message.max.bytes=5000}"},
		{one + "--describe --all", "listener.name.plaintext.ssl.key.password=null sensitive=true"},
		{"--broker-logger 1 --describe", "root=DEBUG"},
	} {
		if got := configs(step.args).Must(); !strings.Contains(got, step.prints) || strings.Contains(got, "hush") {
			t.Errorf("%s printed\n%s\nwant %q, and no password", step.args, got, step.prints)
		}
	}
	broker.AwaitLog("level=DEBUG")
	refused := configs(every + "--alter --add-config log.dirs=/elsewhere").Try()
	if refused.ExitCode == 0 || !strings.Contains(refused.Stderr, "cannot change while the broker runs") {
		t.Errorf("changing log.dirs gave %+v", refused)
	}
}

const ourPassword, theirPassword = "listener.name.a.ssl.key.password", "listener.name.b.ssl.key.password"

// Each program reads what the other stored, and gives the same answers.
func TestKafkaAndMillraceAgreeOnSettings(t *testing.T) {
	t.Parallel()
	broker := harness.StartBroker(t, harness.Millrace, harness.Settings{
		"zookeeper.connect": harness.StartZooKeeper(t).Connect(), "broker.id": "1", "password.encoder.secret": "pepper",
		"log.retention.hours": "5",
	})
	broker.CreateTopic("t", 1, 1, nil)
	swapTo := func(program harness.Program) settingsClient {
		broker.Stop()
		broker.Program = program
		broker.Start()
		broker.AwaitTopics("t")
		return settingsClient{t, broker.Client().SeedBrokers()[0]}
	}

	ours := settingsClient{t, broker.Client().SeedBrokers()[0]}
	ours.mustSet(theTopic, "cleanup.policy=compact,delete", "segment.ms=60000")
	ours.mustSet(allBrokers, "message.max.bytes=5000", "log.roll.ms=70000")
	ours.mustSet(theBroker, "log.roll.ms=80000", ourPassword+"=grüß 🔑")
	answers := ours.answers()

	theirs := swapTo(harness.Kafka)
	for question, want := range theirs.answers() {
		if got := answers[question]; got != want {
			t.Errorf("%s:\nMillrace: %s\nKafka:    %s", question, got, want)
		}
	}
	theirs.wantDecrypted(ourPassword)
	theirs.mustSet(theBroker, theirPassword+"=grüß 🔑")

	ours = swapTo(harness.Millrace)
	ours.wantDecrypted(ourPassword)
	ours.wantDecrypted(theirPassword)
}

type configured struct {
	kind kmsg.ConfigResourceType
	name string
}

var (
	theTopic   = configured{kmsg.ConfigResourceTypeTopic, "t"}
	theBroker  = configured{kmsg.ConfigResourceTypeBroker, "1"}
	allBrokers = configured{kmsg.ConfigResourceTypeBroker, ""}
	theLoggers = configured{kmsg.ConfigResourceTypeBrokerLogger, "1"}
)

type settingsClient struct {
	t  *testing.T
	to kmsg.Requestor
}

// answers describes the settings and rehearses changes, by question.
func (c settingsClient) answers() map[string]string {
	answers := map[string]string{}
	for of, keys := range map[configured][]string{
		theTopic: nil, allBrokers: nil, theBroker: {"log.roll.ms", "log.retention.ms", "log.retention.hours", "message.max.bytes"},
	} {
		for key, entry := range c.describe(of, keys...) {
			answers[fmt.Sprint(of, key)] = entry
		}
	}
	for of, rehearsals := range map[configured][]string{
		theTopic: {"retention.ms=soon", "retention.ms=-2", "unknown=1", "segment.ms=5 segment.ms=6", "cleanup.policy=shred", "preallocate=true"},
		theBroker: {
			"log.dirs=/elsewhere", "log.retention.hours=1", "num.io.threads=17", "num.io.threads=16", "message.max.bytes=lots",
			"ssl.keystore.location=/a", "advertised.listeners=OTHER://a:1", "plugin.note=1",
		},
		allBrokers:                              {"advertised.listeners=PLAINTEXT://a:1", ourPassword + "=hush", "num.partitions=2", "min.insync.replicas=2"},
		theLoggers:                              {"root=LOUD", "no.such.logger=INFO", "root=WARN"},
		{kmsg.ConfigResourceTypeTopic, "other"}: {"segment.ms=5"},
		{kmsg.ConfigResourceTypeBroker, "77"}:   {"log.roll.ms=5"},
	} {
		for _, settings := range rehearsals {
			answers[fmt.Sprint(of, settings)] = fmt.Sprint(c.set(of, true, strings.Fields(settings)...))
		}
	}
	return answers
}

func (c settingsClient) set(of configured, validateOnly bool, settings ...string) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: of.kind, ResourceName: of.name}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value})
	}
	req := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}, ValidateOnly: validateOnly}
	resp, err := req.RequestWith(c.t.Context(), c.to)
	harness.Check(c.t, err)
	return kerr.ErrorForCode(resp.Resources[0].ErrorCode)
}

func (c settingsClient) mustSet(of configured, settings ...string) {
	c.t.Helper()
	harness.Check(c.t, c.set(of, false, settings...))
}

// describe returns all but the documentation of each key, or of every key if none is named.
func (c settingsClient) describe(of configured, keys ...string) map[string]string {
	req := kmsg.DescribeConfigsRequest{
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: of.kind, ResourceName: of.name, ConfigNames: keys}}, IncludeSynonyms: true,
	}
	resp, err := req.RequestWith(c.t.Context(), c.to)
	harness.Check(c.t, err)
	harness.Check(c.t, kerr.ErrorForCode(resp.Resources[0].ErrorCode))
	text := func(value *string) string {
		if value == nil {
			return "null"
		}
		return *value
	}
	entries := map[string]string{}
	for _, e := range resp.Resources[0].Configs {
		entries[e.Name] = fmt.Sprintf("%s %v %v read-only=%t sensitive=%t", text(e.Value), e.Source, e.ConfigType, e.ReadOnly, e.IsSensitive)
		for _, synonym := range e.ConfigSynonyms {
			entries[e.Name] += fmt.Sprintf(", %v:%s=%s", synonym.Source, synonym.Name, text(synonym.Value))
		}
	}
	return entries
}

// wantDecrypted relies on brokers leaving out of a description the passwords that they cannot decrypt.
func (c settingsClient) wantDecrypted(key string) {
	c.t.Helper()
	if got := c.describe(theBroker, key)[key]; !strings.HasPrefix(got, "null DYNAMIC_BROKER_CONFIG PASSWORD") {
		c.t.Errorf("%s is described as %q", key, got)
	}
}
