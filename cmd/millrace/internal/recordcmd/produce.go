package recordcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/offsets"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/segment/batch"
)

type producer struct {
	cmd     *cobra.Command
	cluster *client.Flags
	out     *cli.Output

	input
	topic                   string
	file, keyText, nullText string
	headerTexts             []string
	partition               int32
	codec                   batch.Codec
	acks                    int

	refusals refusals
}

// Produce returns `millrace produce`.
func Produce() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Write records from standard input or a file",
		Long: `Write records from standard input or a file. A missing topic is created if the broker allows that.

Each line is a record, without its LF, CRLF or CR. A byte order mark is dropped, and UTF-16 that has one becomes UTF-8.
With --whole or --delimiter, no byte is changed. Separators take escapes such as \t, \n and \0.

Records with the same key go to the same partition, as from Java's producer. Order holds only within a partition.
The first record that fails ends the run, with the count of those that were delivered.`,
		Example: `  millrace produce greetings < greetings.txt
  echo 'ada:paid' | millrace produce orders --key-separator : --header source=till
  echo 'ada:' | millrace produce orders --key-separator : --null ''
  millrace produce photos --whole --file cat.jpg --key cat
  millrace consume orders --exit --json | millrace produce copy --from-json`,
		Args: cobra.ExactArgs(1),
	}
	p := &producer{cmd: cmd, cluster: client.AddFlags(cmd), out: cli.NewOutput(cmd), acks: -1}
	flags := cmd.Flags()
	flags.StringVar(&p.file, "file", "-", "read this `file`; - is standard input")
	flags.BoolVar(&p.whole, "whole", false, "send all of the input as one record")
	flags.Var(&p.delimiter, "delimiter", "end records at exactly these bytes")
	flags.BoolVar(&p.fromJSON, "from-json", false, "read keys, values, headers and times as consume --json prints them")
	flags.StringVar(&p.keyText, "key", "", "the `key` of every record")
	flags.Var(&p.keySeparator, "key-separator", "take what comes before this as a record's key")
	flags.StringVar(&p.nullText, "null", "", "the `text` that stands for null; a null value is a tombstone")
	flags.StringArrayVar(&p.headerTexts, "header", nil, "a header for every record, as `key=value`; may be repeated")
	flags.Int32Var(&p.partition, "partition", 0, "write to this partition only")
	cli.AddProducerFlags(cmd, &p.codec, &p.acks)
	cmd.ValidArgsFunction = client.OnlyFirst(p.cluster.Complete(client.TopicNames))
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		p.topic = args[0]
		return p.run()
	}
	return cmd
}

func (p *producer) checkFlags() error {
	given := p.cmd.Flags().Changed
	for _, pair := range [][2]string{
		{"whole", "delimiter"}, {"whole", "from-json"}, {"delimiter", "from-json"},
		{"key", "key-separator"}, {"key", "from-json"}, {"key-separator", "from-json"}, {"null", "from-json"},
	} {
		if given(pair[0]) && given(pair[1]) {
			return cli.Usagef("--%s does not go with --%s", pair[0], pair[1])
		}
	}
	if p.delimiter.given && p.delimiter.bytes == nil || p.keySeparator.given && p.keySeparator.bytes == nil {
		return cli.Usagef("--delimiter and --key-separator cannot be empty")
	}
	if given("key") {
		p.key = append([]byte{}, p.keyText...)
	}
	if given("null") {
		p.null = &p.nullText
	}
	for _, text := range p.headerTexts {
		key, value, ok := strings.Cut(text, "=")
		if !ok {
			return cli.Usagef("--header %q is not key=value", text)
		}
		p.headers = append(p.headers, kgo.RecordHeader{Key: key, Value: append([]byte{}, value...)})
	}
	return nil
}

func (p *producer) run() error {
	if err := p.checkFlags(); err != nil {
		return err
	}
	source := p.cmd.InOrStdin()
	if p.file != "-" {
		file, err := os.Open(p.file)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }() // it was only read
		source = file
	}
	c, maxBytes, err := p.connect()
	if err != nil {
		return err
	}
	typed := cli.IsTerminal(source)
	if typed {
		cli.Notef(p.cmd, "Type records for %s. Ctrl-D ends.", p.topic)
	}
	delivered, err := p.deliver(c, p.entries(source, maxBytes), typed)
	if err != nil {
		return err
	}
	result := struct {
		Topic   string `json:"topic"`
		Records int64  `json:"records"`
	}{p.topic, delivered}
	return p.out.Print(result, func(io.Writer) error {
		if records := cli.Count(delivered, "record", "records"); p.acks == 0 {
			cli.Notef(p.cmd, "Sent %s to %s, without waiting for the broker", records, p.topic)
		} else {
			cli.Notef(p.cmd, "Produced %s to %s", records, p.topic)
		}
		return nil
	})
}

