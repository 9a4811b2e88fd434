// Package metadatacmd is "millrace metadata". It moves a cluster's metadata between stores, and rebuilds it from log
// directories.
//
// Brokers must be stopped, except for an export or a new password. Other changes are first made to a tree in memory
// and checked there. While they are copied to the real store, its cluster id is replaced by text that no broker can
// read. So after a crash no broker starts on half the metadata, and running the command again finishes the job.
package metadatacmd

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/config"
)

// New returns the command.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "metadata",
		Short: "Export, import or rebuild a cluster's metadata",
		Long: `Export, import or rebuild a cluster's metadata: its topics, their settings and leaders.

Each command reads settings as "millrace serve" does, and works on the store that such a broker
would use: ZooKeeper if zookeeper.connect is set, and otherwise the file in its log directories.`,
	}
	cmd.AddCommand(newExport(), newImport(), newRebuild(), newSetUser())
	return cmd
}

// withSettings makes cmd take a broker's settings and pass them to run.
func withSettings(cmd *cobra.Command, run func(*config.Broker, *slog.Logger) error) *cobra.Command {
	sources := cli.AddBrokerSettings(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
		settings, warnings, err := config.Load(*sources)
		for _, warning := range warnings {
			log.Warn(warning) // a misspelt key would pick the wrong store
		}
		if err != nil {
			return err
		}
		return run(settings, log)
	}
	return cmd
}
