// Package groupcmd is `millrace group`.
package groupcmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// New returns the command with its subcommands.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "group",
		Short: "Show consumer groups and their lag, and move or delete their offsets",
		Example: `  millrace group list
  millrace group describe billing
  millrace group reset billing --to 2h`,
	}
	cluster := client.AddFlags(cmd)
	cmd.AddCommand(listCommand(cluster), describeCommand(cluster), resetCommand(cluster), deleteCommand(cluster))
	return cmd
}

func deleteCommand(cluster *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "delete GROUP...",
		Short:             "Delete groups that have no members, with their offsets",
		Example:           "  millrace group delete billing",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cluster.Complete(client.GroupNames),
	}
	out := cli.NewOutput(cmd)
	cmd.RunE = cluster.Run(func(ctx context.Context, c *client.Client, names []string) error {
		var errs []error
		for _, name := range names {
			resp, err := client.RetryCoordinator(ctx, func() (kadm.DeleteGroupResponse, error) { return c.Admin.DeleteGroup(ctx, name) })
			if err != nil {
				errs = append(errs, groupError(name, err, resp.ErrMessage))
				continue
			}
			errs = append(errs, out.Printf(map[string]string{"group": name}, "Deleted group %s\n", cli.Escape(name)))
		}
		return errors.Join(errs...)
	})
	return cmd
}

var errNoGroup = errors.New("does not exist")

func groupError(name string, err error, message string) error {
	switch {
	case errors.Is(err, kerr.GroupIDNotFound):
		return fmt.Errorf("group %q %w", name, errNoGroup)
	case errors.Is(err, kerr.NonEmptyGroup):
		return fmt.Errorf("group %q has members; stop them first", name)
	}
	return fmt.Errorf("group %q: %w", name, client.Refusal(err, message))
}
