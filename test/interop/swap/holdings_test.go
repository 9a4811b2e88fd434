//go:build integration

package swap

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const (
	compressed, compacted, transacted, retried = "compressed", "compacted", "transacted", "retried"

	plainGroup, transactedGroup = "plain", "transacted"
	segmentBytes                = 2048
)

// holdings fills a lone broker with one of everything that it can store, in each of its lives, and knows what to expect.
type holdings struct {
	access
	scramAddr string
	life      int
	// values are what a read_committed consumer should get from each topic that is not compacted.
	values map[string][]string
	// latest is the last committed value of each key of the compacted topic.
	latest  map[string]string
	offsets map[string]int64
	// What follows spans a change of broker.
	transactionalIDs []string
	open             *kgo.Client
	retrier          retrier
}

func newHoldings(t *testing.T, b *harness.Broker, scramAddr string) *holdings {
	t.Helper()
	h := &holdings{
		access: access{t: t, seeds: []string{b.Addr()}}, scramAddr: scramAddr,
		values: map[string][]string{}, latest: map[string]string{}, offsets: map[string]int64{},
	}
	for _, topic := range []string{compressed, transacted, retried} {
		h.createTopic(topic, 1, 1, harness.Settings{"segment.bytes": fmt.Sprint(segmentBytes), "index.interval.bytes": "256"})
	}
	h.createTopic(compacted, 1, 1, harness.Settings{
		"segment.bytes": fmt.Sprint(segmentBytes), "cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0",
	})
	b.AwaitTopics(compressed, transacted, retried, compacted)
	return h
}

func (h *holdings) topics() []string {
	return append(slices.Sorted(maps.Keys(h.values)), compacted)
}

// name is different in each life. The name of a life's own topic is also that of its user.
func (h *holdings) name(what string) string { return fmt.Sprint(what, "-", h.life) }

func (h *holdings) add() {
	h.t.Helper()
	h.life++
	h.addSettings()
	h.addCompressed()
	h.addCompacted()
	h.addTransactions()
	h.addRetriable()
	h.once("committing an offset", func(ctx context.Context, admin *kadm.Client) error {
		var offsets kadm.Offsets
		h.offsets[plainGroup] = int64(10 * h.life)
		offsets.Add(kadm.Offset{Topic: compressed, At: h.offsets[plainGroup], LeaderEpoch: 0, Metadata: h.name("note")})
		return admin.CommitAllOffsets(ctx, plainGroup, offsets)
	})
	h.check()
}

func (h *holdings) send(client *kgo.Client, records ...*kgo.Record) {
	h.t.Helper()
	harness.Check(h.t, client.ProduceSync(patient(h.t), records...).FirstErr())
}

func (h *holdings) addSettings() {
	h.t.Helper()
	own := h.name("own")
	h.createTopic(own, 1, 1, harness.Settings{"compression.type": "zstd", "message.timestamp.type": "LogAppendTime"})
	writer := h.client(kgo.UnknownTopicRetries(-1))
	defer writer.Close()
	h.send(writer, &kgo.Record{Topic: own, Value: []byte(own)})
	h.values[own] = []string{own}
	h.createACLs(kadm.NewACLs().Allow("User:" + own).Topics(own).Operations(kadm.OpRead).ResourcePatternType(kadm.ACLPatternLiteral))
	h.createACLs(kadm.NewACLs().Allow("User:" + own).Groups(own).Operations(kadm.OpAll).ResourcePatternType(kadm.ACLPatternPrefixed))
	h.once("changing settings", func(ctx context.Context, admin *kadm.Client) error {
		set := func(key string) []kadm.AlterConfig {
			return []kadm.AlterConfig{{Name: key, Value: new(fmt.Sprint(900_000_000 + h.life))}}
		}
		topics, topicErr := admin.AlterTopicConfigs(ctx, set("retention.ms"), compressed)
		defaults, defaultErr := admin.AlterBrokerConfigs(ctx, set("log.retention.ms"))
		brokers, brokerErr := admin.AlterBrokerConfigs(ctx, set("log.retention.bytes"), 1)
		quotas, quotaErr := admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "user", Name: &own}}, Ops: []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Value: 1e9}},
		}})
		// Brokers learn of changes in order, so the others are in force once this user can log in.
		users, userErr := admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: own, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: harness.UserPassword}})
		if err := errors.Join(topicErr, defaultErr, brokerErr, quotaErr, userErr); err != nil {
			return err
		}
		return errors.Join(topics[0].Err, defaults[0].Err, brokers[0].Err, quotas[0].Err, users.Error())
	})
}

