package node

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func pageRequest(limit int32, names ...string) *kmsg.DescribeTopicPartitionsRequest {
	req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
	}
	return req
}

func fromCursor(topic string, index int32, req *kmsg.DescribeTopicPartitionsRequest) *kmsg.DescribeTopicPartitionsRequest {
	req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: topic, Partition: index}
	return req
}

// pages follows the cursor to the end, and gives each page as "a[0 1] b:ERROR >c0".
func pages(t *testing.T, to kmsg.Requestor, req *kmsg.DescribeTopicPartitionsRequest) (all []string) {
	t.Helper()
	for {
		resp := ask[*kmsg.DescribeTopicPartitionsResponse](t, to, 0, req)
		var words []string
		for _, topic := range resp.Topics {
			var indexes []int32
			for _, p := range topic.Partitions {
				indexes = append(indexes, p.Partition)
			}
			if topic.ErrorCode != 0 {
				words = append(words, *topic.Topic+":"+kerr.TypedErrorForCode(topic.ErrorCode).Message)
			} else {
				words = append(words, fmt.Sprint(*topic.Topic, indexes))
			}
		}
		next := resp.NextCursor
		if next == nil {
			return append(all, strings.Join(words, " "))
		}
		all = append(all, fmt.Sprintf("%s >%s%d", strings.Join(words, " "), next.Topic, next.Partition))
		fromCursor(next.Topic, next.Partition, req)
	}
}

func TestTopicPartitionsComeInPages(t *testing.T) {
	b := startBroker(t, "max.request.partition.size.limit=4")
	b.createTopic("a", 3)
	b.createTopic("c", 2)
	conn := b.connect()
	for i, c := range []struct {
		req  *kmsg.DescribeTopicPartitionsRequest
		want []string
	}{
		{pageRequest(2000), []string{"a[0 1 2] c[0] >c1", "c[1]"}},
		{pageRequest(3), []string{"a[0 1 2] >c0", "c[0 1]"}},
		{pageRequest(-1, "c"), []string{"c[0] >c1", "c[1]"}},
		{pageRequest(2, "c", "b", "a", "c"), []string{"a[0 1] >a2", "a[2] b:UNKNOWN_TOPIC_OR_PARTITION c[0] >c1", "c[1]"}},
		{pageRequest(2, "?"), []string{"?:INVALID_TOPIC_EXCEPTION"}},
		{fromCursor("b", 1, pageRequest(4)), []string{"c[0 1]"}},
		{fromCursor("a", math.MaxInt32, pageRequest(4)), []string{"a[] c[0 1]"}},
		{fromCursor("a", -1, pageRequest(4, "a")), []string{"a:INVALID_REQUEST"}},
		{fromCursor("a", 0, pageRequest(4, "c")), []string{"c:INVALID_REQUEST"}},
	} {
		wantEqual(t, fmt.Sprint("request ", i), pages(t, conn, c.req), c.want)
	}
	wantEqual(t, "whether a topic was created", b.cluster.Topic("b") != nil, false)

	topic := ask[*kmsg.DescribeTopicPartitionsResponse](t, conn, 0, pageRequest(1, "a")).Topics[0]
	p := topic.Partitions[0]
	wantEqual(t, "id", topic.TopicID, b.cluster.Topic("a").ID)
	wantEqual(t, "leader, replicas and ISR", slices.Concat([]int32{p.LeaderID}, p.Replicas, p.ISR), []int32{b.id, b.id, b.id})
	wantEqual(t, "whether a list is null", p.EligibleLeaderReplicas == nil || p.LastKnownELR == nil, false)
}

func TestACursorNamesNoHiddenTopic(t *testing.T) {
	b := startBroker(t, guardedSettings...)
	for _, name := range []string{"a", "b", "c", "d"} {
		b.createTopic(name, 1)
	}
	b.grantOnly(rightTo(opDescribe, kmsg.ACLResourceTypeTopic, "a"), rightTo(opDescribe, kmsg.ACLResourceTypeTopic, "c"))
	alice := b.connectAsUser("alice")
	wantEqual(t, "all", pages(t, alice, pageRequest(1)), []string{"a[0] >c0", "c[0]"})
	wantEqual(t, "named", pages(t, alice, pageRequest(1, "a", "b", "c")), []string{"a[0] b:TOPIC_AUTHORIZATION_FAILED >c0", "c[0]"})
}
