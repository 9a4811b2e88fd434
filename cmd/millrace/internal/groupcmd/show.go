package groupcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

func listCommand(cluster *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List groups with their state and total lag",
		Example: `  millrace group list
  millrace group list --json | jq -r 'select(.lag > 1000) | .group'`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := cli.NewOutput(cmd)
	cmd.RunE = cluster.Run(func(ctx context.Context, c *client.Client, _ []string) error {
		names, listErr := client.GroupNames(ctx, c)
		if len(names) == 0 {
			if listErr == nil && !out.JSON() {
				cli.Notef(cmd, "There are no groups.")
			}
			return client.Refusal(listErr, "")
		}
		groups, readErr := readGroups(ctx, c, names)
		lagErr := addLag(ctx, c, groups)
		return errors.Join(listErr, readErr, lagErr, printList(out, groups))
	})
	return cmd
}

// printList has a column for the type only if some group is not a classic one.
func printList(out *cli.Output, groups []group) error {
	columns := []string{"GROUP", "STATE", "MEMBERS", "LAG", "TOPICS"}
	if slices.ContainsFunc(groups, func(g group) bool { return g.Type != classicType }) {
		columns = append(columns, "TYPE")
	}
	return cli.PrintTable(out, groups, columns, func(g group) []any {
		var members any = len(g.Members)
		if g.Members == nil {
			members = ""
		}
		return []any{g.Name, g.State, members, cli.Known(g.Lag), strings.Join(g.topics(), ","), g.Type}[:len(columns)]
	})
}

func describeCommand(cluster *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe GROUP...",
		Short: "Show a group's offsets, lag and members",
		Long: `Show a group's offsets, lag and members.

OFFSET is the next that the group will read, and LAG how far that is from END. A dash is an offset that was never committed:
all that such a partition holds counts as lag.

A share group is done with every record before OFFSET, and LAG counts the later ones that it is not done with.`,
		Example:           "  millrace group describe billing",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cluster.Complete(client.GroupNames),
	}
	out := cli.NewOutput(cmd)
	cmd.RunE = cluster.Run(func(ctx context.Context, c *client.Client, names []string) error {
		groups, err := readGroups(ctx, c, names)
		errs := []error{err, addLag(ctx, c, groups)}
		for i, g := range groups {
			errs = append(errs, out.Print(g, func(w io.Writer) error {
				if i > 0 {
					fmt.Fprintln(w)
				}
				return g.print(w)
			}))
		}
		return errors.Join(errs...)
	})
	return cmd
}

func (g group) print(w io.Writer) error {
	table := cli.NewTable(w)
	table.Row("Group", g.Name)
	if g.Type != classicType {
		table.Row("Type", g.Type)
	}
	table.Row("State", g.State)
	if g.Epoch != nil {
		table.Row("Epoch", *g.Epoch)
		table.Row("Assignment epoch", *g.AssignmentEpoch)
	}
	if g.Assignor != "" {
		table.Row("Assignor", g.Assignor)
	}
	table.Row("Coordinator", g.Coordinator)
	table.Row("Lag", cli.Known(g.Lag))
	if len(g.Partitions) > 0 {
		table.Section("TOPIC", "PARTITION", "OFFSET", "END", "LAG", "READER")
	}
	for _, p := range g.Partitions {
		table.Row(p.Topic, p.Index, cli.Known(p.Offset), cli.Known(p.End), cli.Known(p.Lag), p.reader)
	}
	g.printMembers(table)
	return table.Flush()
}

func (g group) printMembers(table *cli.Table) {
	switch {
	case len(g.Members) == 0:
	case g.Type == classicType:
		table.Section("CLIENT", "HOST", "PARTITIONS", "MEMBER")
		for _, m := range g.Members {
			table.Row(m.ClientID, m.Host, m.Partitions, m.ID)
		}
	default:
		table.Section("CLIENT", "HOST", "PARTITIONS", "EPOCH", "MEMBER")
		for _, m := range g.Members {
			table.Row(m.ClientID, m.Host, m.Partitions, *m.Epoch, m.ID)
		}
	}
}
