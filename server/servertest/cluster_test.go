package servertest

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
)

func TestSubtestsWithCommasShareNothingAndLeaveNothing(t *testing.T) {
	var dirs []string
	for _, name := range []string{"a,b", "a,c"} {
		t.Run(name, func(t *testing.T) {
			c := Start(t, Topic("orders", 1))
			produceAt(t, c.client(), "orders", 0)
			dirs = append(dirs, filepath.Dir(c.Broker(1).dir))
		})
	}
	for _, dir := range dirs {
		if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s is left: %v", dir, err)
		}
	}
}

func TestMistakesFailTheTest(t *testing.T) {
	ada := User("ada", "secret")
	for want, options := range map[string][]Option{
		"unknown setting num.partitons; did you mean num.partitions": {Settings("num.partitons=3")},
		`num.partitions="many"`:      {Settings("num.partitions=many")},
		`"num.partitions" is not of`: {Settings("num.partitions")},
		"no listener has that name":  {Settings("listener.name.clint.max.connections=1")},
		"an authorizer needs a User": {Settings("authorizer.class.name=kafka.security.authorizer.AclAuthorizer")},
		"ACLs need a User":           {Allow("*", "topic:orders", "read")},
		"the brokers' own name":      {User("ANONYMOUS", "secret")},
		"ANY is not an operation":    {ada, Allow("ada", "topic:orders", "any")},
		"not a type of resource":     {ada, Allow("ada", "any:orders", "read")},
		"log.dirs cannot be set":     {Settings("log.dirs=/data")},
		"at least one broker":        {Brokers(0)},
		"retension.ms":               {Topic("orders", 1, "retension.ms=1")},
		`"compact" is not of`:        {Topic("orders", 1, "compact")},
		`topic "a b"`:                {Topic("a b", 1)},
		"a name and a password":      {User("ada", "")},
		"whom no User option adds":   {ada, Allow("bob", "cluster", "all")},
		"a resource is cluster":      {ada, Allow("ada", "orders", "all")},
		`"reed" is no operation`:     {ada, Allow("ada", "topic:orders", "reed")},
		"names no operation":         {ada, Deny("ada", "topic:orders")},
	} {
		wantFailure(t, want, func(tb testing.TB) { tb.Helper(); Start(tb, options...) })
	}
	for want, call := range map[string]func(*Cluster){
		"there is no broker 2":   func(c *Cluster) { c.Broker(2) },
		"no such partition":      func(c *Cluster) { c.Leader("orders", 0) },
		"it is not running":      func(c *Cluster) { c.Broker(1).Crash(); c.Broker(1).Stop() },
		"no running broker":      func(c *Cluster) { c.Broker(1).Stop(); c.CreateTopic("orders", 1) },
		"picked by Topic":        func(c *Cluster) { c.Inject(kmsg.Heartbeat, Fault{Topic: "orders"}) },
		"cannot be given an Err": func(c *Cluster) { c.Inject(kmsg.ApiVersions, Fault{Err: kerr.InvalidRequest}) },
	} {
		wantFailure(t, want, func(tb testing.TB) { tb.Helper(); call(Start(tb)) })
	}
}

func TestUsersLogInAndMeetTheirACLs(t *testing.T) {
	const password = `a "quoted" \ ${env:HOME};`
	c := Start(t, Brokers(2), Topic("orders-eu", 1), Topic("orders-us", 1), Topic("payments", 1),
		User("ada@example.com", password), Allow("ada@example.com", "topic:orders-*", "write"), Deny("*", "topic:orders-us", "all"),
		Allow("*", "transactional-id:*", "all"), Allow("*", "group:*", "read"), Deny("*", "cluster", "all"),
		User("root", "secret"), Settings("super.users=User:root"))
	produceAt(t, c.client(kgo.SASL(plain.Auth{User: "root", Pass: "secret"}.AsMechanism())), "payments", 0)
	salted := scram.Auth{User: "ada@example.com", Pass: password}
	for i, login := range []sasl.Mechanism{
		plain.Auth{User: salted.User, Pass: password}.AsMechanism(), salted.AsSha256Mechanism(), salted.AsSha512Mechanism(),
	} {
		client := c.client(kgo.SASL(login))
		produceAt(t, client, "orders-eu", int64(i))
		for _, topic := range []string{"orders-us", "payments"} {
			if _, err := produce(t, client, topic); !errors.Is(err, kerr.TopicAuthorizationFailed) {
				t.Errorf("%s, %s: %v", login.Name(), topic, err)
			}
		}
	}
	stranger := c.client(kgo.SASL(plain.Auth{User: salted.User, Pass: "guess"}.AsMechanism()))
	if err := stranger.Ping(t.Context()); !errors.Is(err, kerr.SaslAuthenticationFailed) {
		t.Errorf("with the wrong password: %v", err)
	}
}

func TestABrokerComesBackWithItsAddressAndRecords(t *testing.T) {
	for name, end := range map[string]func(*Broker){"stop": (*Broker).Stop, "crash": (*Broker).Crash} {
		t.Run(name, func(t *testing.T) {
			c := Start(t, Topic("orders", 1))
			b, client := c.Broker(1), c.client()
			for offset := range int64(3) {
				produceAt(t, client, "orders", offset)
				end(b)
				if _, err := os.Stat(filepath.Join(b.dir, logdir.CleanShutdownFile)); (err == nil) != (name == "stop") {
					t.Errorf("the mark of a clean stop: %v", err)
				}
				if conn, err := net.Dial("tcp", c.Addrs()[0]); err == nil {
					t.Errorf("it still listens: %v", conn.Close())
				}
				b.Restart()
			}
		})
	}
}

