// Package clustercmd is "millrace cluster".
//
// Package placement plans the moves of a rebalance or drain, and the controller makes them, whether or not the command
// still runs. The controller does not know who set which throttle, so the command writes that to a journal file before
// it changes anything. After an interruption, the journal is enough to finish or cancel the moves.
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
	defer fmt.Fprintln(w)
	return cli.WriteTable(w, items, headings, row)
}
