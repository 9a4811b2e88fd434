// Package txncmd is "millrace txn".
package txncmd

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// New returns the command.
func New() *cobra.Command {
	cmd := &cobra.Command{Use: "txn", Short: "List transactions, find those that hang, and abort them"}
	flags := client.AddFlags(cmd)
	cmd.AddCommand(newList(flags), newDescribe(flags), newFindHanging(flags), newAbort(flags))
	return cmd
}

func newList(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the transactional ids that the coordinators know",
		Example: `  millrace txn list
  millrace txn list --open`,
		Args: cobra.NoArgs,
	}
	out := cli.NewOutput(cmd)
	onlyOpen := cmd.Flags().Bool("open", false, "only those whose transaction has begun and not ended")
	cmd.RunE = flags.Run(func(ctx context.Context, c *client.Client, _ []string) error {
		var states []string
		if *onlyOpen {
			states = openStates()
		}
		found, err := listTransactions(ctx, c, nil, states)
		if err != nil {
			return err
		}
		headings := []string{"ID", "STATE", "COORDINATOR", "PRODUCER", "PARTITIONS", "STARTED"}
		return cli.PrintTable(out, found, headings, func(t transaction) []any {
			return []any{t.ID, t.State, t.Coordinator, t.ProducerID, len(t.Partitions), cli.Time(t.StartTimeMs)}
		})
	})
	return cmd
}

func newDescribe(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "describe ID",
		Short:             "Show a transactional id's state and partitions",
		Example:           "  millrace txn describe checkout-1",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: client.OnlyFirst(flags.Complete(transactionalIDs)),
	}
	out := cli.NewOutput(cmd)
	cmd.RunE = flags.Run(func(ctx context.Context, c *client.Client, args []string) error {
		t, err := describeOne(ctx, c, args[0])
		if err != nil {
			return err
		}
		return out.Print(t, func(w io.Writer) error {
			table := cli.NewTable(w)
			table.Row("ID", t.ID)
			table.Row("State", t.State)
			table.Row("Coordinator", t.Coordinator)
			table.Row("Producer", fmt.Sprintf("%d, epoch %d", t.ProducerID, t.ProducerEpoch))
			table.Row("Started", cli.Time(t.StartTimeMs))
			table.Row("Time-out", time.Duration(t.TimeoutMs)*time.Millisecond)
			table.Row("Partitions", strings.Trim(fmt.Sprint(t.Partitions), "[]"))
			return table.Flush()
		})
	})
	return cmd
}
