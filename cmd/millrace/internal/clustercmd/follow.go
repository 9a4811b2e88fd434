package clustercmd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

func newFollow(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "follow",
		Short: "Follow moves to their end, and remove their throttles",
		Long: `Take up an interrupted rebalance or drain from its journal: follow the moves to their end, remove the throttles that were
set for them, and give the partitions to their preferred leaders.

Without a journal, follow whatever moves are under way, and leave all throttles alone.`,
		Example: `  millrace cluster follow
  millrace cluster follow --throttle 200MiB`,
		Args: cobra.NoArgs,
	}
	m := newMover(cmd, flags)
	var newRate rate
	cmd.Flags().Var(&newRate, "throttle", "change the `bytes` a second that each broker may copy")
	cmd.RunE = m.connected(func(ctx context.Context, c *client.Client) error {
		j, err := withTimeout(ctx, c, func(ctx context.Context) (*journal, error) {
			j, err := openJournal(ctx, c, m.path)
			if errors.Is(err, fs.ErrNotExist) && !cmd.Flags().Changed("journal") {
				cli.Notef(cmd, "There is no %s here, so no throttle will be removed.", m.path)
				j, err = journalOfAllMoves(ctx, c)
			}
			if err == nil && cmd.Flags().Changed("throttle") {
				err = j.setRate(ctx, c, int64(newRate))
			}
			return j, err
		})
		if err != nil {
			return err
		}
		return m.finish(ctx, c, j)
	})
	return cmd
}

func newCancel(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel",
		Short: "Cancel moves, and remove their throttles",
		Long: `Cancel the moves of an interrupted rebalance or drain, and remove the throttles that were set for them. Partitions that
are still being moved keep their old replicas. Those that have arrived stay where they are.`,
		Example: `  millrace cluster cancel
  millrace cluster cancel --all`,
		Args: cobra.NoArgs,
	}
	m := newMover(cmd, flags)
	all := cmd.Flags().Bool("all", false, "cancel every move in the cluster, whoever began it")
	cmd.RunE = flags.Run(func(ctx context.Context, c *client.Client, _ []string) error {
		j, err := openJournal(ctx, c, m.path)
		switch {
		case !errors.Is(err, fs.ErrNotExist):
		case *all:
			j, err = new(journal), nil
		default:
			err = fmt.Errorf("there is no %s; name the journal with --journal, or cancel every move with --all", m.path)
		}
		cancelled := j
		if err == nil && *all {
			cancelled, err = journalOfAllMoves(ctx, c)
		}
		if err != nil {
			return err
		}
		count, err := cancelled.cancel(ctx, c)
		if err != nil {
			return err
		}
		return errors.Join(m.printCount("cancelled", "Cancelled %s.\n", count), m.close(ctx, c, j))
	})
	return cmd
}
