package node

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
)

// These tests bound times only from below, so a slow machine cannot fail them.

// quotaChange takes an entity such as "user=bob,client-id", where a bare type is its default. A negative value removes.
func quotaChange(entity, key string, value float64) *kmsg.AlterClientQuotasRequest {
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value, Remove: value < 0}}}
	for text := range strings.SplitSeq(entity, ",") {
		part := kmsg.AlterClientQuotasRequestEntryEntity{Type: text}
		if kind, name, named := strings.Cut(text, "="); named {
			part.Type, part.Name = kind, &name
		}
		entry.Entity = append(entry.Entity, part)
	}
	return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}
}

func (b *testBroker) setQuota(entity, key string, value float64) {
	b.t.Helper()
	must(b.t, kerr.ErrorForCode(ask[*kmsg.AlterClientQuotasResponse](b.t, b.handlers, 1, quotaChange(entity, key, value)).Entries[0].ErrorCode))
}

func (b *testBroker) listQuotas(strict bool, components ...kmsg.DescribeClientQuotasRequestComponent) (listed []string) {
	req := &kmsg.DescribeClientQuotasRequest{Components: components, Strict: strict}
	for _, entry := range ask[*kmsg.DescribeClientQuotasResponse](b.t, b.handlers, 1, req).Entries {
		var words []string
		for _, part := range entry.Entity {
			words = append(words, part.Type+"="+deref(part.Name))
		}
		for _, value := range entry.Values {
			words = append(words, fmt.Sprint(value.Key, "=", value.Value))
		}
		listed = append(listed, strings.Join(words, " "))
	}
	slices.Sort(listed)
	return listed
}

type throttledResponse interface {
	kmsg.Response
	kmsg.ThrottleResponse
}

var tenKB = strings.Repeat("x", 10_000)

func TestQuotasAreDescribedAndOutliveARestart(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.createTopic("t", 1)
	b.setQuota("user=CN=a/b,client-id", "request_percentage", 12.5)
	b.setQuota("user", "producer_byte_rate", 1)
	b.setQuota("ip=192.0.2.1", "connection_creation_rate", 3)
	b.setQuota("client-id=gone", "consumer_byte_rate", 9)
	b.setQuota("client-id=gone", "consumer_byte_rate", -1)
	for _, bad := range []*kmsg.AlterClientQuotasRequest{
		quotaChange("user", "producer_byte_rate", 0), quotaChange("user", "producer_byte_rate", 1.5), quotaChange("user", "speed", 1),
		quotaChange("user", "connection_creation_rate", 1), quotaChange("ip,user", "connection_creation_rate", 1),
		quotaChange("group", "producer_byte_rate", 1), quotaChange("user=", "producer_byte_rate", 1),
	} {
		wantCode(t, ask[*kmsg.AlterClientQuotasResponse](t, b.handlers, 1, bad).Entries[0].ErrorCode, kerr.InvalidRequest)
	}
	b.stop()
	b.start()
	ip, both, user := "ip=192.0.2.1 connection_creation_rate=3", "user=CN=a/b client-id=<null> request_percentage=12.5", "user=<null> producer_byte_rate=1"
	anyUser := kmsg.DescribeClientQuotasRequestComponent{EntityType: "user", MatchType: kmsg.QuotasMatchTypeAny}
	wantEqual(t, "all", b.listQuotas(false), []string{ip, user, both})
	wantEqual(t, "of users", b.listQuotas(false, anyUser), []string{user, both})
	wantEqual(t, "of users alone", b.listQuotas(true, anyUser), []string{user})
	if ask[*kmsg.ProduceResponse](t, b.connect(), 11, produceRequest("t", 0, 1, plainBatch(tenKB))).ThrottleMillis == 0 {
		t.Error("a stored quota is not in force after the restart")
	}
}

