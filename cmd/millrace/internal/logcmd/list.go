package logcmd

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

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
		headings := []string{"NAME", "SEGMENTS", "SIZE", "START", "END", "FIRST TIME", "LATEST TIME"}
		noteJournaled(cli.Escaping(cmd.ErrOrStderr()), summaries)
		return errors.Join(err, cli.PrintTable(out, summaries, headings, func(s repair.Summary) []any {
			return []any{filepath.Base(s.Path), s.Segments, cli.Bytes(s.Bytes), s.Start, s.End,
				cli.Time(s.FirstTimeMs), cli.Time(s.MaxTimeMs)}
		}))
	})
}

func noteJournaled(w io.Writer, summaries []repair.Summary) {
	noted := false
	for _, s := range summaries {
		if s.Journaled != nil {
			fmt.Fprintf(w, "note: %s, %v: only the journal has these records, which are counted here\n", s.Path, s.Journaled)
			noted = true
		}
	}
	if noted {
		fmt.Fprintln(w, applyAdvice("LOG-DIR"))
	}
}
