//go:build integration

package adopt

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const (
	orders, prices, ledger = "orders", "prices", "ledger" // plain, compacted, and written in transactions
	partitions             = 3
	openID                 = "till"
)

var alice = scram.Auth{User: "alice smith", Pass: "alice-secret"}

// contents is what Kafka was given, and what it said of it.
type contents struct {
	*cluster
	values     map[string][]string // committed, by topic
	token      scram.Auth
	metadata   []string
	epochs     map[string]int32 // by partition
	producerID int64            // the last that Kafka gave out
	members    *members         // of Kafka 4's groups, if it has any
}

// fill also makes and removes one of each thing, which must not come back.
func (c *cluster) fill() *contents {
	c.t.Helper()
	k, first := &contents{cluster: c, values: map[string][]string{}}, c.Brokers()[0]
	minISR := fmt.Sprint(min(c.factor(), 2))
	first.CreateTopic(orders, 1, c.factor(), harness.Settings{"retention.ms": "1234567890"})
	harness.Eventually(c.t, "a deletion", func() error { // Kafka's controller may not know a new topic yet.
		_, err := c.admin().DeleteTopic(c.t.Context(), orders)
		return err
	})
	first.CreateTopic(prices, 1, c.factor(), harness.Settings{"cleanup.policy": "compact", "min.compaction.lag.ms": "86400000"})
	first.CreateTopic(ledger, 1, c.factor(), nil)
	first.CreateTopic(orders, partitions, c.factor(), harness.Settings{"min.insync.replicas": minISR})
	k.addAccess()
	k.addSettings()
	k.addRecords()
	for _, b := range c.Brokers() { // each of which may be asked
		harness.Eventually(c.t, "every broker to know the last setting", func() error {
			got, err := kadm.NewClient(b.Client()).DescribeBrokerConfigs(c.t.Context())
			if err == nil && len(dynamic(got)) == 0 {
				err = errors.New("it has none")
			}
			return err
		})
	}
	k.metadata, k.epochs = c.describe()
	id, _, err := c.client().ProducerID(c.t.Context())
	c.check(err)
	k.producerID = id
	return k
}

func (k *contents) addAccess() {
	k.t.Helper()
	ctx, admin := k.t.Context(), k.admin()
	for _, user := range []string{alice.User, "gone"} {
		altered, err := admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: alice.Pass}})
		k.check(errors.Join(err, altered.Error()))
	}
	altered, err := admin.AlterUserSCRAMs(ctx, []kadm.DeleteSCRAM{{User: "gone", Mechanism: kadm.ScramSha256}}, nil)
	k.check(errors.Join(err, altered.Error()))

	principal := "User:" + alice.User
	withdrawn := kadm.NewACLs().Allow(principal).AllowHosts("*").Topics(ledger).Operations(kadm.OpAll).ResourcePatternType(kadm.ACLPatternLiteral)
	for _, acls := range []*kadm.ACLBuilder{
		kadm.NewACLs().Allow(principal).Topics("ord", "pri").Operations(kadm.OpWrite, kadm.OpRead).ResourcePatternType(kadm.ACLPatternPrefixed),
		kadm.NewACLs().Deny(principal).DenyHosts("127.0.0.1").Topics(prices).Operations(kadm.OpWrite).ResourcePatternType(kadm.ACLPatternLiteral),
		withdrawn,
	} {
		_, err := admin.CreateACLs(ctx, acls)
		k.check(err)
	}
	_, err = admin.DeleteACLs(ctx, withdrawn)
	k.check(err)

	harness.Eventually(k.t, "a delegation token", func() error {
		token, err := kadm.NewClient(k.login(alice)).CreateDelegationToken(ctx, kadm.CreateDelegationToken{MaxLifetime: time.Hour})
		k.token = scram.Auth{User: token.TokenID, Pass: base64.StdEncoding.EncodeToString(token.HMAC), IsToken: true}
		return err
	})
}

