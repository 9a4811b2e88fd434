package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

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