func (h *holdings) addCompressed() {
	h.t.Helper()
	for i, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		writer := h.client(kgo.ProducerBatchCompression(codec))
		for batch := range 4 {
			var records []*kgo.Record
			for n := range 5 {
				value := fmt.Sprint(h.name("life"), " ", i, batch, n, strings.Repeat(" again", 20))
				records = append(records, &kgo.Record{Topic: compressed, Value: []byte(value), Headers: []kgo.RecordHeader{{Key: "n", Value: []byte{byte(n)}}}})
			}
			h.send(writer, records...)
			h.values[compressed] = append(h.values[compressed], valuesOf(records)...)
		}
		writer.Close()
	}
}

// trim moves the start of a log into the middle of a batch.
func (h *holdings) trim() {
	h.t.Helper()
	const count = 23
	h.deleteRecords(compressed, int64(count*h.life))
	h.values[compressed] = h.values[compressed][count:]
}

// addCompacted overwrites keys of earlier lives, and returns when the cleaner has nothing left to do.
func (h *holdings) addCompacted() {
	h.t.Helper()
	writer, transactor := h.client(kgo.ProducerBatchCompression(kgo.NoCompression())), h.transactor(h.name("compactor"))
	defer writer.Close()
	defer transactor.Close()
	put := func(client *kgo.Client, key string, value []byte) {
		h.send(client, &kgo.Record{Topic: compacted, Key: []byte(key), Value: value})
		h.latest[key] = string(value)
	}
	for n := range 30 {
		put(writer, fmt.Sprint(h.life+n%5), fmt.Append(nil, h.name("life"), " ", n))
	}
	put(writer, fmt.Sprint(h.life), nil)
	harness.Check(h.t, transactor.BeginTransaction())
	put(transactor, "committed", []byte(h.name("life")))
	harness.Check(h.t, transactor.EndTransaction(patient(h.t), kgo.TryCommit))
	harness.Check(h.t, transactor.BeginTransaction())
	h.send(transactor, &kgo.Record{Topic: compacted, Key: []byte("committed"), Value: []byte("aborted")})
	harness.Check(h.t, transactor.EndTransaction(patient(h.t), kgo.TryAbort))
	h.eventually("the transactions to end", func(ctx context.Context, client *kgo.Client) error {
		_, err := settledTransactions(ctx, kadm.NewClient(client), h.name("compactor"))
		return err
	})
	put(writer, h.name("filler"), []byte(strings.Repeat("x", segmentBytes-100))) // closes the segment before it
	h.eventually("compaction", func(ctx context.Context, client *kgo.Client) error {
		records, err := readPartition(ctx, client, compacted, 0, uncommitted)
		if err == nil && len(records) != len(h.latest) {
			err = fmt.Errorf("%d records are left for %d keys", len(records), len(h.latest))
		}
		return err
	})
}

// check compares what clients get with what was written.
func (h *holdings) check() {
	h.t.Helper()
	for _, topic := range h.topics() {
		var records []*kgo.Record
		h.eventually("a read of "+topic, func(ctx context.Context, client *kgo.Client) (err error) {
			records, err = readPartition(ctx, client, topic, 0, committed)
			return err
		})
		if topic == compacted {
			latest := map[string]string{}
			for _, record := range records {
				latest[string(record.Key)] = string(record.Value)
			}
			if !maps.Equal(latest, h.latest) {
				h.t.Fatalf("%s has %q, want %q", topic, latest, h.latest)
			}
		} else if got := valuesOf(records); !slices.Equal(got, h.values[topic]) {
			h.t.Fatalf("%s has %q, want %q", topic, got, h.values[topic])
		}
	}
	for group, want := range h.offsets {
		h.once("fetching the offsets of "+group, func(ctx context.Context, admin *kadm.Client) error {
			offsets, err := admin.FetchOffsets(ctx, group)
			if got, _ := offsets.Lookup(compressed, 0); err == nil && got.At != want {
				err = fmt.Errorf("it is at %d, want %d", got.At, want)
			}
			return err
		})
	}
	for life := 1; life <= h.life; life++ {
		h.checkUser(fmt.Sprint("own-", life))
	}
}

// checkUser has a user log in, read the topic of the same name, and fail to read another.
func (h *holdings) checkUser(name string) {
	h.t.Helper()
	user := access{h.t, []string{h.scramAddr}, []kgo.Opt{kgo.SASL(scram.Auth{User: name, Pass: harness.UserPassword}.AsSha256Mechanism())}, nil}
	user.eventually(name+" to have its rights", func(ctx context.Context, client *kgo.Client) error {
		_, allowed := readPartition(ctx, client, name, 0, committed)
		_, denied := readPartition(ctx, client, compressed, 0, committed)
		return errors.Join(allowed, wantError(denied, kerr.TopicAuthorizationFailed))
	})
}
