package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func mustTopic(t *testing.T, b *Broker, overrides map[string]string) *Topic {
	t.Helper()
	topic, err := b.Topic(overrides)
	if err != nil {
		t.Fatal(err)
	}
	return topic
}

func TestTopicFallsBackToTheBroker(t *testing.T) {
	b := mustLoad(t, "log.retention.minutes=5", "min.insync.replicas=2", "log.message.timestamp.after.max.ms=9")
	topic := mustTopic(t, b, map[string]string{
		"min.insync.replicas": " 3 ", "cleanup.policy": "compact, delete", "message.timestamp.difference.max.ms": "4",
		"leader.replication.throttled.replicas": "0:1,1:2", "follower.replication.throttled.replicas": "*",
	})
	equal(t, TopicRetention.Of(topic), 5*time.Minute)
	equal(t, TopicMinInsyncReplicas.Of(topic), 3)
	equal(t, TopicCleanupPolicy.Of(topic), []string{"compact", "delete"})
	equal(t, TopicMessageTimestampBeforeMax.Of(topic), 4*time.Millisecond)
	equal(t, TopicMessageTimestampAfterMax.Of(topic), 9*time.Millisecond)
	equal(t, TopicLeaderReplicationThrottledReplicas.Of(topic), []string{"0:1", "1:2"})
	equal(t, TopicMinInsyncReplicas.Of(mustTopic(t, b, nil)), 2)
	equal(t, TopicRetention.Of(mustTopic(t, b, map[string]string{"retention.ms": "0"})), 0)
}

func TestTopicRefuses(t *testing.T) {
	b := mustLoad(t, "log.cleaner.max.compaction.lag.ms=10")
	for _, tc := range [][3]string{
		{"retention.ms", "-2", `retention.ms="-2": use a whole number of milliseconds from -1 up`},
		{"segment.bytes", "2147483648", "from 14 to 2147483647"},
		{"segment.bytes", "", "from 14 to 2147483647"},
		{"segment.bytes", "100\u00a0", `write it as "100"`},
		{"retention.mss", "1", "no such topic setting; did you mean retention.ms?"},
		{"Retention.ms", "1", "did you mean retention.ms?"},
		{"log.retention.hours", "1", "the topic's is retention.ms"},
		{"compression.type", "GZIP", `write it as "gzip"`},
		{"cleanup.policy", "compact,", `write it as "compact"`},
		{"cleanup.policy", "archive", "out of compact, delete"},
		{"compression.gzip.level", "0", "other than 0"},
		{"min.cleanable.dirty.ratio", "NaN", "from 0 to 1"},
		{"message.format.version", "4.0", "a Kafka version up to 3.9"},
		{"leader.replication.throttled.replicas", "0:1,*", "entry 2 is not partition:broker"},
		{"remote.storage.enable", "true", "no tiered storage"},
		{"min.compaction.lag.ms", "11", "11 is above max.compaction.lag.ms (10)"},
		{strings.Repeat("k\n", 20000), "1", `k\n"...: there is no such topic setting`},
	} {
		_, err := b.Topic(map[string]string{tc[0]: tc[1]})
		failsWith(t, err, tc[2])
		if _, ok := errors.AsType[*InvalidError](err); !ok {
			t.Errorf("%s: got a %T", tc[0], err)
		}
	}
}

func TestStoredTopicKeepsWhatItCan(t *testing.T) {
	topic, errs := mustLoad(t).StoredTopic(map[string]string{"segment.bytes": "big", "vendor.key": "1", "compression.type": "GZIP"})
	equal(t, len(errs), 2)
	equal(t, TopicSegmentBytes.Of(topic), 1<<30)
	equal(t, TopicCompressionType.Of(topic), "gzip")
	equal(t, summary(topic.Describe(), "segment.bytes"), "1073741824 5 [log.segment.bytes=1073741824 5]")
}

