// Package configcmd is "millrace config".
package configcmd

import (
	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// New returns the command.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Show and change the settings of topics, groups and brokers, and quotas",
		Long: `Show and change the settings of topics, groups and brokers, and the quotas of users, client ids and addresses.

A change is stored in the cluster, and needs no restart. Secrets are never printed.`,
	}
	flags := client.AddFlags(cmd)
	cmd.AddCommand(newDescribe(flags), newSet(flags), newUnset(flags))
	return cmd
}
