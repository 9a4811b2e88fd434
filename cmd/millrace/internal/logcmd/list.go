package logcmd

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/engine/repair"
)

func listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list PATH",
		Short: "Show sizes, offsets and times",
		Long: `Show the size, offsets and times of each partition in a log directory, or of each segment in a partition.

END is the offset after the last record. Only the ends of files are read, so this is quick, and finds no damage.`,
	}
	return onPath(cmd, func(path string, out *cli.Output) error {
		summaries, err := repair.List(cmd.Context(), path, repair.Options{})
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		for i, s := range summaries {
			printErr := out.Print(s, func(io.Writer) error {
				if i == 0 {
					fmt.Fprintln(table, "NAME\tSEGMENTS\tSIZE\tSTART\tEND\tFIRST TIME\tLATEST TIME")
				}
				_, err := fmt.Fprintf(table, "%s\t%d\t%s\t%d\t%d\t%s\t%s\n", filepath.Base(s.Path),
					s.Segments, formatBytes(s.Bytes), s.Start, s.End, formatTime(s.FirstTimeMs), formatTime(s.MaxTimeMs))
				return err
			})
			if printErr != nil {
				return printErr
			}
		}
		return errors.Join(err, table.Flush())
	})
}