func TestAClientOverItsQuotaIsToldAndPaused(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.createTopic("t", 1)
	mustProduce(t, b.connect(), "t", 0, tenKB)
	for i, c := range []struct {
		key  string
		rate float64
		req  kmsg.Request
	}{
		{"producer_byte_rate", 8000, produceRequest("t", 0, 1, plainBatch(tenKB))},
		{"producer_byte_rate", 8000, produceRequest("t", 0, -1, plainBatch(tenKB))},
		{"consumer_byte_rate", 8000, fetchRequest("t", 0)},
	} {
		name := fmt.Sprint("client", i)
		b.setQuota("client-id="+name, c.key, c.rate)
		limited, began := b.connectWith("PLAINTEXT", name), time.Now()
		told, _ := ask[throttledResponse](t, limited, c.req.GetVersion(), c.req).Throttle()
		// The first second's 8000 bytes are free, and the time that the request took has paid some of the rest.
		if paid := time.Since(began).Milliseconds(); int64(told)+paid < 250 || told > 300 {
			t.Errorf("%s: told to wait %d ms for a debt of a quarter second", c.key, told)
		}
		ask[kmsg.Response](t, limited, 0, kmsg.NewPtrApiVersionsRequest())
		if took := time.Since(began); took < 250*time.Millisecond {
			t.Errorf("%s: the next request was answered after %v", c.key, took)
		}
		if told, _ := ask[throttledResponse](t, b.connect(), c.req.GetVersion(), c.req).Throttle(); told != 0 {
			t.Errorf("%s: another client was told to wait %d ms", c.key, told)
		}
	}
}

func TestConnectingAnewDoesNotEscapeAFetchQuota(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.createTopic("t", 1)
	mustProduce(t, b.connect(), "t", 0, tenKB)
	b.setQuota("client-id", "consumer_byte_rate", 1)
	for _, want := range []int{1, 0} {
		resp := ask[*kmsg.FetchResponse](t, b.connect(), 12, fetchRequest("t", 0))
		wantEqual(t, "records", len(valuesIn(t, resp.Topics[0].Partitions[0].RecordBatches)), want)
		wantEqual(t, "throttled", resp.ThrottleMillis > 0, true)
	}
}

func TestTheRequestQuotaCountsWorkAndNotWaiting(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.createTopic("t", 1)
	b.setQuota("client-id=test", "request_percentage", 1e-9)
	for _, req := range []kmsg.Request{&kmsg.MetadataRequest{Version: 12}, fetchRequest("t", 0), produceRequest("t", 0, 1, plainBatch("a"))} {
		if told, _ := ask[throttledResponse](t, b.connect(), req.GetVersion(), req).Throttle(); told == 0 {
			t.Errorf("%T was not throttled", req)
		}
	}
	if ask[*kmsg.AlterPartitionResponse](t, b.connect(), 3, &kmsg.AlterPartitionRequest{}).ThrottleMillis != 0 {
		t.Error("a request between brokers was throttled")
	}
	b.setQuota("client-id=idle", "request_percentage", 80)
	poll := fetchRequest("t", 1)
	poll.MaxWaitMillis = 1000
	wantEqual(t, "after a long poll", ask[*kmsg.FetchResponse](t, b.connectWith("PLAINTEXT", "idle"), 12, poll).ThrottleMillis, 0)
}

func TestTheMutationQuotaRefusesNewClientsAndSlowsOldOnes(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.setQuota("client-id", "controller_mutation_rate", 0.001)
	create := func(version int16, validateOnly bool, names ...string) (codes []int16, throttled bool) {
		req := &kmsg.CreateTopicsRequest{TimeoutMillis: int32(testPatience.Milliseconds()), ValidateOnly: validateOnly}
		for _, name := range names {
			req.Topics = append(req.Topics, topicSpec(name, 1, 1))
		}
		resp := ask[*kmsg.CreateTopicsResponse](t, b.connect(), version, req)
		for _, topic := range resp.Topics {
			codes = append(codes, topic.ErrorCode)
		}
		return codes, resp.ThrottleMillis > 0
	}
	exceeded := kerr.ThrottlingQuotaExceeded.Code
	wantEqual(t, "validating", fmt.Sprint(create(7, true, "a", "b")), "[0 0] false")
	wantEqual(t, "v7", fmt.Sprint(create(7, false, "a", "b")), fmt.Sprint([]int16{0, exceeded}, true))
	wantEqual(t, "v5", fmt.Sprint(create(5, false, "b")), "[0] true")
	extend := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "a", Count: 2}}}
	wantEqual(t, "extending", ask[*kmsg.CreatePartitionsResponse](t, b.connect(), 3, extend).Topics[0].ErrorCode, exceeded)
	remove := &kmsg.DeleteTopicsRequest{TopicNames: []string{"a"}}
	wantEqual(t, "deleting", ask[*kmsg.DeleteTopicsResponse](t, b.connect(), 5, remove).Topics[0].ErrorCode, exceeded)
}

