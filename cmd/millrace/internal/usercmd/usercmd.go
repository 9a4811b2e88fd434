// Package usercmd is "millrace user". It sends brokers only a salted hash of a password.
package usercmd

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/internal/security"
)

// New returns the command.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "user",
		Short: "Manage the users who log in with SCRAM",
		Long: `Manage the users who log in with SCRAM. A change holds for the next login; open connections stay.

For the first user, when nobody can log in yet, see "millrace metadata set-user".`,
	}
	flags := client.AddFlags(cmd)
	cmd.AddCommand(newList(flags), newSet(flags), newDelete(flags))
	return cmd
}

func newList(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list [USER...]",
		Short:             "List users and their mechanisms",
		Example:           "  millrace user list",
		ValidArgsFunction: flags.Complete(userNames),
	}
	out := cli.NewOutput(cmd)
	cmd.RunE = flags.Run(func(ctx context.Context, c *client.Client, names []string) error {
		credentials, err := listCredentials(ctx, c, names...)
		if err != nil {
			return err
		}
		return cli.PrintTable(out, credentials, []string{"USER", "MECHANISM", "ITERATIONS"}, func(c credential) []any {
			return []any{c.User, c.Mechanism, c.Iterations}
		})
	})
	return cmd
}

func newSet(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set USER",
		Short: "Create a user, or change its password",
		Long: `Create a user, or change its password, for both mechanisms unless --mechanism picks one.

The password comes from a prompt, standard input or --password-file. It is never an argument, which others could see.`,
		Example: `  millrace user set alice
  millrace user set billing --password-file /run/secrets/billing`,
		ValidArgsFunction: client.OnlyFirst(flags.Complete(userNames)),
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return cli.Usagef("give the user's name alone; the password comes from a prompt, standard input or --password-file")
			}
			return nil
		},
	}
	out := cli.NewOutput(cmd)
	chosen, readPassword := cli.AddMechanismFlag(cmd), cli.AddPasswordFlag(cmd)
	iterations := cmd.Flags().Int32("iterations", security.MinIterations, "the `number` of rounds with which the password is hashed")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		mechanisms, err := chosen()
		if err != nil {
			return err
		}
		if *iterations < security.MinIterations || *iterations > security.MaxIterations {
			return cli.Usagef("--iterations must be from %d to %d", security.MinIterations, security.MaxIterations)
		}
		password, err := readPassword() // before --timeout starts to run
		if err != nil {
			return err
		}
		return flags.Run(func(ctx context.Context, c *client.Client, _ []string) error {
			if err := setPassword(ctx, c, args[0], password, mechanisms, *iterations); err != nil {
				return err
			}
			return printChange(out, "Set", args[0], mechanisms)
		})(cmd, args)
	}
	return cmd
}

func newDelete(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "delete USER",
		Short:             "Delete a user's password",
		Long:              "Delete a user's password, for both mechanisms unless --mechanism picks one. Its ACLs and quotas stay.",
		Example:           "  millrace user delete alice",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: client.OnlyFirst(flags.Complete(userNames)),
	}
	out := cli.NewOutput(cmd)
	chosen := cli.AddMechanismFlag(cmd)
	cmd.RunE = flags.Run(func(ctx context.Context, c *client.Client, args []string) error {
		mechanisms, err := chosen()
		if err == nil {
			mechanisms, err = deletePassword(ctx, c, args[0], mechanisms)
		}
		if err != nil {
			return err
		}
		return printChange(out, "Deleted", args[0], mechanisms)
	})
	return cmd
}

func printChange(out *cli.Output, verb, user string, mechanisms []security.SCRAM) error {
	change := struct {
		User       string   `json:"user"`
		Mechanisms []string `json:"mechanisms"`
	}{User: user}
	for _, m := range mechanisms {
		change.Mechanisms = append(change.Mechanisms, m.String())
	}
	return out.Printf(change, "%s the password of %q for %s.\n", verb, user, strings.Join(change.Mechanisms, " and "))
}
