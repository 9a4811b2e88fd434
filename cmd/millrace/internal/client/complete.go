package client

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
)

// completionTimeout is how long a shell may seem to hang, unless --timeout is given.
const completionTimeout = 2 * time.Second

// Complete returns a shell completion that offers names from the cluster. If there is no answer it offers none.
func (f *Flags) Complete(list func(context.Context, *Client) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		cmd.SetErr(io.Discard)
		if !cmd.Flags().Changed("timeout") {
			f.timeout = completionTimeout
		}
		var names []string
		_ = f.Run(func(ctx context.Context, c *Client, _ []string) (err error) { // a shell has nowhere to show it
			names, err = list(ctx, c)
			return err
		})(cmd, args)
		return slices.DeleteFunc(names, func(name string) bool {
			return !strings.HasPrefix(name, prefix) || slices.Contains(args, name) || !isOneWord(name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

// isOneWord reports whether a name is safe to offer. Any client may choose names, and shells expand completions.
func isOneWord(name string) bool {
	return name == cli.Escape(name) && !strings.ContainsAny(name, " \"'`$\\;&|<>(){}[]*?!~#")
}

// TopicNames lists topics, for [Flags.Complete].
func TopicNames(ctx context.Context, c *Client) ([]string, error) {
	topics, err := c.Admin.ListTopics(ctx)
	return topics.Names(), err
}

// GroupNames lists groups, for [Flags.Complete].
func GroupNames(ctx context.Context, c *Client) ([]string, error) {
	groups, err := c.Admin.ListGroups(ctx)
	return groups.Groups(), err
}

// OnlyFirst limits a completion to a command's first argument.
func OnlyFirst(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, prefix)
	}
}

// BrokerIDs lists the brokers that are up, for [Flags.Complete].
func BrokerIDs(ctx context.Context, c *Client) (ids []string, err error) {
	brokers, err := c.Admin.ListBrokers(ctx)
	for _, b := range brokers {
		ids = append(ids, fmt.Sprint(b.NodeID))
	}
	return ids, err
}
