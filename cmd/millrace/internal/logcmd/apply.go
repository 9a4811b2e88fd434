package logcmd

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/engine/repair"
)

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply LOG-DIR",
		Short: "Apply the journal, so that Kafka can take over after a crash",
		Long: `Put into the segments the records that only the log directory's journal has, sync them, and remove the journal.
The broker must be stopped.

Millrace does this by itself when it starts. Kafka and releases of Millrace that have no journal do not, so after a crash
run this on each of log.dirs before one of those starts. It is safe to interrupt it and run it again. The exit status
is 1 if part of the journal is damaged; the rest is applied all the same.`,
	}
	dryRun := dryRunFlag(cmd)
	return onPath(cmd, func(path string, out *cli.Output) error {
		j, err := repair.ApplyJournal(path, repair.Options{DryRun: *dryRun})
		if err != nil {
			return err
		}
		err = out.Print(j, func(w io.Writer) error {
			for _, f := range j.Findings {
				printFinding(w, f, true)
			}
			_, err := fmt.Fprintf(w, "%s: %s.\n", j.Path, describeApplied(j, *dryRun))
			return err
		})
		if err == nil && damaged(j.Findings) > 0 {
			return errors.New("the journal is damaged; if another broker holds in-sync replicas, let that one lead")
		}
		return err
	})
}

func describeApplied(j repair.Journal, dryRun bool) string {
	entries := j.Missing + j.Present + j.Void
	if entries == 0 {
		return "the journal is empty"
	}
	verb := "restored"
	if dryRun {
		verb = "would restore"
	}
	return fmt.Sprintf("%s %d of %s (%s), with %d already in place and %d void",
		verb, j.Missing, cli.Count(entries, "entry", "entries"), cli.Bytes(j.MissingBytes), j.Present, j.Void)
}

// applyAdvice is the step to take for the journal of a log directory.
func applyAdvice(dir string) string {
	return "Millrace applies the journal when it starts. Before Kafka takes over, run `millrace log apply " + dir + "`."
}
