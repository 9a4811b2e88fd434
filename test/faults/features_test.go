//go:build integration && linux

package faults

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// hurriedGroups does for groups what hurried does for the rest.
var hurriedGroups = harness.Settings{
	"group.min.session.timeout.ms": "1", "group.initial.rebalance.delay.ms": "0",

	"group.consumer.session.timeout.ms": fmt.Sprint(sessionTimeout.Milliseconds()), "group.consumer.min.session.timeout.ms": "1000",
	"group.consumer.heartbeat.interval.ms": fmt.Sprint(heartbeatInterval.Milliseconds()), "group.consumer.min.heartbeat.interval.ms": "1",
	"group.consumer.assignment.interval.ms": "100",

	"group.share.session.timeout.ms": fmt.Sprint(sessionTimeout.Milliseconds()), "group.share.min.session.timeout.ms": "1000",
	"group.share.heartbeat.interval.ms": fmt.Sprint(heartbeatInterval.Milliseconds()), "group.share.min.heartbeat.interval.ms": "1",
	"group.share.record.lock.duration.ms": fmt.Sprint(recordLock.Milliseconds()), "group.share.min.record.lock.duration.ms": "1000",
	"group.share.assignment.interval.ms": "100", "group.share.delivery.count.limit": fmt.Sprint(deliveryLimit),

	"share.coordinator.state.topic.num.partitions": "3", "share.coordinator.state.topic.segment.bytes": "32768",
	"share.coordinator.state.topic.prune.interval.ms": "2000", "share.coordinator.snapshot.update.records.per.snapshot": "50",
}

// offersFeatures is nil once no client would fall back to the older protocols, which it does in silence.
func (c *cluster) offersFeatures() error {
	for _, n := range c.nodes {
		request := kmsg.NewPtrApiVersionsRequest()
		request.ClientSoftwareName, request.ClientSoftwareVersion = "faults", "1"
		response, err := request.RequestWith(c.t.Context(), n.asker.SeedBrokers()[0])
		if err != nil {
			return err
		}
		for name, level := range map[string]int16{"group.version": 1, "share.version": 1, "transaction.version": 2} {
			if !slices.ContainsFunc(response.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
				return f.Name == name && f.MaxVersionLevel >= level
			}) {
				return fmt.Errorf("broker %d lacks %s %d", n.id, name, level)
			}
		}
	}
	return nil
}

// transactionsV1 keeps a producer to the requests of Kafka 3.9.
func transactionsV1() kgo.Opt { return kgo.MaxVersions(kversion.V3_9_0()) }

// startGroups adds a consumer group and a share group to the load.
func (r *run) startGroups() {
	harness.Eventually(r.t, "the topics' ids", func() error {
		return r.administer(func(ctx context.Context, admin *kadm.Client) error {
			topics, err := admin.ListTopics(ctx, r.topics...)
			if err != nil {
				return err
			}
			r.load.topicNames = map[[16]byte]string{}
			for name, topic := range topics {
				r.load.topicNames[topic.ID] = name
			}
			return topics.Error()
		})
	})
	harness.Eventually(r.t, "the share group's settings to be taken", r.configureShareGroup)
	for _, n := range r.nodes {
		harness.Eventually(r.t, "the share group's settings to spread", func() error { return n.knowsShareGroup(r.t.Context()) })
	}
	r.load.startMembers(r.seed)
	r.load.startSharers(r.seed)
}