func TestNewConnectionsKeepToTheirRates(t *testing.T) {
	t.Parallel()
	b := startBroker(t, "quota.window.num=1")
	greet := func() error {
		conn := b.connect()
		defer conn.Close()
		_, err := conn.Request(t.Context(), kmsg.NewPtrApiVersionsRequest())
		return err
	}
	for _, key := range []string{"max.connection.creation.rate", "listener.name.plaintext.max.connection.creation.rate"} {
		mustEdit(t, b.handlers, b.itself(), key+"=20")
		began := time.Now()
		for range 26 {
			must(t, greet())
		}
		if took := time.Since(began); took < 250*time.Millisecond {
			t.Errorf("%s=20: 26 connections took %v", key, took)
		}
		mustEdit(t, b.handlers, b.itself(), key)
	}
	b.setQuota("ip", "connection_creation_rate", 0)
	if greet() == nil {
		t.Error("an address without any allowance was served")
	}
	b.awaitLog("too many new connections from one address")
	b.setQuota("ip=127.0.0.1", "connection_creation_rate", 100)
	must(t, greet())
}

func TestAThrottleHoldsBackOnlyAReplicaThatLags(t *testing.T) {
	for side, listed := range map[string]string{"leader": "0:1", "follower": "*"} {
		t.Run(side, func(t *testing.T) {
			t.Parallel()
			const batches = 4
			c := startCluster(t, 3, "replica.fetch.max.bytes=1", "replica.fetch.wait.max.ms=20", "replica.fetch.backoff.ms=20")
			c.place(1, 2)
			rate := side + ".replication.throttled.rate"
			mustEdit(t, c[0].handlers, ofTopic(placed.Topic), side+".replication.throttled.replicas="+listed)
			mustEdit(t, c[0].handlers, everyBroker, rate+"=1")
			for _, b := range c {
				eventually(t, "the throttle", func() bool {
					settings, throttles := b.topics.Get(placed.Topic), b.replicas.Throttles()
					return settings.LeaderThrottled.Has(0, 1) && throttles.Leader.Limited() || settings.FollowerThrottled.Has(0, 1) && throttles.Follower.Limited()
				})
			}
			values := slices.Repeat([]string{tenKB}, batches)
			c[0].writePlaced(values...)
			c.awaitPlaced(1, 1, 2)

			wantCode(t, c.reassign(1, 2, 3), nil)
			copied := func() int64 {
				if log, err := c[2].engine.Log(placed); err == nil {
					return log.Bounds().End
				}
				return -1
			}
			eventually(t, "the new replica", func() bool { return copied() >= 0 })
			time.Sleep(300 * time.Millisecond)
			if got := copied(); got > 1 {
				t.Errorf("at a byte a second, %d batches were copied", got)
			}
			mustEdit(t, c[0].handlers, everyBroker, rate)
			c.awaitPlaced(1, 1, 2, 3)
			c[2].awaitServed(0, values...)
		})
	}
}

func TestAMoveBetweenDirectoriesKeepsToItsRate(t *testing.T) {
	t.Parallel()
	dirs := []string{filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")}
	b := startBroker(t, "log.dirs="+strings.Join(dirs, ","), config.ReplicaAlterLogDirsIOMaxBytesPerSecond.Key()+"=2000000")
	b.createTopic(placed.Topic, 1)
	b.writePlaced(slices.Repeat([]string{strings.Repeat(tenKB, 50)}, 6)...)
	dirOf := func() string {
		log, err := b.engine.Log(placed)
		must(t, err)
		return log.Dir()
	}
	target, began := dirs[1-slices.Index(dirs, dirOf())], time.Now()
	must(t, b.replicas.MoveLog(placed, target))
	eventually(t, "the move", func() bool { return dirOf() == target })
	if took := time.Since(began); took < 500*time.Millisecond {
		t.Errorf("3 MB at 2 MB/s, with one second's credit, took %v", took)
	}
}
