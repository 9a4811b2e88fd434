// Package benchcmd is `millrace bench`: the flags and the printing for package load.
package benchcmd

import (
	"io"
	"slices"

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
