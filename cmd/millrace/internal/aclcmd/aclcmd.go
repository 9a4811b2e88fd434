// Package aclcmd is "millrace acl".
package aclcmd

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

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

// selectionFlags gives cmd the flags that name ACLs. The result is filled in before cmd runs.
func selectionFlags(cmd *cobra.Command, connection *client.Flags) *selection {
	s := &selection{resources: map[kmsg.ACLResourceType][]string{}}
	flags := cmd.Flags()
	flags.SortFlags = false
	// Principals and group names may hold commas, so each flag takes one value, and may be repeated.
	repeated := func(name, usage string, add func(string)) {
		flags.Func(name, usage, func(value string) error {
			if value == "" {
				return cli.Usagef("it is empty")
			}
			add(value)
			return nil
		})
	}
	resource := func(kind kmsg.ACLResourceType) func(string) {
		return func(name string) { s.resources[kind] = append(s.resources[kind], name) }
	}
	repeated("allow", "the `principal` that is allowed, like User:alice or User:*", func(p string) { s.allow = append(s.allow, p) })
	repeated("deny", "the `principal` that is denied", func(p string) { s.deny = append(s.deny, p) })
	if cmd.Name() != "add" {
		repeated("principal", "the `principal` that is allowed or denied", func(p string) {
			s.allow = append(s.allow, p)
			s.deny = append(s.deny, p)
		})
	}
	repeated("host", "the IP `address` from which the principal connects", func(host string) { s.hosts = append(s.hosts, host) })
	flags.Func("operation", "the `operations`, like read,describe or all", func(list string) error { return addOperations(s, list) })
	flags.BoolVar(&s.producer, "producer", false, "write, describe and create on the topics; write and describe on the transactional ids")
	flags.BoolVar(&s.consumer, "consumer", false, "read and describe on the topics; read on the groups")
	repeated("topic", "a `topic`, or * for all", resource(kmsg.ACLResourceTypeTopic))
	repeated("group", "a `group`, or * for all", resource(kmsg.ACLResourceTypeGroup))
	repeated("transactional-id", "a transactional `id`, or * for all", resource(kmsg.ACLResourceTypeTransactionalId))
	repeated("delegation-token", "a delegation token's `id`", resource(kmsg.ACLResourceTypeDelegationToken))
	repeated("user-principal", "the `principal` whose tokens are created or described", resource(kmsg.ACLResourceTypeUser))
	onCluster := flags.Bool("cluster", false, "the cluster itself")
	flags.BoolVar(&s.prefixed, "prefixed", false, "the names are prefixes")
	cmd.Args = cobra.NoArgs
	cmd.PreRun = func(*cobra.Command, []string) {
		if *onCluster {
			resource(kmsg.ACLResourceTypeCluster)(clusterName)
		}
	}
	cli.CompleteFlag(cmd, "topic", connection.Complete(client.TopicNames))
	cli.CompleteFlag(cmd, "group", connection.Complete(client.GroupNames))
	cli.Suggest(cmd, "operation", operationNames()...)
	return s
}

func addOperations(s *selection, list string) error {
	for name := range strings.SplitSeq(list, ",") {
		operation, err := kmsg.ParseACLOperation(name)
		if err != nil || operation == kmsg.ACLOperationAny {
			return cli.Usagef("use %s", strings.Join(operationNames(), ", "))
		}
		s.operations = append(s.operations, operation)
	}
	return nil
}

func operationNames() []string {
	names := slices.DeleteFunc(kmsg.ACLOperationStrings(), func(name string) bool { return name == kmsg.ACLOperationAny.String() })
	for i, name := range names {
		names[i] = strings.ToLower(name)
	}
	return names
}
