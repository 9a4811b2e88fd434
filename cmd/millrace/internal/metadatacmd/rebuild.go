package metadatacmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
)

func newRebuild() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rebuild [server.properties]",
		Short: "Recreate lost metadata from the log directories",
		Long: `Recreate lost or outdated metadata from the log directories, while no broker runs.

Cluster and topic ids are kept. Leader epochs and producer ids go on above any in the logs, all
of which are read. Logs do not hold a topic's settings, so a rebuilt topic keeps its records for
ever until you set its retention again.

A directory that a Go program wrote belongs to no broker, and becomes the first of a new cluster.`,
		Example: `  millrace metadata rebuild server.properties --dry-run
  millrace metadata rebuild server.properties --peer /mnt/broker2 --peer /mnt/broker3a,/mnt/broker3b`,
	}
	var options rebuildOptions
	cmd.Flags().BoolVar(&options.dryRun, "dry-run", false, "write no metadata; logs are still recovered after a crash")
	peers := cmd.Flags().StringArray("peer", nil, "the log `directories` of another broker of the cluster; repeat for each")
	out := cli.NewOutput(cmd)
	return cli.WithBrokerSettings(cmd, func(settings *config.Broker, log *slog.Logger) error {
		for _, list := range *peers {
			var dirs []string
			for dir := range strings.SplitSeq(list, ",") {
				dirs = append(dirs, strings.TrimSpace(dir))
			}
			if slices.Contains(dirs, "") {
				return cli.Usagef("--peer %q: list the directories with one comma between them", list)
			}
			options.peers = append(options.peers, dirs)
		}
		report, err := rebuild(cmd.Context(), settings, options, log)
		if err != nil {
			return err
		}
		return out.Print(report, func(w io.Writer) error { return printReport(w, report, options.dryRun) })
	})
}

func printReport(w io.Writer, report rebuildReport, dryRun bool) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TOPIC\tID\tPARTITIONS\tACTION")
	guessed := false
	for _, topic := range report.Topics {
		fmt.Fprintf(table, "%s\t%s\t%d\t%s", topic.Name, topic.ID, topic.Partitions, topic.Action)
		if len(topic.Empty) > 0 {
			fmt.Fprintf(table, "; found no log for partitions %v, which start empty", topic.Empty)
		}
		fmt.Fprintln(table)
		guessed = guessed || topic.Action == topicCreated || topic.Action == topicReplaced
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

// rebuildOptions configure [rebuild].
type rebuildOptions struct {
	// peers holds the log directories of each other broker of the cluster.
	peers [][]string
	// dryRun leaves the store as it is.
	dryRun bool
}

// rebuildReport says what [rebuild] did, or would do.
type rebuildReport struct {
	Store          string        `json:"store"`
	ClusterID      string        `json:"clusterId"`
	Brokers        []int32       `json:"brokers"`
	Topics         []topicReport `json:"topics"`
	NextProducerID int64         `json:"nextProducerId"`
}

// rebuild adds what the log directories show to the store that settings name.
// The store may be empty or out of date; what is right in it stays.
func rebuild(ctx context.Context, settings *config.Broker, options rebuildOptions, log *slog.Logger) (report rebuildReport, err error) {
	if settings.Embedded() && len(options.peers) > 0 {
		return report, errors.New("a broker has peers only if process.roles or zookeeper.connect is set")
	}
	brokerDirs := append([][]string{settings.LogDirs()}, options.peers...)
	claim, unclaimed, err := newIdentity(settings, brokerDirs)
	if unclaimed {
		report.ClusterID, report.Brokers = claim.ClusterID, []int32{claim.BrokerID}
	} else if err == nil {
		report.ClusterID, report.Brokers, err = identifyAll(brokerDirs)
	}
	if err != nil {
		return report, err
	}
	var replicas []replica
	used := znode.NewUsedProducerIDs(znode.ProducerIDBlock{})
	for i, dirs := range brokerDirs {
		var logs *engine.Engine
		if logs, err = openLogs(ctx, dirs, log); err != nil {
			return report, err
		}
		defer func() { err = errors.Join(err, logs.Close()) }() // the locks keep brokers out until the end
		found, err := readReplicas(ctx, logs, report.Brokers[i], used)
		if err != nil {
			return report, err
		}
		replicas = append(replicas, found...)
	}
	used.ReportForged(log)

	target, err := openStore(ctx, settings, writing, log)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, target.close()) }()
	report.Store = target.name
	if _, err := target.checkWritable(ctx, report.ClusterID); err != nil {
		if unclaimed {
			err = fmt.Errorf("%w: the logs have no meta.properties, so add their directory to log.dirs beside one that has", err)
		}
		return report, err
	}
	before, err := takeSnapshot(ctx, target)
	if err != nil {
		return report, err
	}
	after, err := reconcile(ctx, before, replicas, used.Highest(), settings, &report)
	if err != nil || options.dryRun {
		return report, err
	}
	if unclaimed {
		// This comes first, so that a rebuild which is run again finds the same ids.
		if err := metaprops.Write(vfs.OS{}, brokerDirs[0][0], claim); err != nil {
			return report, err
		}
	}
	if target.prefer != nil {
		if err := target.prefer(); err != nil {
			return report, err
		}
	}
	if err := after.writeTo(ctx, target, before.missingFrom(after)); err != nil {
		return report, fmt.Errorf("the rebuild is incomplete, and can be run again: %w", err)
	}
	return report, skipLogComparison(ctx, target, report.Brokers)
}

