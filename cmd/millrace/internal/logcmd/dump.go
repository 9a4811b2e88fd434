package logcmd

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/engine/repair"
)

func dumpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dump PATH",
		Short: "Print batches, records or a side file",
		Long: `Print the batches of a log directory, a partition or a segment; or the entries of an index, a snapshot, a checkpoint
or a file of the journal. A segment is shown as it is, without the records that only the journal has.

Damage is shown where it lies, and the dump goes on after it; the exit status is then 1. The records of the brokers'
three internal topics are decoded. Ranges include both ends. A time is like 2025-03-01T12:00:00Z or 2025-03-01 (UTC
unless it has a zone), or milliseconds since 1970.`,
		Example: `  millrace log dump data/orders-0 --records --from 1200 --to 1210
  millrace log dump data/orders-0/00000000000000000000.timeindex`,
	}
	d := &dumper{selection: repair.Everything()}
	flags := cmd.Flags()
	flags.BoolVar(&d.records, "records", false, "print each batch's records too")
	flags.Var(bound{&d.selection.Offsets.First, parseOffset}, "from", "start at this `offset`")
	flags.Var(bound{&d.selection.Offsets.Last, parseOffset}, "to", "end with this `offset`")
	flags.Var(bound{&d.selection.SinceMs, cli.ParseTime}, "since", "leave out what is older than this `time`")
	flags.Var(bound{&d.selection.UntilMs, cli.ParseTime}, "until", "leave out what is newer than this `time`")
	flags.StringVar(&d.topic, "topic", "", "decode records as those of this `topic`, for a segment that was copied elsewhere")
	var stdoutIsTerminal bool
	cmd.PreRun = func(cmd *cobra.Command, _ []string) { stdoutIsTerminal = cli.IsTerminal(cmd.OutOrStdout()) }
	return onPath(cmd, func(path string, out *cli.Output) error {
		if s := d.selection; s.Offsets.First > s.Offsets.Last || s.SinceMs > s.UntilMs {
			return cli.Usagef("the range ends before it starts")
		}
		bar := cli.NewProgress(cmd)
		defer bar.Clear()
		var opts repair.Options
		if !stdoutIsTerminal { // The bar would run through the text.
			opts.Progress = bar.Update
		}
		d.out = out
		if err := repair.Dump(cmd.Context(), path, d.selection, opts, d.show); err != nil || d.problems == 0 {
			return err
		}
		return fmt.Errorf("damage found in %s", cli.Count(d.problems, "place", "places"))
	})
}

// bound is a flag for one end of a range, which has no default to show.
type bound struct {
	value *int64
	parse func(string) (int64, error)
}

func (bound) String() string { return "" }
func (bound) Type() string   { return "value" }

func (b bound) Set(text string) (err error) {
	*b.value, err = b.parse(strings.TrimSpace(text))
	return err
}

func parseOffset(text string) (int64, error) {
	offset, err := strconv.ParseInt(text, 10, 64)
	if err != nil || offset < 0 {
		return 0, errors.New("want a whole number, 0 or more")
	}
	return offset, nil
}

type dumper struct {
	out       *cli.Output
	selection repair.Selection
	records   bool
	topic     string

	file     string // the last one named in the text
	problems int
}

// place holds the first fields of every line of JSON but a record's.
type place struct {
	Type     string `json:"type"`
	File     string `json:"file"`
	Position *int64 `json:"position,omitempty"`
}

func placeOf(kind string, item repair.Item) place {
	if item.Position < 0 {
		return place{Type: kind, File: item.File}
	}
	return place{Type: kind, File: item.File, Position: &item.Position}
}

// print writes one line. In text, a file is named once, above its lines.
func (d *dumper) print(item repair.Item, value any, text func(w io.Writer)) error {
	return d.out.Print(value, func(w io.Writer) error {
		if item.File != d.file {
			d.file = item.File
			fmt.Fprintf(w, "%s:\n", item.File)
		}
		text(w)
		_, err := fmt.Fprintln(w)
		return err
	})
}

func (d *dumper) show(item repair.Item) error {
	if item.Problem != "" {
		if err := d.showProblem(item, item.Problem); err != nil {
			return err
		}
	}
	switch {
	case item.Batch != nil:
		return d.showBatch(item)
	case item.Kind != "":
		return d.showEntry(item)
	}
	return nil
}

func (d *dumper) showProblem(item repair.Item, problem string) error {
	d.problems++
	line := struct {
		place
		Problem string `json:"problem"`
	}{placeOf("damage", item), problem}
	return d.print(item, line, func(w io.Writer) {
		fmt.Fprint(w, "damage")
		if item.Position >= 0 {
			fmt.Fprint(w, " position=", item.Position)
		}
		fmt.Fprint(w, ": ", problem)
	})
}

func (d *dumper) showEntry(item repair.Item) error {
	line := map[string]any{"type": item.Kind, "file": item.File}
	for _, f := range item.Fields {
		line[f.Name] = f.Number
		if f.Text != "" {
			line[f.Name] = f.Text
		}
	}
	return d.print(item, line, func(w io.Writer) {
		fmt.Fprint(w, item.Kind)
		for _, f := range item.Fields {
			fmt.Fprintf(w, " %s=%v", f.Name, line[f.Name])
		}
	})
}
