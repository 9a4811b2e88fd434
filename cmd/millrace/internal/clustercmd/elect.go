package clustercmd

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/cluster"
)

func newElect(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "elect [TOPIC...]",
		Short: "Give partitions back to their preferred leaders, or force a leader on offline ones",
		Long: `Give each partition back to its preferred leader, which is its first replica, if that is in sync. No record is lost.

With --unclean, give each offline partition to any replica that is up. The records that it lacks are lost for good, so
this only shows the partitions unless --execute is given. The table shows them as they were before the election.`,
		Example: `  millrace cluster elect
  millrace cluster elect orders --partition 3 --unclean --execute`,
		ValidArgsFunction: flags.Complete(client.TopicNames),
	}
	out := cli.NewOutput(cmd)
	index := cmd.Flags().Int32("partition", 0, "only the partition of this `number`, of one topic")
	unclean := cmd.Flags().Bool("unclean", false, "elect replicas that are not in sync, and lose records")
	execute := cmd.Flags().Bool("execute", false, "with --unclean, hold the elections")
	all := cmd.Flags().Bool("all", false, "with --unclean --execute, every topic")
	cmd.Args = func(_ *cobra.Command, topics []string) error {
		if cmd.Flags().Changed("partition") && len(topics) != 1 {
			return cli.Usagef("--partition needs exactly one topic")
		}
		if *unclean && *execute && *all == (len(topics) > 0) { // an unset shell variable must not mean every topic
			return cli.Usagef("with --unclean --execute, either name the topics or give --all")
		}
		return nil
	}
	cmd.RunE = flags.Run(func(ctx context.Context, c *client.Client, topics []string) error {
		view, err := cluster.Look(ctx, c, topics...)
		if err == nil && cmd.Flags().Changed("partition") {
			err = view.Only(*index)
		}
		if err != nil {
			return err
		}
		how, needless := kadm.ElectPreferredReplica, "Every partition has its preferred leader."
		if *unclean {
			how, needless = kadm.ElectLiveReplica, "Every partition has a leader."
		}
		due := cluster.Elections(view.Partitions, how)
		if len(due) == 0 {
			cli.Notef(cmd, "%s", needless)
			return nil
		}
		if *unclean && !*execute {
			defer cli.Notef(cmd, "Nothing was changed. With --execute, these partitions lose the records that their new leaders lack.")
			return printElections(out, due)
		}
		failed, err := cluster.Elect(ctx, c, due, how)
		if err != nil {
			return err
		}
		if failed > 0 {
			err = fmt.Errorf("%d of %s failed", failed, cli.Count(len(due), "election", "elections"))
		}
		return cmp.Or(printElections(out, due), err)
	})
	return cmd
}

func printElections(out *cli.Output, elections []cluster.Election) error {
	return cli.PrintTable(out, elections, partitionHeadings("RESULT"), func(e cluster.Election) []any {
		if e.Elected {
			return partitionRow(e.Partition, "elected")
		}
		return partitionRow(e.Partition, e.Error)
	})
}
