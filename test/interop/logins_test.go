//go:build integration

package interop

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/internal/security/securitytest"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// TestMixedClustersOnAKerberizedZooKeeper has Millrace and Kafka log in to each other with each mechanism.
func TestMixedClustersOnAKerberizedZooKeeper(t *testing.T) {
	t.Parallel()
	realm, provider := harness.StartRealm(t), harness.StartProvider(t)
	zk := realm.StartZooKeeper(t)
	for _, spellings := range [][]harness.Login{{realm.Login()}, {provider.Login(), provider.StrimziLogin()}} {
		login := spellings[0]
		t.Run(login.Mechanism, func(t *testing.T) {
			t.Parallel()
			chroot := "/" + login.Mechanism
			start := func(id string, program harness.Program) (*harness.Broker, string) {
				b := harness.NewBroker(t, program, harness.Settings{"broker.id": id})
				realm.Join(b, zk, chroot)
				addr := b.OfferToBrokers(login)
				b.Start()
				return b, addr
			}
			millrace, _ := start("1", harness.Millrace)
			kafka, kafkaAddr := start("2", harness.Kafka)
			millrace.CreateTopic("orders", 2, 2, harness.Settings{"min.insync.replicas": "2"})
			replicateBothWays(t, millrace, kafka)

			millrace.Stop() // and Kafka becomes the controller
			millrace.SetLogins(harness.BrokersListener, spellings[len(spellings)-1])
			millrace.Start()
			replicateBothWays(t, millrace, kafka)

			want := []string{"{1 world anyone}", "{31 sasl " + harness.ServiceName + "}"}
			stranger := connectAsStranger(t, zk)
			for _, path := range []string{"/brokers/ids/1", "/brokers/ids/2", "/brokers/topics/orders", "/controller"} {
				if got := stranger.aclOf(chroot + path); !slices.Equal(got, want) {
					t.Errorf("%s has the ACL %v, want %v", path, got, want)
				}
			}

			millrace.Stop()
			for i, login := range spellings {
				logInWithCommands(t, kafkaAddr, fmt.Sprint("from-commands-", i), login)
			}
		})
	}
}

// replicateBothWays writes to the topic orders once each broker leads one of its two partitions.
func replicateBothWays(t *testing.T, brokers ...*harness.Broker) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	harness.Eventually(t, "each broker to lead a partition", func() error {
		admin := kadm.NewClient(brokers[0].Client())
		defer admin.Close()
		if _, err := admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil); err != nil {
			return err
		}
		topics, err := admin.ListTopics(ctx, "orders")
		p := topics["orders"].Partitions
		if err == nil && (len(p[0].ISR) < 2 || len(p[1].ISR) < 2 || p[0].Leader == p[1].Leader) {
			err = fmt.Errorf("the partitions are %+v", p)
		}
		return err
	})
	client := brokers[0].Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic("orders"))
	harness.Check(t, client.ProduceSync(ctx, &kgo.Record{Partition: 0}, &kgo.Record{Partition: 1}).FirstErr())
	harness.AwaitIdenticalReplicas(t, brokers, "orders", 2)
}

func logInWithCommands(t *testing.T, addr, topic string, login harness.Login) {
	t.Helper()
	file := securitytest.WriteFile(t, login.ClientSettings().String())
	run := func(stdin string, args ...string) string {
		args = append(args, "--brokers", addr, "--command-config", file, "--timeout", harness.Patience.String())
		line := harness.WithJavaOptions(login.JavaOptions, append([]string{harness.MillraceBinary(t)}, args...)...)
		command := harness.NewCommand(t, line...)
		command.Stdin = strings.NewReader(stdin)
		return command.Must()
	}
	run("hello\n", "produce", topic)
	if got := run("", "consume", topic, "--exit"); got != "hello\n" {
		t.Errorf("consumed %q", got)
	}
}
