//go:build integration

package swap

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// survey is all that a broker says of its holdings, a fact to a line. The next broker must say the same.
type survey struct {
	lines []string
	err   error
}

func (s *survey) note(subject string, facts ...any) {
	text, err := json.Marshal(facts)
	s.lines, s.err = append(s.lines, subject+" "+string(text)), errors.Join(s.err, err)
}

func (s *survey) failIf(errs ...error) { s.err = errors.Join(s.err, errors.Join(errs...)) }

func wantSameSurvey(t *testing.T, before, after []string) {
	t.Helper()
	for _, line := range before {
		if !slices.Contains(after, line) {
			t.Error("only before:", line)
		}
	}
	for _, line := range after {
		if !slices.Contains(before, line) {
			t.Error("only after: ", line)
		}
	}
}

func (h *holdings) survey() []string {
	h.t.Helper()
	var s survey
	h.eventually("a survey", func(ctx context.Context, client *kgo.Client) error {
		s = survey{}
		admin := kadm.NewClient(client)
		s.coordinators(ctx, admin, h.transactionalIDs)
		for _, topic := range h.topics() {
			s.log(ctx, client, topic)
		}
		s.settings(ctx, admin, h.topics())
		s.users(ctx, admin)
		return s.err
	})
	return s.lines
}

func (s *survey) coordinators(ctx context.Context, admin *kadm.Client, transactionalIDs []string) {
	transactions, err := settledTransactions(ctx, admin, slices.Compact(slices.Sorted(slices.Values(transactionalIDs)))...)
	s.failIf(err)
	for _, t := range transactions {
		s.note("transaction", t.TxnID, t.State, t.ProducerID, t.ProducerEpoch, t.TimeoutMillis, t.StartTimestamp, t.Topics)
	}
	for _, group := range []string{plainGroup, transactedGroup} {
		offsets, err := admin.FetchOffsets(ctx, group)
		s.failIf(err, offsets.Error())
		s.note("offsets", group, offsets)
	}
}

func (s *survey) log(ctx context.Context, client *kgo.Client, topic string) {
	admin := kadm.NewClient(client)
	view, err := admin.Metadata(ctx, topic)
	s.failIf(err)
	s.note("id", topic, view.Topics[topic].ID, view.Cluster)
	listed := func(subject string, offsets kadm.ListedOffsets, err error) {
		s.failIf(err, offsets.Error())
		s.note(subject, topic, offsets[topic][0].Offset, offsets[topic][0].Timestamp)
	}
	starts, err := admin.ListStartOffsets(ctx, topic)
	listed("start", starts, err)
	for _, as := range []isolation{committed, uncommitted} {
		ends, err := as.end(admin, ctx, topic)
		listed(fmt.Sprint("end at isolation ", as.wire), ends, err)
		records, err := readPartition(ctx, client, topic, 0, as)
		s.failIf(err)
		for i, r := range records {
			s.note("record", topic, as.wire, r.Offset, string(r.Key), string(r.Value), r.Value == nil, r.Headers, r.Timestamp.UnixMilli(),
				r.ProducerID, r.ProducerEpoch, r.LeaderEpoch, r.Attrs.CompressionType(), r.Attrs.TimestampType())
			if as.wire == uncommitted.wire && i%16 == 0 {
				found, err := admin.ListOffsetsAfterMilli(ctx, r.Timestamp.UnixMilli(), topic)
				listed(fmt.Sprint("first as late as offset ", r.Offset), found, err)
				var epoch kadm.OffsetForLeaderEpochRequest
				epoch.Add(topic, 0, r.LeaderEpoch)
				epochEnds, err := admin.OffsetForLeaderEpoch(ctx, epoch)
				s.failIf(err, epochEnds[topic][0].Err)
				s.note("end of epoch", topic, r.LeaderEpoch, epochEnds[topic][0].EndOffset)
			}
		}
	}
	producers, err := admin.DescribeProducers(ctx, kadm.TopicsSet{topic: {0: {}}})
	s.failIf(err, producers[topic].Partitions[0].Err)
	for _, p := range producers.SortedProducers() {
		s.note("producer", p)
	}
}

func (s *survey) settings(ctx context.Context, admin *kadm.Client, topics []string) {
	ofTopics, topicsErr := admin.DescribeTopicConfigs(ctx, topics...)
	ofBroker, brokerErr := admin.DescribeBrokerConfigs(ctx, 1)
	s.failIf(topicsErr, brokerErr)
	dynamic := []kmsg.ConfigSource{kmsg.ConfigSourceDynamicTopicConfig, kmsg.ConfigSourceDynamicBrokerConfig, kmsg.ConfigSourceDynamicDefaultBrokerConfig}
	for _, resource := range append(ofTopics, ofBroker...) {
		s.failIf(resource.Err)
		for _, setting := range resource.Configs {
			if slices.Contains(dynamic, setting.Source) {
				s.note("setting", resource.Name, setting.Key, setting.Value, setting.Source)
			}
		}
	}
}

func (s *survey) users(ctx context.Context, admin *kadm.Client) {
	found, err := admin.DescribeACLs(ctx, kadm.NewACLs().AnyResource().ResourcePatternType(kadm.ACLPatternAny).Operations(kadm.OpAny).Allow().AllowHosts())
	s.failIf(err)
	for _, result := range found {
		s.failIf(result.Err)
		for _, acl := range result.Described {
			s.note("ACL", acl)
		}
	}
	credentials, err := admin.DescribeUserSCRAMs(ctx)
	s.failIf(err, credentials.Error())
	s.note("credentials", credentials)
	quotas, err := admin.DescribeClientQuotas(ctx, false, nil)
	s.failIf(err)
	for _, quota := range quotas {
		s.note("quota", quota)
	}
}
