package logcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/engine/repair"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/store/embedded"
)

const replicaAdvice = `If another broker holds an in-sync replica, no record need be lost: move the partition's directory out of
the log directory, and this broker will copy it again. If none does, run the repair with --accept-loss.`

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify [PATH]",
		Short: "Look for damage, changing nothing",
		Long: `Check every batch's CRC and offsets, and hold the indexes, snapshots, leader epochs and checkpoints against the batches.

Nothing is changed. The exit status is 1 if there is damage; a note is not damage. Nor are records that only the log
directory's journal has: they get a note, and are checked with the rest.

With --brokers, --command-config or --topic in place of PATH, the running brokers scrub their replicas now, and mend from
each other what they can. That takes the right to alter the cluster. The exit status is 1 if a fault remains, or if a broker
could not check its logs, as Apache Kafka cannot.`,
		Example: `  millrace log verify data
  millrace log verify --brokers localhost:9092
  millrace log verify --topic orders --json`,
	}
	cluster := client.AddFlags(cmd)
	topics := cmd.Flags().StringSlice("topic", nil, "have the brokers check only these `topics`")
	cli.CompleteFlag(cmd, "topic", cluster.Complete(client.TopicNames))
	out := cli.NewOutput(cmd)
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		given := cmd.Flags().Changed
		switch online := given("brokers") || given("command-config") || given("topic"); {
		case online == (len(args) > 0):
			return cli.Usagef("give either a PATH, or --brokers to have running brokers check their logs")
		case given("topic") && len(*topics) == 0:
			return cli.Usagef("--topic is empty")
		case online:
			return verifyOnline(cmd, cluster, *topics, out)
		default:
			return buffered(cmd, func() error { return verifyFiles(cmd, args[0], out) })
		}
	}
	return cmd
}

func verifyFiles(cmd *cobra.Command, path string, out *cli.Output) error {
	bar := cli.NewProgress(cmd)
	report, err := repair.Verify(cmd.Context(), path, repair.Options{Progress: bar.Update})
	bar.Clear()
	if err != nil {
		return err
	}
	if err := printReport(out, report, false); err != nil || damaged(report.Findings) == 0 {
		return err
	}
	return errors.New("damage found; `millrace log repair --dry-run` shows what a repair would do")
}

func repairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair PATH",
		Short: "Mend damage, keeping every intact batch",
		Long: `Mend what verify finds in a log directory or a partition. The broker must be stopped.

Every intact batch stays at its offset. Damaged bytes are moved to a .cut file beside the segment, and side files are
rebuilt. The log directory's journal is applied first, for all of its partitions. It is safe to interrupt a repair and
run it again.

In a cluster, a partition that would lose records is left as it is.
` + replicaAdvice,
	}
	dryRun := dryRunFlag(cmd)
	acceptLoss := cmd.Flags().Bool("accept-loss", false, "give up damaged records, even if the directory may be a cluster's")
	return onPath(cmd, func(path string, out *cli.Output) error {
		bar := cli.NewProgress(cmd)
		options := repair.Options{DryRun: *dryRun, RefuseLoss: !*acceptLoss && mayHaveReplicas(path), Progress: bar.Update}
		report, err := repair.Repair(cmd.Context(), path, options)
		bar.Clear()
		if report.Findings == nil {
			return err
		}
		printed := printReport(out, report, true)
		if errors.Is(err, repair.ErrWouldLose) {
			fmt.Fprintln(cmd.ErrOrStderr(), replicaAdvice)
		}
		return cmp.Or(printed, err)
	})
}

// mayHaveReplicas reports whether path is a broker's log directory, or a partition in one, that is not known to be a lone broker's.
func mayHaveReplicas(path string) bool {
	target, _ := filepath.EvalSymlinks(path) // Repair reports a path that is not there.
	for _, dir := range []string{path, filepath.Join(path, ".."), filepath.Join(target, "..")} {
		if _, err := os.Stat(metaprops.Path(dir)); err == nil {
			alone, _ := embedded.Exists([]string{dir})
			return !alone
		}
	}
	return false
}

func dryRunFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("dry-run", false, "show what would change, and change nothing")
}

func damaged(findings []repair.Finding) (n int) {
	for _, f := range findings {
		if f.Damage {
			n++
		}
	}
	return n
}

func printReport(out *cli.Output, report repair.Report, remedies bool) error {
	return out.Print(report, func(w io.Writer) error {
		var repaired int
		var lost int64
		for _, f := range report.Findings {
			printFinding(w, f, remedies)
			if f.Damage && f.Repaired {
				repaired++
			}
			if f.Lost {
				lost += f.Offsets.Last - f.Offsets.First + 1
			}
		}
		verdict := "no damage"
		if n := damaged(report.Findings); n > 0 {
			verdict = cli.Count(n, "fault", "faults")
			if remedies {
				verdict += fmt.Sprintf(", %d repaired", repaired)
			}
			verdict += ", " + cli.Count(lost, "offset", "offsets") + " lost"
		}
		_, err := fmt.Fprintf(w, "Checked %s, %s, %s (%s): %s.\n", cli.Count(report.Partitions, "partition", "partitions"),
			cli.Count(report.Segments, "segment", "segments"), cli.Count(report.Batches, "batch", "batches"),
			cli.Bytes(report.Bytes), verdict)
		return err
	})
}

func printFinding(w io.Writer, f repair.Finding, remedy bool) {
	label, place := "note", f.File
	if f.Damage {
		label = "damage"
	}
	if f.Position != nil {
		place += fmt.Sprint(", byte ", *f.Position)
	}
	if f.Offsets != nil {
		place += ", " + f.Offsets.String()
	}
	if f.Lost {
		place += " lost"
	}
	fmt.Fprintf(w, "%s: %s: %s\n", label, place, f.Problem)
	if !remedy && f.Journal && f.Offsets == nil {
		fmt.Fprintf(w, "  %s\n", applyAdvice(f.File))
	}
	if !remedy || f.Remedy == "" {
		return
	}
	state, kept := "to do", ""
	if f.Repaired {
		state = "done"
	}
	if f.SavedAs != "" {
		kept = "; keep the old bytes in " + f.SavedAs
	}
	fmt.Fprintf(w, "  %s: %s%s\n", state, f.Remedy, kept)
}
