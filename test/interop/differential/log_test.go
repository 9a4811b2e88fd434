//go:build integration

package differential

import (
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

var logScenarios = []scenario{
	{"produce", []kmsg.Key{kmsg.Produce}, playProduce},
	{"batches", []kmsg.Key{kmsg.Produce}, playBadBatches},
	{"rules", []kmsg.Key{kmsg.Produce}, playTopicRules},
	{"fetch", []kmsg.Key{kmsg.Fetch}, playFetch},
	{"sessions", []kmsg.Key{kmsg.Fetch}, playFetchSessions},
	{"offsets", []kmsg.Key{kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch}, playOffsets},
	{"trim", []kmsg.Key{kmsg.DeleteRecords}, playDeleteRecords},
}

const (
	latest, earliest = -1, -2
	patientMs        = 60_000
)

func produce(t topic, partition int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: patientMs, Topics: []kmsg.ProduceRequestTopic{{
		Topic: t.name, TopicID: t.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}},
	}}}
}

func fetch(t topic, offset int64, partitions ...int32) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, TopicID: t.id}}
	for _, partition := range partitions {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, 1<<20
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

func listOffsets(t topic, timestamp int64, partitions ...int32) *kmsg.ListOffsetsRequest {
	req := &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: t.name}}}
	for _, partition := range partitions {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions,
			kmsg.ListOffsetsRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: timestamp, MaxNumOffsets: 5})
	}
	return req
}

func endOfEpoch(t topic, epoch int32) *kmsg.OffsetForLeaderEpochRequest {
	return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: t.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1, LeaderEpoch: epoch}},
	}}}
}

func deleteRecords(t topic, offset int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{TimeoutMillis: patientMs, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: t.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}},
	}}}
}

// fill appends three batches of three records to a partition.
func (c *conn) fill(t topic, partition int32) {
	for i := range int64(3) {
		c.must(produce(t, partition, c.records(batch.Builder{}, longAgo+10_000*i, 3)))
	}
}

func playProduce(c *conn) {
	t := c.createTopic(2)
	for _, codec := range codecs {
		if codec != batch.Zstd || c.round >= 3 {
			c.ask(codec.String(), produce(t, 0, c.forVersion(c.round, c.records(batch.Builder{Codec: codec}, longAgo, 3))))
		}
	}
	plain := c.forVersion(c.round, c.records(batch.Builder{}, longAgo, 2))
	c.ask("to an internal topic", produce(topic{name: offsetsTopic}, 0, plain))

	unanswered := produce(t, 0, plain)
	unanswered.Acks = 0
	c.send(c.versioned(unanswered))
	c.received++
	c.ask("after acks=0", produce(t, 0, plain)) // Consumers get a record once it is on disk, and this reply waits for that.
	c.ask("what was stored", fetch(t, 0, 0))
	unanswered.Topics[0].Topic, unanswered.Topics[0].TopicID = unknownName, unknownID
	c.ask("acks=0 fails", unanswered)

	c.varyAlone(values{"Acks": {-2, 1, 2}, "Partition": {-1, 2, math.MaxInt32}}, produce(t, 1, plain))
}

func playBadBatches(c *conn) {
	t := c.createTopic(1)
	good := c.records(batch.Builder{}, longAgo, 3)
	send := func(label string, records []byte) { c.ask(label, produce(t, 0, records)) }
	own := c.forVersion(c.round, good)
	damaged := slices.Clone(own)
	damaged[len(damaged)-1] ^= 1
	send("empty", []byte{}) // and not null, which Kafka never answers
	send("five bytes", own[:5])
	send("cut short", own[:20])
	send("bad checksum", damaged)
	send("bytes left over", slices.Concat(own, own[:20]))
	send("two batches", slices.Concat(own, own))
	send("magic 0", c.legacy(good, 0))
	send("magic 1", c.legacy(good, 1))
	send("magic 2", good)
	for _, edit := range []struct {
		label string
		apply func(*kmsg.RecordBatch)
	}{
		{"magic 3", func(b *kmsg.RecordBatch) { b.Magic = 3 }},
		{"base offset 5", func(b *kmsg.RecordBatch) { b.FirstOffset = 5 }},
		{"a leader epoch", func(b *kmsg.RecordBatch) { b.PartitionLeaderEpoch = 7 }},
		{"count too low", func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 2, 1 }},
		{"count too high", func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 4, 3 }},
		{"count below zero", func(b *kmsg.RecordBatch) { b.NumRecords = -1 }},
		{"no records", func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta, b.Records = 0, -1, nil }},
		{"wrong last offset", func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 9 }},
		{"last record cut short", func(b *kmsg.RecordBatch) { b.Records = b.Records[:len(b.Records)-1] }},
		{"no greatest timestamp", func(b *kmsg.RecordBatch) { b.MaxTimestamp = -1 }},
		{"unknown codec", func(b *kmsg.RecordBatch) { b.Attributes = 7 }},
		{"not gzip", func(b *kmsg.RecordBatch) { b.Attributes = int16(batch.Gzip) }},
		{"transactional without an id", func(b *kmsg.RecordBatch) { b.Attributes = 0x10 }},
		{"control", func(b *kmsg.RecordBatch) { b.Attributes = 0x20 }},
		{"producer without a sequence", func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch = unknownProducerID, 0 }},
	} {
		send(edit.label, c.edited(good, edit.apply))
	}
	c.ask("what was stored", fetch(t, 0, 0))
	end := c.must(produce(t, 0, good)).(*kmsg.ProduceResponse).Topics[0].Partitions[0].BaseOffset + 3
	send("claims append time", c.edited(good, func(b *kmsg.RecordBatch) { b.Attributes = 0x08 }))
	c.ask("claims append time", fetch(t, end, 0))
}

