package benchcmd

import (
	"errors"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
)

func addFlags(cmd *cobra.Command, o *load.Options) {
	flags := cmd.Flags()
	flags.StringVar(&o.Topic, "topic", o.Topic, "the topic's `name`")
	flags.IntVar(&o.Connections, "connections", o.Connections, "how many connections share out the partitions")
	flags.DurationVar(&o.Duration, "duration", o.Duration, "end after this time; 0 is never, and the default with --size")
	flags.Var(size[int64]{&o.Bytes}, "size", "end after this much data, such as 1GiB")
	if o.Mode != load.Produce {
		flags.Var(size[int]{&o.FetchBytes}, "fetch-size", "what a fetch asks of each partition")
	}
	if o.Mode == load.Fetch {
		return
	}
	flags.IntVar(&o.Partitions, "partitions", o.Partitions, "the partitions of a new topic")
	flags.IntVar(&o.Replicas, "replicas", o.Replicas, "the replication factor of a new topic")
	flags.StringToStringVar(&o.TopicSettings, "topic-config", nil, "a setting of a new topic, as `key=value`; may be repeated")
	flags.IntVar(&o.InFlight, "in-flight", o.InFlight, "how many requests a connection leaves unanswered")
	flags.Var(size[int]{&o.RecordBytes}, "record-size", "the size of a value")
	flags.Var(size[int]{&o.BatchBytes}, "batch-size", "the size of a batch before compression; 0 is one record")
	cli.AddProducerFlags(cmd, &o.Codec, &o.Acks)
	flags.BoolVar(&o.Idempotent, "idempotent", false, "give each connection a producer id")
	flags.Float64Var(&o.Rate, "rate", 0, "requests per second, over all connections; 0 is flat out")
}

type size[T int | int64] struct{ bytes *T }

func (size[T]) Type() string { return "size" }

func (s size[T]) String() string {
	if *s.bytes == 0 {
		return "0" // which help leaves out
	}
	return humanize.IBytes(uint64(*s.bytes))
}

func (s size[T]) Set(text string) error {
	bytes, err := humanize.ParseBytes(strings.TrimSpace(text))
	*s.bytes = T(bytes)
	if err != nil || *s.bytes < 0 {
		return errors.New("write a size such as 100, 16KiB or 1GB")
	}
	return nil
}