// connect returns a client whose batches fit the topic, and their limit.
func (p *producer) connect() (*client.Client, int, error) {
	c, err := p.cluster.Connect(p.cmd)
	if err != nil {
		return nil, 0, err
	}
	defer c.Close()
	ctx, cancel := c.WithTimeout(p.cmd.Context())
	defer cancel()
	topic, err := awaitTopic(ctx, c, p.topic)
	if err != nil {
		return nil, 0, c.Explain(err)
	}
	const largest = 99 << 20 // brokers take requests of 100 MiB
	maxBytes := min(topicSetting(ctx, c, p.topic, config.TopicMaxMessageBytes.Key(), config.MessageMaxBytes.Default()), largest)
	const leastKgoAllows, buffered = 512, 32 << 20
	options := []kgo.Opt{
		kgo.DefaultProduceTopic(p.topic), kgo.ProducerBatchMaxBytes(int32(max(maxBytes, leastKgoAllows))),
		kgo.MaxBufferedBytes(maxBytes + buffered), kgo.ProducerBatchCompression(compression(p.codec)),
	}
	if p.cmd.Flags().Changed("partition") {
		if _, err := offsets.Select(topic, []int32{p.partition}); err != nil {
			return nil, 0, err
		}
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	switch p.acks {
	case 0:
		options = append(options, kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.NoAck()))
	case 1:
		options = append(options, kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck()))
	}
	p.refusals.byPartition = map[int32]error{}
	writer, err := c.WithConns(p.refusals.watch, options...)
	return writer, maxBytes, err
}

func compression(codec batch.Codec) kgo.CompressionCodec {
	return map[batch.Codec]kgo.CompressionCodec{
		batch.None: kgo.NoCompression(), batch.Gzip: kgo.GzipCompression(), batch.Snappy: kgo.SnappyCompression(),
		batch.LZ4: kgo.Lz4Compression(), batch.Zstd: kgo.ZstdCompression(),
	}[codec]
}

// awaitTopic lets the broker create the topic, and waits until it has.
func awaitTopic(ctx context.Context, c *client.Client, name string) (kadm.TopicDetail, error) {
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}, AllowAutoTopicCreation: true}
	// Under KRaft, a topic that is being created gets the same error as one that will not be, so retry for a while.
	const unknownTries, pause = 40, 25 * time.Millisecond
	for try := 1; ; try++ {
		resp, err := req.RequestWith(ctx, c)
		if err != nil || len(resp.Topics) != 1 {
			return kadm.TopicDetail{}, errors.Join(fmt.Errorf("topic %q was not described", name), err)
		}
		switch err = kerr.ErrorForCode(resp.Topics[0].ErrorCode); {
		case err == nil:
			topic := kadm.TopicDetail{Topic: name, Partitions: make(kadm.PartitionDetails)}
			for _, p := range resp.Topics[0].Partitions {
				topic.Partitions[p.Partition] = kadm.PartitionDetail{}
			}
			return topic, nil
		case errors.Is(err, kerr.UnknownTopicOrPartition) && try >= unknownTries:
			return kadm.TopicDetail{}, fmt.Errorf("%w; create it with millrace topic create", client.TopicError(name, err, ""))
		case !kerr.IsRetriable(err):
			return kadm.TopicDetail{}, client.TopicError(name, err, "")
		}
		time.Sleep(pause)
	}
}

// topicSetting returns a number among the topic's settings, or standard for a user who may write but not describe.
func topicSetting(ctx context.Context, c *client.Client, topic, key string, standard int) int {
	described, _ := c.Admin.DescribeTopicConfigs(ctx, topic)
	for _, resource := range described {
		for _, setting := range resource.Configs {
			if value, err := strconv.Atoi(setting.MaybeValue()); setting.Key == key && err == nil && value >= 0 {
				return value
			}
		}
	}
	return standard
}
