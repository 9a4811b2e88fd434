// Package clustercmd is "millrace cluster". Packages cluster, placement and reassign do the work.
package clustercmd

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// New returns the command.
func New() *cobra.Command {
	cmd := &cobra.Command{Use: "cluster", Short: "Check a cluster's health, elect leaders, and move replicas"}
	flags := client.AddFlags(cmd)
	cmd.AddCommand(newHealth(flags), newElect(flags), newRebalance(flags), newDrain(flags), newFollow(flags), newCancel(flags))
	return cmd
}

// section prints a table and an empty line, or nothing if there are no items.
func section[T any](w io.Writer, items []T, headings []string, row func(T) []any) error {
	if len(items) == 0 {
		return nil
	}
	table := cli.NewTable(w, headings...)
	for _, item := range items {
		table.Row(row(item)...)
	}
	defer fmt.Fprintln(w)
	return table.Flush()
}
