// Package metadatacmd is "millrace metadata". It moves a cluster's metadata between stores, rebuilds it from log
// directories, and takes it over from KRaft.
//
// Brokers must be stopped, except for an export or a new password. Other changes are first made to a tree in memory
// and checked there. While they are copied to the real store, its cluster id is replaced by text that no broker can
// read. So after a crash no broker starts on half the metadata, and running the command again finishes the job.
package metadatacmd

import (
	"github.com/spf13/cobra"
)

// New returns the command.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "metadata",
		Short: "Export, import, rebuild or adopt a cluster's metadata",
		Long: `Export, import, rebuild or adopt a cluster's metadata: its topics, their settings and leaders.

Each command reads settings as "millrace serve" does, and works on the store that such a broker
would use: ZooKeeper if zookeeper.connect is set, the quorum if process.roles is, and otherwise the file in its
log directories. Before a quorum has been founded, run them on a stopped voter: it founds it with what they write.`,
	}
	cmd.AddCommand(newAccept(), newAdopt(), newExport(), newImport(), newRebuild(), newSetUser())
	return cmd
}
