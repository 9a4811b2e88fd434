package clustercmd

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

func newHealth(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Show the brokers, and the partitions that are in trouble",
		Long: `Show the brokers, and the partitions that are in trouble.

The exit status is 1 if a partition is offline, under min.insync.replicas or under-replicated, if there is no controller,
or if a broker cannot be reached. A new replica that a move is still copying is no fault.`,
		Example: `  millrace cluster health
  until millrace cluster health > /dev/null; do sleep 5; done   # between the restarts of two brokers`,
		Args: cobra.NoArgs,
	}
	out := cli.NewOutput(cmd)
	cmd.RunE = flags.Run(func(ctx context.Context, c *client.Client, _ []string) error {
		h, err := readHealth(ctx, c)
		if err != nil {
			return err
		}
		if err := out.Print(h, func(w io.Writer) error { return printHealth(w, h) }); err != nil || h.Healthy {
			return err
		}
		return errors.Join(errors.New("the cluster is not healthy"), c.Unreachable())
	})
	return cmd
}

func printHealth(w io.Writer, h health) error {
	fmt.Fprintf(w, "Cluster %s, controller %s\n\n", h.Cluster, cli.Broker(h.Controller))
	err := errors.Join(
		section(w, h.Brokers, []string{"BROKER", "STATE", "RACK", "REPLICAS", "LEADERS", "ADDRESS"}, func(b brokerHealth) []any {
			return []any{b.ID, b.State, b.Rack, b.Replicas, b.Leaders, b.Address}
		}),
		section(w, h.Problems, partitionHeadings("PROBLEM"), func(p problem) []any { return partitionRow(p.Partition, p.Problem) }))
	fmt.Fprintf(w, "%s: %d offline, %d under min ISR, %d under-replicated, %d being moved, %d not on the preferred leader.\n",
		cli.Count(h.Partitions, "partition", "partitions"), h.Offline, h.UnderMinISR, h.UnderReplicated, h.Moving, h.NotPreferred)
	return err
}

func partitionHeadings(last string) []string {
	return []string{"TOPIC", "PARTITION", "LEADER", "REPLICAS", "ISR", last}
}

func partitionRow(p client.Partition, last string) []any {
	return []any{p.Topic, p.Index, cli.Broker(p.Leader), cli.IDs(p.Replicas), cli.IDs(p.InSync), last}
}
