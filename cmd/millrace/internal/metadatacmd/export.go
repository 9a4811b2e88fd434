package metadatacmd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/config"
)

func newExport() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [server.properties]",
		Short: "Write the metadata as JSON",
		Long: `Write the metadata as JSON, to standard output or to a new file.

A broker that stands alone must be stopped first. The export includes any stored credentials.`,
		Example: "  millrace metadata export server.properties --output metadata.json",
	}
	output := cmd.Flags().StringP("output", "o", "", "write to a new `file` that only you can read")
	thisCopy := cmd.Flags().Bool("this-copy", false, "read this stopped voter's copy, which may lack the last changes")
	return cli.WithBrokerSettings(cmd, func(settings *config.Broker, log *slog.Logger) error {
		use := reading
		if *thisCopy {
			use = readingAnyCopy
		}
		file, summary, err := exportMetadata(cmd.Context(), settings, use, log)
		if err != nil {
			return err
		}
		if *output == "" {
			_, err = cmd.OutOrStdout().Write(file)
		} else {
			err = cli.WriteFile(*output, file, os.O_EXCL, 0o600)
		}
		if err == nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "Exported %s from %s.\n", summary, summary.Store)
		}
		return err
	})
}

// exportMetadata returns, as the contents of a file, the metadata in the store that
// settings name.
func exportMetadata(ctx context.Context, settings *config.Broker, use access, log *slog.Logger) (file []byte, summary transferSummary, err error) {
	source, err := openStore(ctx, settings, use, log)
	if err != nil {
		return nil, summary, err
	}
	defer func() { err = errors.Join(err, source.close()) }()
	live, err := source.liveBrokers(ctx)
	if err != nil {
		return nil, summary, err
	}
	if len(live) > 0 {
		log.Warn("brokers are running, so the export may miss changes made meanwhile", "brokers", live)
	}
	snap, held, err := source.readWhole(ctx)
	if err != nil {
		return nil, summary, err
	}
	file, err = snap.encode()
	return file, held.summary(source.name, snap), err
}

// readWhole refuses a store that has no cluster's metadata, or only a part.
func (s brokerStore) readWhole(ctx context.Context) (snapshot, contents, error) {
	snap, err := takeSnapshot(ctx, s)
	if err != nil {
		return snap, contents{}, err
	}
	held, err := snap.decode(ctx)
	if errors.Is(err, errNoClusterID) {
		err = fmt.Errorf("found no complete metadata in %s: check log.dirs, and zookeeper.connect or process.roles", s.name)
	}
	return snap, held, err
}