func TestACrashLeavesNoDescriptorOpen(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("descriptors are counted in /proc")
	}
	var counts [2]int
	for i := range counts {
		t.Run("round", func(t *testing.T) { produceAt(t, Start(t, Brokers(2), Topic("orders", 1)).client(), "orders", 0) })
		open, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		counts[i] = len(open)
	}
	if counts[1] > counts[0] {
		t.Errorf("%d descriptors are open after one cluster, and %d after two", counts[0], counts[1])
	}
}

func TestAClusterKeepsItsRecordsThroughEveryKindOfEnd(t *testing.T) {
	c := Start(t, Brokers(3), Topic("orders", 1))
	client, offset := c.client(), int64(0)
	for _, end := range []func(*Broker){(*Broker).Crash, (*Broker).Stop, (*Broker).Restart} {
		for id := 1; id <= 3; id++ { // one of which is the controller
			b := c.Broker(id)
			c.MoveLeader("orders", 0, b)
			end(b)
			if c.Leader("orders", 0) == b {
				t.Fatalf("broker %d still leads", id)
			}
			produceAt(t, client, "orders", offset)
			offset++
			b.Restart()
		}
	}
	for _, step := range []func(*Broker){(*Broker).Crash, (*Broker).Restart} {
		for _, b := range c.brokers {
			step(b)
		}
	}
	produceAt(t, client, "orders", offset)
}

func TestATopicIsCreatedAtOnceWhileABrokerIsDown(t *testing.T) {
	c := Start(t, Brokers(3))
	c.Broker(1).Crash()
	// A broker that expected others to be starting would hold the request back for longer than this.
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	must(t, c.createTopics(ctx, []topic{{name: "orders", partitions: 1}}))
	c.Broker(1).Restart()
	if _, state, err := c.lookUp(kafka.Partition{Topic: "orders"}); err != nil || len(state.ISR) != 3 {
		t.Errorf("the partition is %+v, %v", state, err)
	}
}

func TestALeaderMovesToABrokerWithoutAReplica(t *testing.T) {
	c := Start(t, Brokers(4), Settings("default.replication.factor=1"), Topic("orders", 1))
	client := c.client()
	for i, b := range c.brokers {
		c.MoveLeader("orders", 0, b)
		topics, err := kadm.NewClient(c.client()).ListTopics(t.Context(), "orders")
		must(t, err)
		if p := topics["orders"].Partitions[0]; int(p.Leader) != b.ID() || len(p.Replicas) != 1 {
			t.Fatalf("moved to %d, the partition is %+v", b.ID(), p)
		}
		produceAt(t, client, "orders", int64(i))
	}
}

func TestAGroupsOffsetsSurviveItsCoordinator(t *testing.T) {
	c := Start(t, Brokers(3), Topic("orders", 1))
	produceAndCommit(c)
	c.Coordinator("billing").Crash()
	offsets, err := kadm.NewClient(c.client()).FetchOffsets(t.Context(), "billing")
	if got := offsets["orders"][0].At; err != nil || got != 1 {
		t.Fatalf("the group is at %d: %v", got, err)
	}
}

func TestATransactionCommitsWithOneBrokerLeft(t *testing.T) {
	c := Start(t, Brokers(3), Topic("orders", 1))
	c.Broker(1).Crash()
	c.Broker(2).Stop()
	client := c.client(kgo.TransactionalID("shop"))
	must(t, client.BeginTransaction())
	produceAt(t, client, "orders", 0)
	must(t, client.EndTransaction(t.Context(), kgo.TryCommit))
}

func TestCrashesUnderLoadLoseAndRepeatNothing(t *testing.T) {
	for _, brokers := range []int{1, 3} {
		c := Start(t, Brokers(brokers), Topic("orders", 1))
		client, offsets := c.client(), make(chan int64, 600)
		for range 3 {
			first := len(offsets)
			produceAt(t, client, "orders", int64(first)) // franz-go gives up if a connection's first request is cut off
			offsets <- int64(first)
			for range cap(offsets)/3 - 1 {
				client.Produce(t.Context(), &kgo.Record{Topic: "orders"}, func(r *kgo.Record, _ error) { offsets <- r.Offset })
			}
			leader := c.Leader("orders", 0)
			leader.Crash()
			leader.Restart()
			must(t, client.Flush(t.Context()))
		}
		for want := range int64(cap(offsets)) {
			if got := <-offsets; got != want {
				t.Fatalf("with %d brokers, record %d is at offset %d", brokers, want, got)
			}
		}
	}
}

func produceAndCommit(c *Cluster) {
	client := c.client(kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
	defer client.Close()
	produceAt(c.tb, client, "orders", 0)
	fetches := client.PollFetches(c.tb.Context())
	must(c.tb, fetches.Err())
	must(c.tb, client.CommitRecords(c.tb.Context(), fetches.Records()...))
}
