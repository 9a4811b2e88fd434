package metadatacmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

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
	trustISR := cmd.Flags().Bool("trust-isr", false, "no broker has run since the export, so brokers need not compare their logs")
	out := cli.NewOutput(cmd)
	return cli.WithBrokerSettings(cmd, func(settings *config.Broker, log *slog.Logger) (err error) {
		file := io.NopCloser(cmd.InOrStdin())
		if *input == "" {
			return cli.Usagef("--input is required")
		} else if *input != "-" {
			if file, err = os.Open(*input); err != nil {
				return err
			}
		}
		summary, err := importMetadata(cmd.Context(), file, settings, *trustISR, log)
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
		return out.Print(summary, func(w io.Writer) error {
			_, err := fmt.Fprintf(w, "Imported %s into %s.\n"+
				"If a broker has run since the export, run 'millrace metadata rebuild' before you start one.\n", summary, summary.Store)
			if err == nil && len(summary.AwaitedBrokers) > 0 {
				_, err = fmt.Fprintf(w, "Start brokers %v together: each waits for the others, to compare replicas.\n", summary.AwaitedBrokers)
			}
			return err
		})
	})
}

// importMetadata writes an export into the store that settings name, which must have no
// topics and no live brokers. With trustISR, brokers do not compare their logs at their first start.
func importMetadata(
	ctx context.Context, file io.Reader, settings *config.Broker, trustISR bool, log *slog.Logger,
) (summary transferSummary, err error) {
	snap, err := readSnapshot(file)
	var exported contents
	if err == nil {
		exported, err = snap.decode(ctx)
	}
	if err != nil {
		return summary, fmt.Errorf("cannot import this file: %w", err)
	}
	for _, problem := range exported.malformed {
		log.Warn("importing a topic that brokers will ignore", "error", problem)
	}
	brokers, err := exported.checkFits(settings)
	if err != nil {
		return summary, err
	}
	for _, id := range brokers {
		snap.reserveBrokerID(id, config.ReservedBrokerMaxID.Of(settings))
	}

	target, err := openStoreToWrite(ctx, settings, log)
	if err != nil {
		return summary, err
	}
	defer func() { err = errors.Join(err, target.close()) }()
	summary, err = importInto(ctx, target, snap, exported, trustISR)
	if err != nil || trustISR { // A broker that has run since the export then refuses it.
		return summary, err
	}
	return summary, beginGeneration(ctx, target, settings.LogDirs(), znode.NoConsent)
}

func importInto(ctx context.Context, target brokerStore, snap snapshot, exported contents, trustISR bool) (summary transferSummary, err error) {
	if err := checkNoTopics(ctx, target, exported.clusterID, snap); err != nil {
		return summary, err
	}
	awaited, err := distrust(ctx, target, exported, trustISR)
	if err != nil {
		return summary, err
	}
	if err := snap.writeTo(ctx, target, nil); err != nil {
		return summary, fmt.Errorf("the import is incomplete, and can be run again: %w", err)
	}
	summary = exported.summary(target.name, snap)
	summary.AwaitedBrokers = awaited
	return summary, nil
}

// distrust tells the brokers that the metadata may be older than their logs. It returns those that must compare them.
func distrust(ctx context.Context, target store.Store, held contents, trustISR bool) (awaited []int32, err error) {
	if err := store.EnsurePath(ctx, target, znode.ImportedPath); err != nil { // The first to start skips some producer ids.
		return nil, err
	}
	if trustISR {
		return nil, store.DeleteTree(ctx, target, znode.LogEndsPath) // which an interrupted import may have left
	}
	return znode.AskForLogEnds(ctx, target, held.topics)
}

// checkFits refuses metadata that the broker with these settings could not
// use. It returns the ids of all brokers known to belong to the cluster.
func (c contents) checkFits(settings *config.Broker) (brokers []int32, err error) {
	ids := make(map[int32]struct{})
	for _, topic := range c.topics {
		for _, assignment := range topic.Partitions {
			for _, id := range assignment.Replicas {
				ids[id] = struct{}{}
			}
		}
	}
	own, found, err := identify(settings.LogDirs())
	if err != nil {
		return nil, err
	}
	if found && own.ClusterID != "" && own.ClusterID != c.clusterID {
		return nil, fmt.Errorf("the file is from cluster %q, but the directories in log.dirs belong to cluster %q", c.clusterID, own.ClusterID)
	}
	if found {
		ids[own.BrokerID] = struct{}{}
	}
	brokers = slices.Sorted(maps.Keys(ids))
	if settings.Embedded() && len(brokers) > 1 {
		return nil, fmt.Errorf("this broker stands alone, but this needs brokers %v: "+
			"reassign every partition to this broker alone, and export again", brokers)
	}
	return brokers, nil
}

// checkNoTopics allows topics only if an interrupted import of snap has left them.
func checkNoTopics(ctx context.Context, target brokerStore, clusterID string, snap snapshot) error {
	interrupted, err := target.checkWritable(ctx, clusterID)
	if err != nil {
		return err
	}
	names, err := znode.TopicNames(ctx, target)
	if err != nil {
		return err
	}
	expected := snap.paths()
	for _, name := range names {
		if !interrupted || !expected[znode.TopicPath(name)] {
			return fmt.Errorf("%s has topics already, such as %q: import into an empty chroot, or move the store's file away", target.name, name)
		}
	}
	return nil
}