// playTopicRules sends the same records to topics whose settings judge or change them.
func playTopicRules(c *conn) {
	for _, settings := range [][]string{
		{"cleanup.policy=compact"},
		{"message.timestamp.type=LogAppendTime"},
		{"message.timestamp.before.max.ms=1000"},
		{"max.message.bytes=500"},
		{"segment.bytes=500"},
		{"min.insync.replicas=2"},
		{"compression.type=" + pick(c.rand, "uncompressed", "gzip", "snappy", "lz4", "zstd")},
	} {
		c.variation = strings.Join(settings, " ")
		t := c.createTopic(1, settings...)
		send := func(label string, b batch.Batch) { c.ask(label, produce(t, 0, c.forVersion(c.round, b))) }
		send("plain", c.records(batch.Builder{}, longAgo, 2))
		send("no key", oneRecord(batch.Builder{}, longAgo, nil, []byte("value")))
		send("compressed, no key", oneRecord(batch.Builder{Codec: batch.Gzip}, longAgo, nil, []byte("value")))
		send("no timestamp", oneRecord(batch.Builder{}, -1, []byte("key"), nil))
		send("large", oneRecord(batch.Builder{}, longAgo, []byte("key"), make([]byte, 600)))
		c.ask("the end", listOffsets(t, latest, 0))
		if !strings.HasPrefix(settings[0], "segment") { // a fetch stops at the end of a segment
			c.ask("what was stored", fetch(t, 0, 0))
		}
	}
}

func playFetch(c *conn) {
	t := c.createTopic(3)
	c.fill(t, 0)
	c.fill(t, 1)
	c.varyAlone(values{
		"FetchOffset": {-1, 4, 8, 9, 10, math.MaxInt64}, "Partition": {-1, 2, 3}, "IsolationLevel": {1, 2},
		"MaxBytes": {-1, 0, 1, 600}, "PartitionMaxBytes": {-1, 0, 1, 600, math.MaxInt32},
		"ReplicaID": {-2, 1, 9}, "ID": {-2, 1, 9}, "CurrentLeaderEpoch": {-2, 0, 1}, "SessionID": {1},
	}, fetch(t, 0, 0, 1))

	waiting := fetch(t, 0, 2)
	waiting.MinBytes, waiting.MaxWaitMillis = 1, 1
	c.ask("waits in vain", waiting)
	waiting.MaxWaitMillis = patientMs
	woken := c.dial(c.addr).begin("is woken", waiting)
	c.must(produce(t, 2, c.records(batch.Builder{}, longAgo, 1)))
	woken()

	for i, codec := range codecs {
		c.must(produce(t, 2, c.records(batch.Builder{Codec: codec}, longAgo, 2)))
		c.ask(codec.String(), fetch(t, int64(1+2*i), 2))
	}
	for _, setting := range []string{"compression.type=zstd", "message.downconversion.enable=false", "message.timestamp.type=LogAppendTime"} {
		if c.kraft && strings.HasPrefix(setting, "message.downconversion") { // which Kafka 4 has dropped
			continue
		}
		t := c.createTopic(1, setting)
		c.ask(setting+", empty", fetch(t, 0, 0))
		c.fill(t, 0)
		c.ask(setting, fetch(t, 0, 0))
	}

	t, p := c.createTopic(1), c.newTransactional()
	c.must(p.addPartitions(t, 0))
	c.must(p.end(true))
	c.askSettled(p)
	c.fill(t, 0)
	c.ask("from a marker", fetch(t, 0, 0))
}

