package logcmd

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/engine/repair"
)

func trimCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trim PARTITION-DIR (--before OFFSET | --from OFFSET)",
		Short: "Drop a partition's oldest or newest records for good",
		Long: `Drop a partition's oldest or newest records, for instance to free a full disk. No copy is kept. The broker must be stopped.

--before frees whole segments, and moves the log's start to the offset. --from drops the whole batch that holds the offset,
and all after it; those offsets will be used again. It is safe to interrupt either and run it again.

The log directory's journal is applied first, for all of its partitions.`,
	}
	before := cmd.Flags().Int64("before", 0, "drop the records below this `offset`")
	from := cmd.Flags().Int64("from", 0, "drop the records at and above this `offset`")
	cmd.MarkFlagsOneRequired("before", "from")
	cmd.MarkFlagsMutuallyExclusive("before", "from")
	dryRun := dryRunFlag(cmd)
	return onPath(cmd, func(path string, out *cli.Output) error {
		trim, offset := repair.TrimBefore, *before
		if cmd.Flags().Changed("from") {
			trim, offset = repair.TrimFrom, *from
		}
		if offset < 0 {
			return cli.Usagef("an offset cannot be negative")
		}
		t, err := trim(path, offset, repair.Options{DryRun: *dryRun})
		if err != nil {
			return err
		}
		return out.Print(t, func(w io.Writer) error {
			verb, what := "dropped", "no offsets"
			if *dryRun {
				verb = "would drop"
			}
			if t.Dropped != nil {
				what = t.Dropped.String()
			}
			for _, f := range t.Journal {
				printFinding(w, f, true)
			}
			for _, txn := range t.Open {
				fmt.Fprintf(w, "note: the transaction that producer %d began at offset %d is left without a marker\n",
					txn.ProducerID, txn.FirstOffset)
			}
			_, err := fmt.Fprintf(w, "%s: %s %s, freeing %s and leaving start %d, end %d.\n",
				t.Path, verb, what, cli.Bytes(t.FreedBytes), t.Start, t.End)
			return err
		})
	})
}
