//go:build integration

package clients

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// franzDriver is the [driver] of franz-go.
type franzDriver struct {
	addr    string
	options []kgo.Opt
}

func (d franzDriver) Ask(tb testing.TB, words ...string) []string {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), harness.Patience)
	defer cancel()
	c := &franzCommand{franzDriver: d, tb: tb, ctx: ctx}
	switch command, args := words[0], words[1:]; command {
	case "produce":
		c.produce(args[0], args[1], args[2:])
	case "transact":
		c.transact(args[0], args[1] == "commit", args[2], c.number(args[3]), args[4:])
	case "consume":
		c.consume(args[0], args[1], c.number(args[2]))
	default:
		client := c.client()
		defer client.Close()
		harness.Check(tb, c.administer(kadm.NewClient(client), command, args))
	}
	return c.answer
}

// franzCommand is one command being carried out.
type franzCommand struct {
	franzDriver
	tb     testing.TB
	ctx    context.Context
	answer []string
}

func (c *franzCommand) say(format string, args ...any) {
	c.answer = append(c.answer, fmt.Sprintf(format, args...))
}

func (c *franzCommand) number(word string) int {
	n, err := strconv.Atoi(word)
	harness.Check(c.tb, err)
	return n
}

func (c *franzCommand) client(options ...kgo.Opt) *kgo.Client {
	options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	return harness.NewClient(c.tb, []string{c.addr}, append(options, c.options...)...)
}

func (c *franzCommand) send(client *kgo.Client, topic string, texts []string) (records []*kgo.Record) {
	for _, text := range texts {
		f := strings.Split(text, ",")
		records = append(records, &kgo.Record{
			Topic: topic, Partition: int32(c.number(f[0])), Key: []byte(f[1]), Value: []byte(f[2]),
			Headers: []kgo.RecordHeader{{Key: "h", Value: []byte(f[3])}},
		})
	}
	harness.Check(c.tb, client.ProduceSync(c.ctx, records...).FirstErr())
	return records
}

func (c *franzCommand) produce(topic, codec string, records []string) {
	client := c.client(kgo.ProducerBatchCompression(map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[codec]))
	defer client.Close()
	for _, r := range c.send(client, topic, records) {
		c.say("%d %d", r.Partition, r.Offset)
	}
}

// transact sends the offset by hand, as franz-go's own way commits only what it has polled.
func (c *franzCommand) transact(topic string, commit bool, group string, offset int, records []string) {
	client := c.client(kgo.TransactionalID(topic), harness.ByName())
	defer client.Close()
	harness.Check(c.tb, client.BeginTransaction())
	c.send(client, topic, records)
	id, epoch, err := client.ProducerID(c.ctx)
	harness.Check(c.tb, err)
	added, err := (&kmsg.AddOffsetsToTxnRequest{TransactionalID: topic, ProducerID: id, ProducerEpoch: epoch, Group: group}).RequestWith(c.ctx, client)
	harness.Check(c.tb, err)
	sent, err := (&kmsg.TxnOffsetCommitRequest{
		TransactionalID: topic, ProducerID: id, ProducerEpoch: epoch, Group: group, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: int64(offset), LeaderEpoch: -1}}}},
	}).RequestWith(c.ctx, client)
	harness.Check(c.tb, err)
	harness.Check(c.tb, errors.Join(kerr.ErrorForCode(added.ErrorCode), kerr.ErrorForCode(sent.Topics[0].Partitions[0].ErrorCode)))
	harness.Check(c.tb, client.EndTransaction(c.ctx, kgo.TransactionEndTry(commit)))
}

func (c *franzCommand) consume(topic, group string, count int) {
	client := c.client(kgo.ConsumeTopics(topic), kgo.ConsumerGroup(group), kgo.DisableAutoCommit(),
		kgo.Balancers(kgo.CooperativeStickyBalancer(), kgo.RangeBalancer()), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer client.Close()
	for len(c.answer) < count {
		fetches := client.PollFetches(c.ctx)
		harness.Check(c.tb, fetches.Err())
		for r := range fetches.RecordsAll() {
			c.say("%d %d,%s,%s,%s", r.Offset, r.Partition, r.Key, r.Value, r.Headers[0].Value)
		}
	}
	harness.Check(c.tb, client.CommitUncommittedOffsets(c.ctx))
}

func (c *franzCommand) administer(admin *kadm.Client, command string, args []string) error {
	switch command {
	case "create":
		_, err := admin.CreateTopic(c.ctx, int32(c.number(args[1])), 1, nil, args[0])
		return err
	case "grow":
		grown, err := admin.UpdatePartitions(c.ctx, c.number(args[1]), args[0])
		return errors.Join(err, grown.Error())
	case "delete":
		_, err := admin.DeleteTopic(c.ctx, args[0])
		return err
	case "topics":
		topics, err := admin.ListTopics(c.ctx)
		for name, topic := range topics {
			c.say("%s %d", name, len(topic.Partitions))
		}
		return err
	case "set":
		altered, err := admin.AlterTopicConfigs(c.ctx, []kadm.AlterConfig{{Name: args[1], Value: &args[2]}}, args[0])
		harness.Check(c.tb, err)
		return altered[0].Err
	case "get":
		described, err := admin.DescribeTopicConfigs(c.ctx, args[0])
		harness.Check(c.tb, err)
		for _, setting := range described[0].Configs {
			if setting.Key == args[1] {
				c.say("%s", setting.MaybeValue())
			}
		}
		return described[0].Err
	case "trim":
		var offsets kadm.Offsets
		offsets.AddOffset(args[0], 0, int64(c.number(args[1])), -1)
		trimmed, err := admin.DeleteRecords(c.ctx, offsets)
		return errors.Join(err, trimmed.Error())
	case "offsets":
		offsets, err := admin.FetchOffsets(c.ctx, args[1])
		for partition, offset := range offsets[args[0]] {
			c.say("%d %d", partition, offset.At)
		}
		return err
	case "members":
		groups, err := admin.DescribeGroups(c.ctx, args[0])
		for _, member := range groups[args[0]].Members {
			c.say("%s", member.ClientID)
		}
		return errors.Join(err, groups.Error())
	case "groups":
		groups, err := admin.ListGroups(c.ctx)
		c.answer = groups.Groups()
		return err
	case "delete-group":
		_, err := admin.DeleteGroup(c.ctx, args[0])
		return err
	}
	return fmt.Errorf("unknown command %q", command)
}