func (k *contents) addSettings() {
	k.t.Helper()
	ctx, admin := k.t.Context(), k.admin()
	user, client := kadm.ClientQuotaEntityComponent{Type: "user", Name: &alice.User}, kadm.ClientQuotaEntityComponent{Type: "client-id"}
	for _, entry := range []kadm.AlterClientQuotaEntry{
		{Entity: kadm.ClientQuotaEntity{user}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 5e7}, {Key: "consumer_byte_rate", Value: 1}}},
		{Entity: kadm.ClientQuotaEntity{user}, Ops: []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Remove: true}}},
		{Entity: kadm.ClientQuotaEntity{user, client}, Ops: []kadm.AlterClientQuotaOp{{Key: "request_percentage", Value: 187.5}}},
		{Entity: kadm.ClientQuotaEntity{{Type: "ip", Name: new("192.0.2.1")}}, Ops: []kadm.AlterClientQuotaOp{{Key: "connection_creation_rate", Value: 7}}},
	} {
		altered, err := admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{entry})
		k.check(err)
		k.check(altered[0].Err)
	}
	altered, err := admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: "log.retention.ms", Value: new("987654321")}})
	k.check(err)
	k.check(altered[0].Err)
}

func (k *contents) addRecords() {
	k.t.Helper()
	ctx, plain, transactional := k.t.Context(), k.client(), k.client(kgo.TransactionalID(openID), kgo.TransactionTimeout(10*time.Minute))
	for i := range 30 {
		k.write(plain, orders, int32(i%partitions))
		k.write(plain, prices, 0)
	}
	var offsets kadm.Offsets
	offsets.AddOffset(orders, 1, 7, -1)
	harness.Eventually(k.t, "a commit", func() error { return k.admin().CommitAllOffsets(ctx, "billing", offsets) })

	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		k.values[ledger] = nil
		k.check(transactional.BeginTransaction())
		k.write(transactional, ledger, 0)
		k.check(transactional.EndTransaction(ctx, end))
	}
	k.check(transactional.BeginTransaction())
	k.check(transactional.ProduceSync(ctx, &kgo.Record{Topic: ledger, Value: []byte("open")}).FirstErr())
	k.write(plain, ledger, 0) // which the open transaction hides
}

func (k *contents) write(client *kgo.Client, topic string, partition int32) {
	k.t.Helper()
	value := fmt.Sprint(topic, " ", time.Now().UnixNano())
	k.check(client.ProduceSync(k.t.Context(), &kgo.Record{Topic: topic, Partition: partition, Key: []byte(value), Value: []byte(value)}).FirstErr())
	k.values[topic] = append(k.values[topic], value)
}

// describe returns what both programs must say alike, and the leader epochs.
func (c *cluster) describe() (lines []string, epochs map[string]int32) {
	c.t.Helper()
	ctx, admin, epochs := c.t.Context(), c.admin(), map[string]int32{}
	add := func(values ...any) { lines = append(lines, fmt.Sprintln(values...)) }
	metadata, err := admin.Metadata(ctx)
	c.check(err)
	add(metadata.Cluster)
	metadata.Topics.EachPartition(func(p kadm.PartitionDetail) {
		add(p.Topic, metadata.Topics[p.Topic].ID, p.Partition, p.Replicas)
		epochs[fmt.Sprint(p.Topic, "-", p.Partition)] = p.LeaderEpoch
	})
	topicSettings, err := admin.DescribeTopicConfigs(ctx, metadata.Topics.Names()...)
	c.check(err)
	brokerSettings, err := admin.DescribeBrokerConfigs(ctx)
	c.check(err)
	lines = slices.Concat(lines, dynamic(topicSettings), dynamic(brokerSettings))
	acls, err := admin.DescribeACLs(ctx, kadm.NewACLs().AnyResource().Allow().AllowHosts().Deny().DenyHosts().Operations().ResourcePatternType(kadm.ACLPatternAny))
	c.check(err)
	for _, acl := range acls[0].Described {
		add("acl", acl)
	}
	users, err := admin.DescribeUserSCRAMs(ctx)
	c.check(err)
	users.Each(func(u kadm.DescribedUserSCRAM) { add("user", u.User, u.CredInfos) })
	quotas, err := admin.DescribeClientQuotas(ctx, false, nil)
	c.check(err)
	for _, quota := range quotas {
		var parts []string
		for _, part := range quota.Entity {
			parts = append(parts, part.String())
		}
		add("quota", slices.Sorted(slices.Values(parts)), quota.Values)
	}
	harness.Eventually(c.t, "the groups' offsets", func() error {
		fetched := admin.FetchManyOffsets(ctx, "billing", "newer")
		if err := fetched.Error(); err != nil {
			return err
		}
		for group, offsets := range fetched {
			offsets.Fetched.Each(func(o kadm.OffsetResponse) { add("offset", group, o.Topic, o.Partition, o.At) })
		}
		return nil
	})
	slices.Sort(lines)
	return lines, epochs
}