// summary prints an entry's value and source, then its synonyms.
func summary(entries []Entry, name string) string {
	e := entries[slices.IndexFunc(entries, func(e Entry) bool { return e.Name == name })]
	value := "null"
	if e.Value != nil {
		value = *e.Value
	}
	synonyms := make([]string, len(e.Synonyms))
	for i, s := range e.Synonyms {
		synonyms[i] = fmt.Sprintf("%s=%s %d", s.Name, *s.Value, s.Source)
	}
	return fmt.Sprintf("%s %d [%s]", value, e.Source, strings.Join(synonyms, ", "))
}

func TestDescribe(t *testing.T) {
	b := mustLoad(t, "log.retention.hours=2147483647", "log.preallocate=TRUE", "num.partitions=+03", "log.cleaner.io.max.bytes.per.second=25000000")
	topic := mustTopic(t, b, map[string]string{"segment.ms": "60000", "min.cleanable.dirty.ratio": "1"})
	for name, want := range map[string]string{
		"num.partitions":                      "3 4 [num.partitions=3 4, num.partitions=1 5]",
		"log.retention.ms":                    "null 5 []",
		"log.retention.hours":                 "2147483647 4 [log.retention.hours=2147483647 4, log.retention.hours=168 5]",
		"broker.id":                           "-1 5 []",
		"broker.rack":                         "null 5 []",
		"inter.broker.protocol.version":       "3.9-IV0 5 [inter.broker.protocol.version=3.9-IV0 5]",
		"log.cleaner.io.max.bytes.per.second": "2.5E7 4 [log.cleaner.io.max.bytes.per.second=2.5E7 4, log.cleaner.io.max.bytes.per.second=1.7976931348623157E308 5]",
	} {
		equal(t, summary(b.Describe(), name), want)
	}
	for name, want := range map[string]string{
		"retention.ms":              "7730941129200000 5 []",
		"segment.ms":                "60000 1 [segment.ms=60000 1]",
		"flush.ms":                  "9223372036854775807 5 []",
		"preallocate":               "true 4 [log.preallocate=true 4, log.preallocate=false 5]",
		"min.cleanable.dirty.ratio": "1.0 1 [min.cleanable.dirty.ratio=1.0 1, log.cleaner.min.cleanable.ratio=0.5 5]",
		"local.retention.ms":        "-2 5 [log.local.retention.ms=-2 5]",
	} {
		equal(t, summary(topic.Describe(), name), want)
	}
}

// Mirroring tools create a topic from the description of another.
func TestDescribedTopicCanBeCreated(t *testing.T) {
	b := mustLoad(t, "log.retention.hours=-1")
	original, overrides := mustTopic(t, b, nil), make(map[string]string)
	for _, e := range original.Describe() {
		overrides[e.Name] = *e.Value
	}
	equal(t, len(overrides), 36)
	equal(t, mustTopic(t, mustLoad(t), overrides).values, original.values)
}

func TestHigherLayerWins(t *testing.T) {
	const sourceClusterWide = 3
	b, err := resolve(
		layer{sourceClusterWide, map[string]given{"min.insync.replicas": {text: "3"}}},
		mustLoad(t, "min.insync.replicas=2").layers[0],
	)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, TopicMinInsyncReplicas.Of(b.plainTopic), 3)
	equal(t, summary(b.plainTopic.Describe(), "min.insync.replicas"),
		"3 3 [min.insync.replicas=3 3, min.insync.replicas=2 4, min.insync.replicas=1 5]")
}

func FuzzTopic(f *testing.F) {
	for _, d := range topicTable.all {
		f.Add(d.key, "1")
	}
	f.Add("cleanup.policy", "compact , delete")
	f.Fuzz(func(t *testing.T, key, text string) {
		b := mustLoad(t)
		topic, err := b.Topic(map[string]string{key: text})
		if err != nil {
			checkMessage(t, err.Error())
			return
		}
		for _, e := range topic.Describe() {
			if e.Name == key {
				equal(t, mustTopic(t, b, map[string]string{key: *e.Value}).values, topic.values)
			}
		}
	})
}
