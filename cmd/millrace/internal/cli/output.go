package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
)

// Output prints a command's result for people or, with --json, for programs.
type Output struct {
	cmd  *cobra.Command
	json bool
}

// NewOutput gives cmd a --json flag.
func NewOutput(cmd *cobra.Command) *Output {
	o := &Output{cmd: cmd}
	cmd.Flags().BoolVar(&o.json, "json", false, "print JSON, one value on each line")
	return o
}

// JSON reports whether --json was given.
func (o *Output) JSON() bool { return o.json }

// Print writes result to standard output as one line of JSON if that was asked for, and otherwise calls text.
// A command that streams its results calls Print for each. Control characters are escaped either way.
func (o *Output) Print(result any, text func(io.Writer) error) error {
	if !o.json {
		return text(Escaping(o.cmd.OutOrStdout()))
	}
	encoder := json.NewEncoder(Escaping(o.cmd.OutOrStdout()))
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// Printf is [Output.Print] for a result whose text is one formatted string.
func (o *Output) Printf(result any, format string, args ...any) error {
	return o.Print(result, func(w io.Writer) error {
		_, err := fmt.Fprintf(w, format, args...)
		return err
	})
}

// WriteFile creates a file and syncs it, and leaves none if that fails. flag is os.O_EXCL or os.O_TRUNC.
func WriteFile(path string, data []byte, flag int, mode os.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// Table aligns columns. It escapes each cell, and shows an empty one as a dash.
type Table struct{ w *tabwriter.Writer }

// NewTable starts a table with a row of headings, if any are given.
func NewTable(w io.Writer, headings ...string) *Table {
	t := &Table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		fmt.Fprintln(t.w, strings.Join(headings, "\t"))
	}
	return t
}

// Section starts new columns, after an empty line.
func (t *Table) Section(headings ...string) { fmt.Fprintf(t.w, "\n%s\n", strings.Join(headings, "\t")) }

// Row adds a row, with each cell as [fmt.Sprint] shows it.
func (t *Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cmp.Or(Escape(fmt.Sprint(cell)), "-")
	}
	fmt.Fprintln(t.w, strings.Join(texts, "\t"))
}

// Flush writes the table.
func (t *Table) Flush() error { return t.w.Flush() }

// WriteTable writes a table with a row for each item.
func WriteTable[T any](w io.Writer, items []T, headings []string, row func(T) []any) error {
	table := NewTable(w, headings...)
	for _, item := range items {
		table.Row(row(item)...)
	}
	return table.Flush()
}

// PrintTable prints each item as a line of JSON if that was asked for, and otherwise as a row. No items print nothing.
func PrintTable[T any](o *Output, items []T, headings []string, row func(T) []any) error {
	if !o.json && len(items) > 0 {
		return WriteTable(o.cmd.OutOrStdout(), items, headings, row)
	}
	for _, item := range items {
		if err := o.Print(item, nil); err != nil {
			return err
		}
	}
	return nil
}
