//go:build integration

package adopt

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const (
	consumerGroup, shareGroup = "newer", "workers"
	jobs                      = 30 // the records of prices
)

// members has the next heartbeat of one member of each group. Made by hand, they do not join again if they are forgotten.
type members struct {
	consumer *kmsg.ConsumerGroupHeartbeatRequest
	share    *kmsg.ShareGroupHeartbeatRequest
}

// verdict finishes a first run of jobs, which moves the group's start, and leaves holes in the rest.
func verdict(offset int64) kgo.AckStatus {
	switch {
	case offset < 10 || offset%3 == 0:
		return kgo.AckAccept
	case offset%3 == 1:
		return kgo.AckRelease
	}
	return kgo.AckReject
}

// addNewerGroups leaves a consumer group and a share group, each with progress and a member.
func (k *contents) addNewerGroups() {
	k.t.Helper()
	k.Release.Tool(k.t, harness.ConsoleConsumer, "--bootstrap-server", k.Brokers()[0].Addr(), "--topic", prices, "--from-beginning",
		"--group", consumerGroup, "--command-property", "group.protocol=consumer", "--max-messages", "5").Must()
	harness.ReadSharesFromTheStart(k.t, k.Brokers(), shareGroup)
	harness.WorkShare(k.t, k.shareConsumer(), jobs, verdict)
	k.members = &members{k.joinConsumerGroup(), k.joinShareGroup()}
	k.metadata, k.epochs = k.describe()
	if all := strings.Join(k.metadata, ""); !strings.Contains(all, "offset newer prices 0 5") {
		k.t.Fatalf("Kafka has\n%s", all)
	}
}

func (k *contents) shareConsumer() *kgo.Client {
	return k.client(kgo.ShareGroup(shareGroup), kgo.ConsumeTopics(prices))
}

// joinConsumerGroup subscribes by an expression, for which Kafka has a record of its own.
func (k *contents) joinConsumerGroup() *kmsg.ConsumerGroupHeartbeatRequest {
	k.t.Helper()
	client, beat := k.client(), kmsg.NewPtrConsumerGroupHeartbeatRequest()
	beat.Group, beat.MemberID, beat.InstanceID, beat.SubscribedTopicRegex = consumerGroup, "stayer", new("fixed"), new("ord.*")
	beat.RebalanceTimeoutMillis, beat.Topics = 60000, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	harness.Eventually(k.t, "a consumer's assignment", func() error {
		resp, err := beat.RequestWith(k.t.Context(), client)
		if err != nil || resp.ErrorCode != 0 {
			return errors.Join(err, fmt.Errorf("the answer is %+v", resp))
		}
		if beat.MemberEpoch = resp.MemberEpoch; resp.Assignment == nil || len(resp.Assignment.Topics) == 0 {
			return errors.New("it has none")
		}
		got := resp.Assignment.Topics[0]
		beat.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: got.TopicID, Partitions: got.Partitions}}
		return nil
	})
	return beat
}

func (k *contents) joinShareGroup() *kmsg.ShareGroupHeartbeatRequest {
	k.t.Helper()
	client, beat := k.client(), kmsg.NewPtrShareGroupHeartbeatRequest()
	beat.GroupID, beat.MemberID, beat.SubscribedTopicNames = shareGroup, "stayer", []string{prices}
	harness.Eventually(k.t, "a share consumer's assignment", func() error {
		resp, err := beat.RequestWith(k.t.Context(), client)
		if err != nil || resp.ErrorCode != 0 {
			return errors.Join(err, fmt.Errorf("the answer is %+v", resp))
		}
		if beat.MemberEpoch = resp.MemberEpoch; resp.Assignment == nil || len(resp.Assignment.TopicPartitions) == 0 {
			return errors.New("it has none")
		}
		return nil
	})
	return beat
}

func (k *contents) checkNewerGroups() {
	k.t.Helper()
	ctx, client := k.t.Context(), k.client()
	consumer, err := k.members.consumer.RequestWith(ctx, client)
	k.check(err)
	k.check(kerr.ErrorForCode(consumer.ErrorCode))
	if a := consumer.Assignment; a == nil || len(a.Topics) != 1 || a.Topics[0].TopicID != k.members.consumer.Topics[0].TopicID || len(a.Topics[0].Partitions) != partitions {
		k.t.Errorf("the consumer had %+v, and is now assigned %+v", k.members.consumer.Topics, a)
	}
	share, err := k.members.share.RequestWith(ctx, client)
	k.check(err)
	k.check(kerr.ErrorForCode(share.ErrorCode))

	var released []int64
	for offset := range int64(jobs) {
		if verdict(offset) == kgo.AckRelease {
			released = append(released, offset)
		}
	}
	got := harness.WorkShare(k.t, k.shareConsumer(), len(released), func(int64) kgo.AckStatus { return kgo.AckAccept })
	if slices.Sort(got); !slices.Equal(got, released) {
		k.t.Errorf("the share group gets offsets %v, want those that it had released: %v", got, released)
	}
	for _, b := range k.Brokers() {
		for line := range strings.Lines(b.Log()) {
			if strings.Contains(line, "skipped records that cannot be read") || strings.Contains(line, "skipped a record") {
				k.t.Errorf("a broker logs %s", line)
			}
		}
	}
}