func playFetchSessions(c *conn) {
	if c.round < 7 {
		return
	}
	t := c.createTopic(3)
	c.fill(t, 0)
	var id, epoch int32
	open := func() {
		opening := fetch(t, 9, 0)
		opening.Topics[0].Partitions = append(opening.Topics[0].Partitions, fetch(t, 0, 1).Topics[0].Partitions...)
		opening.SessionID, opening.SessionEpoch = id, 0
		id, epoch = c.ask("opens", opening).(*kmsg.FetchResponse).SessionID, 0
	}
	next := func(req *kmsg.FetchRequest) *kmsg.FetchRequest {
		epoch++
		req.SessionID, req.SessionEpoch = id, epoch
		return req
	}
	nothing := func() *kmsg.FetchRequest { return next(kmsg.NewPtrFetchRequest()) }

	open()
	c.ask("nothing new", nothing())
	c.fill(t, 1)
	c.ask("new records", nothing())
	c.ask("moves on", next(fetch(t, 9, 1)))
	c.ask("adds a partition", next(fetch(t, 0, 2)))
	c.ask("adds an unknown partition", next(fetch(t, 0, 7)))
	c.ask("an error is repeated", nothing())
	forgetting := nothing()
	forgetting.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: t.name, TopicID: t.id, Partitions: []int32{2, 7, 8}}}
	c.ask("forgets", forgetting)
	c.fill(t, 2)
	c.ask("has forgotten", nothing())
	forgetting.ForgottenTopics[0].Partitions = []int32{0, 1}
	c.ask("forgets all", next(forgetting))
	c.ask("has ended", nothing())

	c.vary(values{"SessionID": {0, 12345}, "Epoch": {}, "ID": {}, "ReplicaID": {}, "MaxBytes": {}, "PartitionMaxBytes": {}, "IsolationLevel": {}}, func(try try) {
		open()
		if resp, ok := try(next(fetch(t, 0, 2))).(*kmsg.FetchResponse); ok && resp.SessionID != 0 {
			id = resp.SessionID
		}
	})
	open()
	c.dial(c.addr).ask("from another connection", nothing())
}

func playOffsets(c *conn) {
	t := c.createTopic(2)
	c.fill(t, 0)
	timestamps := []any{-7, -6, -5, -4, -3, earliest, 0, longAgo, longAgo + 1, longAgo + 22_000, longAgo + 22_001, math.MaxInt64}
	c.varyAlone(values{"Timestamp": timestamps, "ReplicaID": {-2, 1, 9}, "IsolationLevel": {1, 2}, "CurrentLeaderEpoch": {-2, 0, 1}},
		listOffsets(t, latest, 0))
	c.variation = "an empty log"
	c.varyAlone(values{"Timestamp": timestamps, "Partition": {}, "Topic": {}, "IsolationLevel": {}}, listOffsets(t, latest, 1))
	c.variation = ""
	c.varyAlone(values{"CurrentLeaderEpoch": {-2, 0, 1}}, endOfEpoch(t, 0))

	if c.round > 0 { // v0 goes by the files' times
		t = c.createTopic(1, "segment.ms=1000")
		for _, ms := range []int64{500, 0, 5000} { // the last begins a segment
			c.must(produce(t, 0, c.records(batch.Builder{}, longAgo+ms, 1)))
		}
		c.must(deleteRecords(t, 1))
		c.ask("after a deletion, by time", listOffsets(t, longAgo+500, 0))
	}
}

func playDeleteRecords(c *conn) {
	c.vary(values{"Offset": {-2, latest, 0, 9, 10}}, func(try try) {
		t := c.createTopic(1)
		c.fill(t, 0)
		try(deleteRecords(t, 4))
		c.ask("the start", listOffsets(t, earliest, 0))
		c.ask("by time", listOffsets(t, 0, 0))
		c.ask("from the start", fetch(t, 0, 0))
		c.ask("from within", fetch(t, 4, 0))
		c.ask("again, lower", deleteRecords(t, 1))
		c.ask("more", produce(t, 0, c.records(batch.Builder{}, longAgo, 1)))
	})
	compacted := c.createTopic(1, "cleanup.policy=compact")
	c.ask("compacted", deleteRecords(compacted, 0))
	c.ask("internal", deleteRecords(topic{name: offsetsTopic}, 0))
}
