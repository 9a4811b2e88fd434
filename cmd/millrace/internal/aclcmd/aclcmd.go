// Package aclcmd is "millrace acl".
package aclcmd

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// New returns the command.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "acl",
		Short: "List, add and remove ACLs",
		Long: `List, add and remove ACLs, which say what a principal may do. A denial wins over any permission.

The three commands take the same flags, and those with a value may be repeated.`,
	}
	flags := client.AddFlags(cmd)
	cmd.AddCommand(newList(flags), newAdd(flags), newRemove(flags))
	return cmd
}

func newList(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List ACLs",
		Long:  "List all ACLs, or those that match the flags. For a resource, that includes those which cover it by a prefix or by *.",
		Example: `  millrace acl list
  millrace acl list --topic orders
  millrace acl list --principal User:alice`,
	}
	selection, out := selectionFlags(cmd, flags), cli.NewOutput(cmd)
	cmd.RunE = flags.Run(func(ctx context.Context, c *client.Client, _ []string) error {
		found, err := c.ListACLs(ctx, selection.matches)
		return cmp.Or(err, printACLs(out, found))
	})
	return cmd
}

func newAdd(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add",
		Short: "Add ACLs",
		Long:  "Add an ACL for each principal, host, operation and resource, and show them. Without --host they hold for every address.",
		Example: `  millrace acl add --allow User:shop --producer --topic orders
  millrace acl add --allow User:billing --consumer --topic orders --group billing
  millrace acl add --deny 'User:*' --operation delete --topic prod- --prefixed`,
	}
	selection, out := selectionFlags(cmd, flags), cli.NewOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		wanted, err := selection.expand()
		if err != nil {
			return cli.Usagef("%w", err)
		}
		return flags.Run(func(ctx context.Context, c *client.Client, _ []string) error {
			added, err := c.AddACLs(ctx, wanted)
			return errors.Join(printACLs(out, added), err)
		})(cmd, args)
	}
	return cmd
}

func newRemove(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove",
		Short: "Remove ACLs, after a preview",
		Long: `Show the ACLs that match the flags, and with --execute remove them. The flags of an add undo it.

A flag that is left out matches anything. A resource matches only as it is written, so --topic orders leaves the ACLs
of a prefix and of * alone.`,
		Example: `  millrace acl remove --principal User:alice
  millrace acl remove --allow User:shop --producer --topic orders --execute`,
	}
	selection, out := selectionFlags(cmd, flags), cli.NewOutput(cmd)
	execute := cmd.Flags().Bool("execute", false, "remove them")
	cmd.RunE = flags.Run(func(ctx context.Context, c *client.Client, _ []string) error {
		if len(selection.allow)+len(selection.deny)+len(selection.hosts)+len(selection.resources) == 0 {
			return cli.Usagef("name a principal, a host or a resource")
		}
		found, err := c.ListACLs(ctx, selection.matchesExactly)
		switch {
		case err != nil:
			return err
		case len(found) == 0:
			cli.Notef(cmd, "No ACL matches.")
			return nil
		case !*execute:
			defer cli.Notef(cmd, "Nothing was changed. Add --execute to remove %s.", cli.Count(len(found), "ACL", "ACLs"))
			return printACLs(out, found)
		}
		removed, err := c.RemoveACLs(ctx, found)
		defer cli.Notef(cmd, "Removed %s.", cli.Count(len(removed), "ACL", "ACLs"))
		return errors.Join(printACLs(out, removed), err)
	})
	return cmd
}

func printACLs(out *cli.Output, list []client.ACL) error {
	headings := []string{"PRINCIPAL", "HOST", "PERMISSION", "OPERATION", "RESOURCE", "PATTERN", "NAME"}
	return cli.PrintTable(out, list, headings, func(a client.ACL) []any {
		return []any{a.Principal, a.Host, a.Permission, a.Operation, a.Type, a.Pattern, a.Name}
	})
}