// skipLogComparison lets brokers start one by one after an import, if the rebuild has compared the logs of them all.
func skipLogComparison(ctx context.Context, s store.Store, compared []int32) error {
	reported, brokers, err := znode.ReadLogEnds(ctx, s)
	if err != nil {
		return err
	}
	for _, ends := range reported {
		for _, end := range ends {
			brokers = append(brokers, end.Broker)
		}
	}
	if !subset(brokers, compared) {
		return nil
	}
	return store.DeleteTree(ctx, s, znode.LogEndsPath)
}

// reconcile returns a snapshot that agrees with the logs and their highest producer id, and completes report.
func reconcile(ctx context.Context, before snapshot, replicas []replica, producerID int64, settings *config.Broker,
	report *rebuildReport,
) (snapshot, error) {
	draft, err := before.draft(ctx)
	if err == nil {
		err = znode.CreateRoots(ctx, draft)
	}
	if err == nil {
		_, err = znode.ClusterID(ctx, draft, report.ClusterID)
	}
	if err == nil && !before.hasTopics() { // so nothing is older than the logs
		err = beginGeneration(ctx, draft, settings.LogDirs(), znode.AcceptSettings)
	}
	if err != nil {
		return snapshot{}, err
	}
	byTopic := make(map[string][]replica)
	for _, r := range replicas {
		byTopic[r.Topic] = append(byTopic[r.Topic], r)
	}
	rebuilder := topicRebuilder{draft: draft, brokers: report.Brokers, settings: settings}
	report.Topics = []topicReport{}
	for _, name := range slices.Sorted(maps.Keys(byTopic)) {
		topic, err := rebuilder.rebuild(ctx, name, byTopic[name])
		if err != nil {
			return snapshot{}, fmt.Errorf("topic %q: %w", name, err)
		}
		report.Topics = append(report.Topics, topic)
	}
	if report.NextProducerID, err = znode.ReserveProducerIDs(ctx, draft, report.Brokers[0], producerID); err != nil {
		return snapshot{}, err
	}
	after, err := takeSnapshot(ctx, draft)
	after.brokerSequence = before.brokerSequence
	for _, id := range report.Brokers {
		after.reserveBrokerID(id, config.ReservedBrokerMaxID.Of(settings))
	}
	return after, err
}

func (snap snapshot) hasTopics() bool {
	return slices.ContainsFunc(snap.nodes, func(n node) bool { return strings.HasPrefix(n.path, znode.TopicsPath+"/") })
}

// missingFrom returns the paths that other lacks, parents first.
func (snap snapshot) missingFrom(other snapshot) []string {
	kept := other.paths()
	var missing []string
	for _, n := range snap.nodes {
		if !kept[n.path] {
			missing = append(missing, n.path)
		}
	}
	return missing
}
