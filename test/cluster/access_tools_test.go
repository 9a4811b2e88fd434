//go:build integration

package cluster

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

func wantPrinted(t *testing.T, printed string, wanted ...string) {
	t.Helper()
	for _, text := range wanted {
		if !strings.Contains(printed, text) {
			t.Errorf("%q is not in\n%s", text, printed)
		}
	}
}

// Kafka's tools talk to Millrace, and a Kafka broker beside it must read what that stores.
func TestKafkasToolsManageACLsAndQuotas(t *testing.T) {
	t.Parallel()
	const topic = "orders"
	r := startRig(t, harness.StartZooKeeper(t), harness.Settings{
		"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "allow.everyone.if.no.acl.found": "true",
	}, harness.Millrace, harness.Kafka)
	r.controller().CreateTopic(topic, 2, 2, nil)
	r.awaitInSync(topic)
	tool := func(class string, args string) string {
		return harness.KafkaTool(t, class, append([]string{"--bootstrap-server", r.broker(1).Addr()}, strings.Fields(args)...)...).Must()
	}
	builder := batch.Builder{}
	builder.Add(1, nil, make([]byte, 100_000))
	produce := &kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Build()}}},
	}}
	awaitProduce := func(what string, holds func(err error, throttleMs int32) bool) {
		for _, b := range r.brokers {
			harness.Eventually(t, what, func() error {
				client := b.Client()
				defer client.Close()
				resp, err := produce.RequestWith(t.Context(), client.SeedBrokers()[0])
				if err == nil && !holds(kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode), resp.ThrottleMillis) {
					err = fmt.Errorf("broker %d answered %+v", r.id(b), resp)
				}
				return err
			})
		}
	}

	const aclCommand, denial = "kafka.admin.AclCommand", " --deny-principal User:ANONYMOUS --operation Write --topic ord --resource-pattern-type prefixed"
	tool(aclCommand, "--add --allow-principal User:* --operation All --topic orders")
	tool(aclCommand, "--add"+denial)
	wantPrinted(t, tool(aclCommand, "--list --topic orders --resource-pattern-type match"),
		"name=ord, patternType=PREFIXED", "principal=User:ANONYMOUS, host=*, operation=WRITE, permissionType=DENY",
		"name=orders, patternType=LITERAL", "principal=User:*, host=*, operation=ALL, permissionType=ALLOW")
	awaitProduce("the denial", func(err error, _ int32) bool { return errors.Is(err, kerr.TopicAuthorizationFailed) })
	tool(aclCommand, "--remove --force"+denial)
	awaitProduce("the denial to end", func(err error, _ int32) bool { return !errors.Is(err, kerr.TopicAuthorizationFailed) })

	tool(harness.ConfigCommand, "--alter --user ANONYMOUS --client-defaults --add-config producer_byte_rate=1000,request_percentage=12.5")
	wantPrinted(t, tool(harness.ConfigCommand, "--describe --user ANONYMOUS --client-defaults"), "producer_byte_rate=1000.0", "request_percentage=12.5")
	awaitProduce("the quota", func(_ error, throttleMs int32) bool { return throttleMs > 0 })
	tool(harness.ConfigCommand, "--alter --user ANONYMOUS --client-defaults --delete-config producer_byte_rate,request_percentage")
	awaitProduce("the quota to end", func(_ error, throttleMs int32) bool { return throttleMs == 0 })
	tool(harness.ConfigCommand, "--alter --ip 192.0.2.1 --add-config connection_creation_rate=7")
	wantPrinted(t, tool(harness.ConfigCommand, "--describe --entity-type ips"), "192.0.2.1", "connection_creation_rate=7.0")
}
