package node

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

// produceAged writes a batch of one record for each age.
func (b *testBroker) produceAged(topic string, partition int32, ages ...time.Duration) {
	b.t.Helper()
	link := b.connect()
	for _, age := range ages {
		var builder batch.Builder
		builder.Add(time.Now().Add(-age).UnixMilli(), nil, []byte("x"))
		wantCode(b.t, produce(b.t, link, topic, partition, builder.Build()).ErrorCode, nil)
	}
}

func TestLagCountsPartitionsWithoutACommit(t *testing.T) {
	b := startGroupBroker(t, withHTTP)
	link := b.connect()
	mustProduce(t, link, "a", 0, "read")
	b.produceAged("a", 1, 3*time.Hour, time.Hour, 0)
	mustProduce(t, link, "b", 0, "unread")
	ask[*kmsg.DeleteRecordsResponse](t, link, 2, &kmsg.DeleteRecordsRequest{
		TimeoutMillis: 30_000,
		Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: "a", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: 1, Offset: 1}}},
		},
	})
	b.groupClient("stuck", "a", "absent").enter().commit("a", 1)
	b.groupClient("new", "a", "b").enter()
	crashed := b.groupClient("crashed", "a").enter()
	crashed.commit("a", 1)
	wantCode(t, crashed.leave(4), nil)
	b.groupClient("self-assigning").commit("a", 1)

	const stuck = `{group="stuck",topic="a",partition="1"}`
	b.awaitMetrics(series{
		"millrace_consumer_lag_records" + stuck:              2,
		`millrace_group_lag_records{group="stuck"}`:          2,
		`millrace_group_lag_records{group="new"}`:            4,
		`millrace_group_lag_records{group="crashed"}`:        2,
		`millrace_group_lag_records{group="self-assigning"}`: 0,
	})
	b.awaitAtLeast(`millrace_group_lag_seconds{group="stuck"}`, time.Hour.Seconds())
	b.awaitConsole("/data/group?id=stuck", `"unmeasured":0,"lag":2,`, `"committed":null,"highWatermark":3,"lag":2,`)
	b.awaitConsole("/data/partition?topic=a&index=1", `{"id":"stuck","escapedId":"stuck","committed":null,"lag":2}`)
}

// A subscription costs its group a few bytes, and stands for every partition of the topic.
func TestAPageOfGroupsMeasuresABoundedNumberOfPartitions(t *testing.T) {
	const groups, partitions = 50, 2100 // just past lag.MaxPositions
	b := startGroupBroker(t, withHTTP)
	b.createTopic("wide", partitions)
	for i := range groups {
		b.groupClient(fmt.Sprintf("g%02d", i), "wide").enter()
	}
	_, page := httpGet(t, b.HTTPAddr(), "/data/groups")
	wantEqual(t, "groups measured", strings.Count(page, `"partitions":2100`), 48)
	wantEqual(t, "groups omitted", strings.Count(page, `"omitted":true`), 2)
	b.awaitConsole("/data/group?id=g49", `"partitions":2100`)
}

func TestAPartitionOfUnknownAgeDoesNotHideItsGroupFromTheAlert(t *testing.T) {
	b := startGroupBroker(t, withHTTP)
	var untimed batch.Builder
	untimed.Add(-1, nil, []byte("x"))
	wantCode(t, produce(t, b.connect(), "a", 0, untimed.Build()).ErrorCode, nil)
	b.produceAged("a", 1, time.Hour)
	b.groupClient("stuck", "a").enter()
	b.awaitAtLeast("millrace_group_lag_seconds", time.Hour.Seconds())
}
