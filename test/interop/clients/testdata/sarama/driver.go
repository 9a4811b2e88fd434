// Driver works sarama by the commands in story_test.go.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/IBM/sarama"
)

var brokers = os.Args[1:]

func main() {
	log.SetFlags(log.Llongfile)
	sarama.Logger = log.Default()
	for input := bufio.NewScanner(os.Stdin); input.Scan(); fmt.Println(".") {
		words := strings.Split(input.Text(), "\t")
		switch command, args := words[0], words[1:]; command {
		case "produce":
			produce(args[0], args[1], args[2:])
		case "transact":
			transact(args[0], args[1], args[2], number(args[3]), args[4:])
		case "consume":
			consume(args[0], args[1], number(args[2]))
		default:
			administer(command, args)
		}
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func number(word string) int64 { return must(strconv.ParseInt(word, 10, 32)) }

func settings() *sarama.Config {
	c := sarama.NewConfig()
	c.Version = sarama.V3_9_0_0
	c.Net.MaxOpenRequests = 1
	c.Producer.Idempotent, c.Producer.RequiredAcks, c.Producer.Return.Successes = true, sarama.WaitForAll, true
	c.Producer.Partitioner = sarama.NewManualPartitioner
	c.Consumer.Offsets.Initial, c.Consumer.IsolationLevel = sarama.OffsetOldest, sarama.ReadCommitted
	return c
}

func administer(command string, args []string) {
	admin := must(sarama.NewClusterAdmin(brokers, settings()))
	defer admin.Close()
	switch command {
	case "create":
		check(admin.CreateTopic(args[0], &sarama.TopicDetail{NumPartitions: int32(number(args[1])), ReplicationFactor: 1}, false))
	case "grow":
		check(admin.CreatePartitions(args[0], int32(number(args[1])), nil, false))
	case "delete":
		check(admin.DeleteTopic(args[0]))
	case "topics":
		for _, topic := range must(admin.DescribeTopics(nil)) {
			fmt.Println(topic.Name, len(topic.Partitions))
		}
	case "set":
		check(admin.IncrementalAlterConfig(sarama.TopicResource, args[0], map[string]sarama.IncrementalAlterConfigsEntry{args[1]: {Value: &args[2]}}, false))
	case "get":
		fmt.Println(must(admin.DescribeConfig(sarama.ConfigResource{Type: sarama.TopicResource, Name: args[0], ConfigNames: args[1:]}))[0].Value)
	case "trim":
		check(admin.DeleteRecords(args[0], map[int32]int64{0: number(args[1])}))
	case "offsets":
		for partition, block := range must(admin.ListConsumerGroupOffsets(args[1], nil)).Blocks[args[0]] {
			fmt.Println(partition, block.Offset)
		}
	case "members":
		for _, member := range must(admin.DescribeConsumerGroups(args))[0].Members {
			fmt.Println(member.ClientId)
		}
	case "groups":
		for group := range must(admin.ListConsumerGroups()) {
			fmt.Println(group)
		}
	case "delete-group":
		check(admin.DeleteConsumerGroup(args[0]))
	default:
		log.Panicf("unknown command %q", command)
	}
}

func send(producer sarama.SyncProducer, topic string, records []string) (messages []*sarama.ProducerMessage) {
	for _, record := range records {
		f := strings.Split(record, ",")
		messages = append(messages, &sarama.ProducerMessage{
			Topic: topic, Partition: int32(number(f[0])), Key: sarama.StringEncoder(f[1]), Value: sarama.StringEncoder(f[2]),
			Headers: []sarama.RecordHeader{{Key: []byte("h"), Value: []byte(f[3])}},
		})
	}
	check(producer.SendMessages(messages))
	return messages
}

func produce(topic, codec string, records []string) {
	c := settings()
	check(c.Producer.Compression.UnmarshalText([]byte(codec)))
	producer := must(sarama.NewSyncProducer(brokers, c))
	for _, message := range send(producer, topic, records) {
		fmt.Println(message.Partition, message.Offset)
	}
	check(producer.Close())
}

func transact(topic, outcome, group string, offset int64, records []string) {
	c := settings()
	c.Producer.Transaction.ID = topic
	producer := must(sarama.NewSyncProducer(brokers, c))
	check(producer.BeginTxn())
	send(producer, topic, records)
	check(producer.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{topic: {{Offset: offset, LeaderEpoch: -1}}}, group))
	if outcome == "commit" {
		check(producer.CommitTxn())
	} else {
		check(producer.AbortTxn())
	}
	check(producer.Close())
}

// reader prints records, and calls stop after the last that it is to read.
type reader struct {
	left atomic.Int64
	stop func()
}

func (*reader) Setup(sarama.ConsumerGroupSession) error { return nil }

func (*reader) Cleanup(session sarama.ConsumerGroupSession) error {
	session.Commit()
	return nil
}

func (r *reader) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		fmt.Printf("%d %d,%s,%s,%s\n", m.Offset, m.Partition, m.Key, m.Value, m.Headers[0].Value)
		if session.MarkMessage(m, ""); r.left.Add(-1) == 0 {
			r.stop()
		}
	}
	return nil
}

func consume(topic, group string, count int64) {
	consumer := must(sarama.NewConsumerGroup(brokers, group, settings()))
	ctx, stop := context.WithCancel(context.Background())
	r := &reader{stop: stop}
	r.left.Store(count)
	for ctx.Err() == nil {
		check(consumer.Consume(ctx, []string{topic}, r))
	}
	check(consumer.Close())
}
