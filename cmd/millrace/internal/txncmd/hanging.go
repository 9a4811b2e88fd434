package txncmd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

func newFindHanging(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "find-hanging [TOPIC...]",
		Short: "Find transactions that no coordinator will end",
		Long: `Find transactions that are open in a partition and that no coordinator will end. Each stops read_committed consumers at
its start offset until it is aborted. The exit status is 1 if there is one.

This needs Describe on the cluster and on every transactional id: a transaction that it cannot see would seem to hang.`,
		Example: `  millrace txn find-hanging
  millrace txn find-hanging orders --idle 1m`,
		ValidArgsFunction: flags.Complete(client.TopicNames),
	}
	out := cli.NewOutput(cmd)
	idle := cmd.Flags().Duration("idle", 15*time.Minute, "only those whose last record is this old; 0s for all")
	cmd.RunE = flags.Run(func(ctx context.Context, c *client.Client, topics []string) error {
		hanging, offline, err := findHanging(ctx, c, topics, *idle)
		if err != nil {
			return err
		}
		headings := []string{"TOPIC", "PARTITION", "START OFFSET", "PRODUCER", "EPOCH", "LAST RECORD"}
		err = cli.PrintTable(out, hanging, headings, func(o openTxn) []any {
			return []any{o.Topic, o.Index, o.StartOffset, o.ProducerID, o.ProducerEpoch, cli.Time(o.LastTimeMs)}
		})
		if len(hanging) > 0 {
			first := hanging[0]
			err = errors.Join(err, fmt.Errorf("found %s; to end the first: millrace txn abort --topic %s --partition %d --start-offset %d",
				cli.Count(len(hanging), "hanging transaction", "hanging transactions"), first.Topic, first.Index, first.StartOffset))
		}
		if len(offline) > 0 {
			err = errors.Join(err, fmt.Errorf("could not search %s, such as %s",
				cli.Count(len(offline), "offline partition", "offline partitions"), offline[0]))
		}
		if err == nil {
			cli.Notef(cmd, "No transaction that has been idle for %v hangs.", *idle)
		}
		return err
	})
	return cmd
}

func newAbort(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "abort (ID | --topic TOPIC --partition NUMBER --start-offset OFFSET)",
		Short: "Abort a transaction",
		Long: `Abort a transaction. Consumers with read_committed will never see its records.

Given a transactional id, its coordinator aborts the transaction in every partition, and the producer is fenced.
Given what find-hanging shows, a marker is written to that partition, but only if the transaction hangs.`,
		Example: `  millrace txn abort checkout-1
  millrace txn abort --topic orders --partition 0 --start-offset 42`,
		ValidArgsFunction: client.OnlyFirst(flags.Complete(transactionalIDs)),
	}
	out := cli.NewOutput(cmd)
	var partition kafka.Partition
	cmd.Flags().StringVar(&partition.Topic, "topic", "", "the `topic` of a hanging transaction")
	cmd.Flags().Int32Var(&partition.Index, "partition", 0, "the `number` of its partition")
	startOffset := cmd.Flags().Int64("start-offset", 0, "the `offset` of its first record")
	cmd.MarkFlagsRequiredTogether("topic", "partition", "start-offset")
	cli.CompleteFlag(cmd, "topic", flags.Complete(client.TopicNames))
	cmd.Args = func(_ *cobra.Command, ids []string) error {
		if len(ids) > 1 || (len(ids) == 1) == (partition.Topic != "") {
			return cli.Usagef("give either one transactional id, or --topic, --partition and --start-offset")
		}
		return nil
	}
	cmd.RunE = flags.Run(func(ctx context.Context, c *client.Client, ids []string) error {
		if len(ids) == 1 {
			t, err := fence(ctx, c, ids[0])
			if err != nil {
				return err
			}
			return printAborted(out, t, fmt.Sprintf("%q in %s, and fenced its producer", t.ID,
				cli.Count(len(t.Partitions), "partition", "partitions")))
		}
		o, err := abortHanging(ctx, c, partition, *startOffset)
		if err != nil {
			return err
		}
		return printAborted(out, o, fmt.Sprintf("producer %d at offset %d of %s", o.ProducerID, o.StartOffset, o.Partition))
	})
	return cmd
}

func printAborted[T transaction | openTxn](out *cli.Output, aborted T, whose string) error {
	return out.Printf(aborted, "Aborted the transaction of %s.\n", whose)
}
