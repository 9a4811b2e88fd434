// Package groupcmd is `millrace group`.
package groupcmd

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// New returns the command with its subcommands.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "group",
		Short: "Show groups and their lag, and move or delete their offsets",
		Example: `  millrace group list
  millrace group describe billing
  millrace group reset billing --to 2h`,
	}
	cluster := client.AddFlags(cmd)
	cmd.AddCommand(listCommand(cluster), describeCommand(cluster), resetCommand(cluster), deleteCommand(cluster))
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

// groupRefusal is [groupError] for the fields of a response. It returns nil for code 0.
func groupRefusal(name string, code int16, message *string) error {
	if code == 0 {
		return nil
	}
	return groupError(name, kerr.ErrorForCode(code), *cmp.Or(message, new("")))
}
