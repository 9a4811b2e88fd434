package metadatacmd

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/metadata"
	"github.com/millrace-broker/millrace/internal/config"
)

func newExport() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [server.properties]",
		Short: "Write the metadata as JSON",
		Long: `Write the metadata as JSON, to standard output or to a new file.

A broker without ZooKeeper must be stopped first. The export includes any stored credentials.`,
		Example: "  millrace metadata export server.properties --output metadata.json",
	}
	output := cmd.Flags().StringP("output", "o", "", "write to a new `file` that only you can read")
	return withSettings(cmd, func(settings *config.Broker, log *slog.Logger) error {
		file, summary, err := metadata.Export(cmd.Context(), settings, log)
		if err != nil {
			return err
		}
		if *output == "" {
			_, err = cmd.OutOrStdout().Write(file)
		} else {
			err = writeNewFile(*output, file)
		}
		if err == nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "Exported %s from %s.\n", describe(summary), summary.Store)
		}
		return err
	})
}

func writeNewFile(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func newImport() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import [server.properties] --input file",
		Short: "Load an export into a store that has no topics",
		Long: `Load an export into a store that has no topics, while no broker runs.

The export's in-sync replicas may be out of date. So if partitions have several replicas, brokers
wait for one another at their first start, and compare their logs. Kafka's brokers cannot.

If the import is interrupted, brokers refuse to start until it has been run again.`,
		Example: "  millrace metadata import server.properties --input metadata.json --override zookeeper.connect=zk1:2181/kafka",
	}
	input := cmd.Flags().StringP("input", "i", "", "the `file` that export wrote, or - for standard input")
	var options metadata.ImportOptions
	cmd.Flags().BoolVar(&options.TrustISR, "trust-isr", false, "no broker has run since the export, so brokers need not compare their logs")
	out := cli.NewOutput(cmd)
	return withSettings(cmd, func(settings *config.Broker, log *slog.Logger) (err error) {
		file := io.NopCloser(cmd.InOrStdin())
		if *input == "" {
			return cli.Usagef("--input is required")
		} else if *input != "-" {
			if file, err = os.Open(*input); err != nil {
				return err
			}
		}
		summary, err := metadata.Import(cmd.Context(), file, settings, options, log)
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
		return out.Print(summary, func(w io.Writer) error {
			_, err := fmt.Fprintf(w, "Imported %s into %s.\n"+
				"If a broker has run since the export, run 'millrace metadata rebuild' before you start one.\n", describe(summary), summary.Store)
			if err == nil && len(summary.AwaitedBrokers) > 0 {
				_, err = fmt.Fprintf(w, "Start brokers %v together: each waits for the others, to compare replicas.\n", summary.AwaitedBrokers)
			}
			return err
		})
	})
}

func describe(s metadata.Summary) string {
	return fmt.Sprintf("%s and %s of cluster %q", cli.Count(s.Topics, "topic", "topics"), cli.Count(s.Partitions, "partition", "partitions"), s.ClusterID)
}
