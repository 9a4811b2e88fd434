package replica

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
)

// followPartitions has the node follow broker 1 on partitions of t0's topic.
func (n *node) followPartitions(indexes ...int32) {
	for _, index := range indexes {
		r := role(0, 1, n.id)
		r.Partition = index
		tell(r, n)
	}
}

// wantFetch checks the next fetch: its session, each partition@offset, and -partition for one forgotten.
func (n *node) wantFetch(session, epoch int32, want ...string) call {
	n.t.Helper()
	req, c := n.nextFetch()
	var got []string
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			got = append(got, fmt.Sprint(p.Partition, "@", p.FetchOffset))
		}
	}
	for _, topic := range req.ForgottenTopics {
		got = append(got, fmt.Sprint("-", topic.Partitions[0]))
	}
	slices.Sort(got)
	wantEqual(n.t, "session and epoch", []int32{req.SessionID, req.SessionEpoch}, []int32{session, epoch})
	wantEqual(n.t, "partitions", got, want)
	return c
}

func TestASessionNamesOnlyWhatChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newNode(t, 2)
		b.followPartitions(0)
		b.wantFetch(0, 0, "0@0") // left parked, and abandoned for the next partition
		b.followPartitions(1)
		b.wantFetch(0, 0, "0@0", "1@0").reply(fetchResponse(7))
		b.wantFetch(7, 1).reply(fetchResponse(7, answerWith(0, batchOf(batch.Builder{}, "x"))))
		b.wantFetch(7, 2, "0@1").reply(fetchResponse(7, kmsg.FetchResponseTopicPartition{Partition: 1, ErrorCode: kerr.NotLeaderForPartition.Code}))
		resting := b.wantFetch(7, 3, "-1")
		time.Sleep(firstBackoff)
		resting.reply(fetchResponse(7))
		b.wantFetch(7, 4, "1@0").reply(&kmsg.FetchResponse{ErrorCode: kerr.FetchSessionIDNotFound.Code})
		b.wantFetch(7, 0, "0@1", "1@0").reply(fetchResponse(8))
		b.wantFetch(8, 1).reply(nil)
		b.wantFetch(8, 0, "0@1", "1@0")
	})
}

func TestNewPartitionsNeitherWaitForAParkedFetchNorStarveTheOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newNode(t, 2)
		b.followPartitions(0, 1)
		req, c := b.nextFetch()
		wantEqual(t, "wait after an abandoned fetch", req.MaxWaitMillis, 0)
		b.followPartitions(2)
		c.reply(fetchResponse(7, answerWith(0, batchOf(batch.Builder{}, "x"))))
		b.wantValues("x")
		b.wantFetch(7, 1, "0@1", "2@0")
	})
}

func TestFailuresAreRetriedEverMoreSlowly(t *testing.T) {
	corrupt := batchOf(batch.Builder{}, "x")
	corrupt[len(corrupt)-2] ^= 1
	for name, failure := range map[string]kmsg.Response{
		"connection": nil,
		"error code": fetchResponse(0, kmsg.FetchResponseTopicPartition{ErrorCode: kerr.KafkaStorageError.Code}),
		"checksum":   fetchResponse(0, answerWith(0, corrupt)),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newNode(t, 2, "replica.fetch.backoff.ms=50")
				b.followPartitions(0)
				var waitsMs []int64
				_, c := b.nextFetch()
				for range 5 {
					failed := time.Now()
					c.reply(failure)
					_, c = b.nextFetch()
					waitsMs = append(waitsMs, time.Since(failed).Milliseconds())
				}
				wantEqual(t, "waits", waitsMs, []int64{10, 20, 40, 50, 50})
			})
		})
	}
}

func TestATopicWithoutAnIDIsFetchedByName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newNode(t, 2)
		nameless := role(0, 1, 2)
		nameless.TopicID = kafka.TopicID{}
		tell(nameless, b)
		req, c := b.nextFetch()
		if req.Version != wire.FirstFetchWithTopicID-1 || req.ReplicaID != 2 || req.Topics[0].Topic != t0.Topic {
			t.Fatalf("got %+v", req)
		}
		resp := fetchResponse(0, answerWith(0, batchOf(batch.Builder{}, "x")))
		resp.Topics[0].Topic, resp.Topics[0].TopicID = t0.Topic, kafka.TopicID{}
		c.reply(resp)
		b.wantValues("x")

		tell(role(0, 1, 2), b) // the same epoch may still bring the id
		wantEqual(t, "topic id", b.stored().TopicID(), topicID)
	})
}

func TestAnIdleFetcherIsShutDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newNode(t, 2, "num.replica.fetchers=2")
		b.followPartitions(0, 1, 2)
		wantEqual(t, "fetchers", b.openLinks.Load(), 2)
		tell(role(1, 2), b)
		wantEqual(t, "fetchers while partition 2 remains", b.openLinks.Load(), 2)
		must(t, b.StopReplicas([]Stop{{Partition: kafka.Partition{Topic: "t", Index: 1}}, {Partition: kafka.Partition{Topic: "t", Index: 2}}}))
		synctest.Wait()
		wantEqual(t, "fetchers with nothing to follow", b.openLinks.Load(), 0)
	})
}

func TestABrokerThatIsLeavingDoesNotCatchUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newNode(t, 2)
		b.Leave()
		tell(role(0, 1, 2), b)
		wantEqual(t, "fetchers while writes wait for it", b.openLinks.Load(), 1)
		tell(role(1, 1), b)
		wantEqual(t, "fetchers", b.openLinks.Load(), 0)
	})
}
