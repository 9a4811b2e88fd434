// Package benchcmd is `millrace bench`: the flags and the printing for package load.
package benchcmd

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// New returns the command with its subcommands.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Put load on any Kafka broker, and measure it",
		Long: `Put load on any Kafka broker, and measure it.

The topic is created if it is missing, and stays. Every reply is checked, and nothing is retried: an error ends the run.
Times count from when a request was due, so a paced run shows stalls that a run flat out hides.
Ctrl-C ends a run early, with its result.`,
		Example: `  millrace bench produce --batch-size 256KiB --size 1GiB
  millrace bench fetch --duration 5s
  millrace bench end-to-end --rate 2000 --json
  millrace bench produce --brokers kafka1:9093 --command-config client.properties`,
	}
	cluster := client.AddFlags(cmd)
	cmd.AddCommand(
		command(cluster, load.Produce, "Write batches"),
		command(cluster, load.Fetch, "Read what the topic holds, again and again"),
		command(cluster, load.EndToEnd, "Write batches, and time their arrival at a consumer"))
	return cmd
}

func command(cluster *client.Flags, mode load.Mode, short string) *cobra.Command {
	cmd := &cobra.Command{Use: string(mode), Short: short, Args: cobra.NoArgs}
	options, out := load.Defaults(), cli.NewOutput(cmd)
	options.Mode = mode
	addFlags(cmd, &options)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if options.Bytes > 0 && !cmd.Flags().Changed("duration") {
			options.Duration = 0
		}
		if err := options.Check(); err != nil {
			return cli.Usagef("%w", err)
		}
		route, err := cluster.Route(cmd)
		if err == nil {
			err = route.Check(cmd.Context())
		}
		if err != nil {
			return err
		}
		options.Brokers, options.Dial = route.Seeds, route.Dial
		ctx, restoreSignals := cli.Interruptible(cmd.Context())
		defer restoreSignals()
		run, err := load.Prepare(ctx, options)
		if err != nil {
			return err
		}
		defer run.Close()
		if run.Found() > 0 && slices.ContainsFunc([]string{"partitions", "replicas", "topic-config"}, cmd.Flags().Changed) {
			cli.Notef(cmd, "Topic %q exists, with %d partitions, and is used as it is. For other partitions, replicas or settings, name a new --topic.",
				options.Topic, run.Found())
		}
		result, err := run.Measure(ctx, progress(cmd.ErrOrStderr()))
		if err != nil {
			return err
		}
		return out.Print(result, func(w io.Writer) error { return report(w, result) })
	}
	return cmd
}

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