func dynamic(described kadm.ResourceConfigs) (lines []string) {
	for _, resource := range described {
		for _, c := range resource.Configs {
			if c.Key == "log.retention.ms" && c.Source == kmsg.ConfigSourceDynamicDefaultBrokerConfig || c.Source == kmsg.ConfigSourceDynamicTopicConfig {
				lines = append(lines, fmt.Sprintln("setting", resource.Name, c.Key, c.MaybeValue()))
			}
		}
	}
	return lines
}

// checkServed is for Millrace's first start.
func (k *contents) checkServed() {
	k.t.Helper()
	ctx := k.t.Context()
	k.awaitAllInSync()
	metadata, epochs := k.describe()
	if !slices.Equal(metadata, k.metadata) {
		k.t.Errorf("Kafka had\n%s\nand Millrace has\n%s", k.metadata, metadata)
	}
	for partition, was := range k.epochs {
		if epochs[partition] <= was {
			k.t.Errorf("the leader epoch of %s has gone from %d to %d", partition, was, epochs[partition])
		}
	}
	if id, _, err := k.client().ProducerID(ctx); err != nil || id <= k.producerID {
		k.t.Errorf("after producer id %d comes %d (%v)", k.producerID, id, err)
	}

	k.write(k.login(alice), orders, 0)
	k.write(k.login(k.token), orders, 1)
	for _, topic := range []string{prices, ledger} {
		err := k.login(alice).ProduceSync(ctx, &kgo.Record{Topic: topic, Key: []byte("forbidden")}).FirstErr()
		if !errors.Is(err, kerr.TopicAuthorizationFailed) {
			k.t.Errorf("a forbidden write to %s gave %v", topic, err)
		}
	}
	if err := k.login(scram.Auth{User: "gone", Pass: alice.Pass}).Ping(ctx); !errors.Is(err, kerr.SaslAuthenticationFailed) {
		k.t.Errorf("the login of a deleted user gave %v", err)
	}

	k.checkTransactionIsOpen()
	successor := k.client(kgo.TransactionalID(openID))
	k.check(successor.BeginTransaction())
	k.write(successor, ledger, 0)
	k.check(successor.EndTransaction(ctx, kgo.TryCommit))
	k.checkRecords()
}

func (c *cluster) awaitAllInSync() {
	c.t.Helper()
	admin := c.admin()
	harness.Eventually(c.t, "every replica to be in sync", func() error {
		topics, err := admin.ListTopicsWithInternal(c.t.Context())
		if len(topics) == 0 {
			return errors.Join(err, errors.New("there are no topics"))
		}
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
				err = fmt.Errorf("there is %+v", p)
			}
		})
		return err
	})
}

func (k *contents) checkTransactionIsOpen() {
	k.t.Helper()
	ctx, admin := k.t.Context(), k.admin()
	harness.Eventually(k.t, "the open transaction to hold readers back", func() error {
		const firstOpen = 4 // after two transactions of a record and a marker each
		described, describeErr := admin.DescribeTransactions(ctx, openID)
		stable, err := admin.ListCommittedOffsets(ctx, ledger)
		if state, offset := described[openID].State, stable[ledger][0].Offset; state != "Ongoing" || offset != firstOpen {
			return errors.Join(fmt.Errorf("it is %q, and the last stable offset is %d", state, offset), describeErr, err)
		}
		return nil
	})
}

func (k *contents) checkRecords() {
	k.t.Helper()
	ctx, cancel := context.WithTimeout(k.t.Context(), harness.Patience)
	defer cancel()
	want := slices.Concat(slices.Collect(maps.Values(k.values))...)
	reader := k.client(kgo.ConsumeTopics(slices.Collect(maps.Keys(k.values))...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumerGroup(fmt.Sprint("readers-", time.Now().UnixNano())), kgo.DisableAutoCommit())
	defer reader.Close()
	var got []string
	for len(got) < len(want) && ctx.Err() == nil {
		reader.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		k.t.Errorf("read %d records, and not the %d that were committed:\n%q\n%q", len(got), len(want), got, want)
	}
}
