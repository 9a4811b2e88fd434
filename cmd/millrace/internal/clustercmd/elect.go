package clustercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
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
		view, err := c.View(ctx, topics...)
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
		due := neededElections(view.Partitions, how)
		if len(due) == 0 {
			cli.Notef(cmd, "%s", needless)
			return nil
		}
		if *unclean && !*execute {
			defer cli.Notef(cmd, "Nothing was changed. With --execute, these partitions lose the records that their new leaders lack.")
			return printElections(out, due)
		}
		failed, err := elect(ctx, c, due, how)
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

func printElections(out *cli.Output, elections []election) error {
	return cli.PrintTable(out, elections, partitionHeadings("RESULT"), func(e election) []any {
		if e.Elected {
			return partitionRow(e.Partition, "elected")
		}
		return partitionRow(e.Partition, e.Error)
	})
}

// election is a partition as it was before an election, and why that failed if it did.
type election struct {
	client.Partition
	Elected bool   `json:"elected"`
	Error   string `json:"error,omitempty"`
}

// neededElections returns one, not yet held, for each partition that it could change.
func neededElections(partitions []client.Partition, how kadm.ElectLeadersHow) (due []election) {
	for _, p := range partitions {
		if p.Leader < 0 || how == kadm.ElectPreferredReplica && !p.HasPreferredLeader() {
			due = append(due, election{Partition: p})
		}
	}
	return due
}

// elect holds elections, fills in their outcomes, and returns how many failed.
func elect(ctx context.Context, c *client.Client, due []election, how kadm.ElectLeadersHow) (failed int, err error) {
	if len(due) == 0 { // which would mean every partition
		return 0, nil
	}
	var partitions kadm.TopicsSet
	for _, e := range due {
		partitions.Add(e.Topic, e.Index)
	}
	results, err := c.Admin.ElectLeaders(ctx, how, partitions)
	if err != nil {
		return 0, fmt.Errorf("elect leaders: %w", client.Refusal(err, ""))
	}
	for i := range due {
		e := &due[i]
		result := results[e.Topic][e.Index]
		e.Elected = result.Err == nil || errors.Is(result.Err, kerr.ElectionNotNeeded)
		if !e.Elected {
			e.Error = client.Refusal(result.Err, result.ErrMessage).Error()
			failed++
		}
	}
	return failed, nil
}
