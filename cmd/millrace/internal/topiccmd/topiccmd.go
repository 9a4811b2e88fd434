// Package topiccmd is `millrace topic`.
package topiccmd

import (
	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// New returns the command with its subcommands.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "topic",
		Short: "Create, show, change and delete topics",
		Example: `  millrace topic create orders --partitions 6
  millrace topic describe orders
  millrace topic list --brokers kafka1:9093 --command-config client.properties`,
	}
	cluster := client.AddFlags(cmd)
	cmd.AddCommand(createCommand(cluster), listCommand(cluster), describeCommand(cluster), alterCommand(cluster), deleteCommand(cluster))
	return cmd
}
