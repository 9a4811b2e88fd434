package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// BriskGroups returns settings under which the members of Kafka 4's groups soon hear of a change.
func BriskGroups() Settings {
	settings := Settings{"share.coordinator.state.topic.num.partitions": "3"}
	for _, prefix := range []string{"group.consumer.", "group.share."} {
		settings[prefix+"min.heartbeat.interval.ms"] = "200"
		settings[prefix+"heartbeat.interval.ms"] = "200"
		settings[prefix+"assignment.interval.ms"] = "0"
	}
	return settings
}

// Kafka4Protocols is what a broker's ApiVersions offers beyond that of Kafka 3.9.
type Kafka4Protocols struct{ ConsumerGroups, ShareGroups, TransactionsV2 bool }

// AllKafka4Protocols is what Kafka 4 offers.
var AllKafka4Protocols = Kafka4Protocols{ConsumerGroups: true, ShareGroups: true, TransactionsV2: true}

// AwaitKafka4Protocols waits until each broker offers a new connection just what is wanted, in its versions and its features alike.
func AwaitKafka4Protocols(tb testing.TB, brokers []*Broker, want Kafka4Protocols) {
	tb.Helper()
	for _, b := range brokers {
		Eventually(tb, fmt.Sprintf("%s to offer %+v", b.addr, want), func() error { return b.Offers(tb.Context(), want) })
	}
}

// Offers makes one attempt of [AwaitKafka4Protocols].
func (b *Broker) Offers(ctx context.Context, want Kafka4Protocols) error {
	client := b.Client()
	defer client.Close()
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "harness", "1"
	resp, err := req.RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil || resp.ErrorCode != 0 {
		return errors.Join(err, errors.New("ApiVersions has failed"))
	}
	serves := func(key kmsg.Key, version int16) bool {
		return slices.ContainsFunc(resp.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == key.Int16() && k.MaxVersion >= version })
	}
	finalized := func(name string, level int16) bool {
		return slices.ContainsFunc(resp.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
			return f.Name == name && f.MaxVersionLevel >= level
		})
	}
	versions := Kafka4Protocols{serves(kmsg.ConsumerGroupHeartbeat, 1), serves(kmsg.ShareFetch, 1), serves(kmsg.EndTxn, 5)}
	features := Kafka4Protocols{finalized("group.version", 1), finalized("share.version", 1), finalized("transaction.version", 2)}
	if versions != want || features != want {
		return fmt.Errorf("%s has the versions of %+v and the features of %+v", b.addr, versions, features)
	}
	return nil
}

// ReadSharesFromTheStart sets share.auto.offset.reset of a group, and waits until each broker knows.
func ReadSharesFromTheStart(tb testing.TB, brokers []*Broker, group string) {
	tb.Helper()
	const key, value = "share.auto.offset.reset", "earliest"
	altered, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: new(value)}},
	}}}).RequestWith(tb.Context(), brokers[0].Client().SeedBrokers()[0])
	Check(tb, err)
	Check(tb, kerr.ErrorForCode(altered.Resources[0].ErrorCode))
	for _, b := range brokers {
		seed := b.Client().SeedBrokers()[0]
		Eventually(tb, "a group's setting to reach "+b.addr, func() error {
			described, err := (&kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group, ConfigNames: []string{key},
			}}}).RequestWith(tb.Context(), seed)
			if err == nil && !slices.ContainsFunc(described.Resources[0].Configs, func(c kmsg.DescribeConfigsResponseResourceConfig) bool { return *c.Value == value }) {
				err = fmt.Errorf("it has %+v", described.Resources[0])
			}
			return err
		})
	}
}

// WorkShare has a share consumer poll until it has count records, answers for each as verdict says, and closes it.
// It returns their offsets, in which one that it has released may come again.
func WorkShare(tb testing.TB, client *kgo.Client, count int, verdict func(offset int64) kgo.AckStatus) (offsets []int64) {
	tb.Helper()
	defer client.Close()
	ctx, cancel := context.WithTimeout(tb.Context(), Patience)
	defer cancel()
	for len(offsets) < count {
		records := client.PollFetches(ctx).Records()
		if ctx.Err() != nil {
			tb.Fatalf("a share consumer has got offsets %v, and waits for %d", offsets, count)
		}
		for _, r := range records {
			r.Ack(verdict(r.Offset))
			offsets = append(offsets, r.Offset)
		}
	}
	Check(tb, client.FlushAcks(ctx))
	return offsets
}
