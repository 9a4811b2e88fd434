package metadatacmd

import (
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/metadata"
	"github.com/millrace-broker/millrace/internal/config"
)

func newRebuild() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rebuild [server.properties]",
		Short: "Recreate lost metadata from the log directories",
		Long: `Recreate lost or outdated metadata from the log directories, while no broker runs.

Cluster and topic ids are kept. Leader epochs and producer ids go on above any in the logs, all
of which are read. Logs do not hold a topic's settings, so a rebuilt topic keeps its records for
ever until you set its retention again.`,
		Example: `  millrace metadata rebuild server.properties --dry-run
  millrace metadata rebuild server.properties --peer /mnt/broker2 --peer /mnt/broker3a,/mnt/broker3b`,
	}
	var options metadata.RebuildOptions
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "write no metadata; logs are still recovered after a crash")
	peers := cmd.Flags().StringArray("peer", nil, "the log `directories` of another broker of the cluster; repeat for each")
	out := cli.NewOutput(cmd)
	return withSettings(cmd, func(settings *config.Broker, log *slog.Logger) error {
		for _, list := range *peers {
			var dirs []string
			for dir := range strings.SplitSeq(list, ",") {
				dirs = append(dirs, strings.TrimSpace(dir))
			}
			if slices.Contains(dirs, "") {
				return cli.Usagef("--peer %q: list the directories with one comma between them", list)
			}
			options.Peers = append(options.Peers, dirs)
		}
		report, err := metadata.Rebuild(cmd.Context(), settings, options, log)
		if err != nil {
			return err
		}
		return out.Print(report, func(w io.Writer) error { return printReport(w, report, options.DryRun) })
	})
}

func printReport(w io.Writer, report metadata.Report, dryRun bool) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TOPIC\tID\tPARTITIONS\tACTION")
	guessed := false
	for _, topic := range report.Topics {
		fmt.Fprintf(table, "%s\t%s\t%d\t%s", topic.Name, topic.ID, topic.Partitions, topic.Action)
		if len(topic.Empty) > 0 {
			fmt.Fprintf(table, "; found no log for partitions %v, which start empty", topic.Empty)
		}
		fmt.Fprintln(table)
		guessed = guessed || topic.Action == metadata.Created || topic.Action == metadata.Replaced
	}
	fmt.Fprintf(table, "\nCluster %q, brokers %v, producer ids from %d.\n", report.ClusterID, report.Brokers, report.NextProducerID)
	if dryRun {
		fmt.Fprintf(table, "Dry run: nothing was written to %s.\n", report.Store)
	} else {
		fmt.Fprintf(table, "Written to %s.\n", report.Store)
	}
	if guessed {
		fmt.Fprintln(table, "Topics that are created or replaced keep their records for ever: set their retention and other settings again.")
	}
	return table.Flush()
}
