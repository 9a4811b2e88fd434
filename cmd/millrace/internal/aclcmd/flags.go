package aclcmd

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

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
