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

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
)

func newAccept() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept [server.properties]",
		Short: "Let brokers start on metadata that is older than their logs",
		Long: `Let brokers start on metadata that is older than their logs, as after it was restored from a backup.

Stop every node first. Brokers then compare their logs before they serve, so all must be started together.
Settings, ACLs and users stay as old as they are: a retention that has been raised since will delete records.
Without --execute nothing is changed, and each topic's retention is shown.

On the quorum, run it on each voter. It does what "millrace quorum recover" does.`,
		Example: `  millrace metadata accept server.properties
  millrace metadata accept server.properties --execute`,
	}
	execute := cmd.Flags().Bool("execute", false, "do it, and not only show it")
	out := cli.NewOutput(cmd)
	return cli.WithBrokerSettings(cmd, func(settings *config.Broker, log *slog.Logger) error {
		report, err := accept(cmd.Context(), settings, *execute, log)
		if err != nil {
			return err
		}
		return out.Print(report, func(w io.Writer) error { return report.print(w, *execute) })
	})
}

// acceptReport says what is accepted.
type acceptReport struct {
	transferSummary
	// Retention has the stored settings by which records are deleted, by owner: "topics/NAME" or "brokers/ID".
	Retention map[string][]string `json:"retention"`
}

func (r acceptReport) print(w io.Writer, executed bool) error {
	if executed {
		_, err := fmt.Fprintf(w, "Accepted %s. On a quorum, do the same on each other voter. Then start all nodes.\n", r.transferSummary)
		return err
	}
	err := cli.WriteTable(w, slices.Sorted(maps.Keys(r.Retention)), []string{"OWNER", "RETENTION"}, func(owner string) []any {
		if len(r.Retention[owner]) == 0 {
			return []any{owner, "the brokers' defaults"}
		}
		return []any{owner, strings.Join(r.Retention[owner], " ")}
	})
	fmt.Fprintf(w, `
This metadata has %s. Its settings, ACLs and users will count, however old.
A retention that has been raised since will delete records, and a right that has been revoked is back. To correct them
before anything is deleted, start the brokers with log.initial.task.delay.ms=86400000 and log.cleaner.enable=false.
Nothing was changed; add --execute.
`, r.transferSummary)
	return err
}

func accept(ctx context.Context, settings *config.Broker, execute bool, log *slog.Logger) (report acceptReport, err error) {
	var snap snapshot
	if isStoppedVoter(ctx, settings, log) { // whose copy cannot be written
		snap, report.transferSummary, err = recoverQuorum(ctx, settings, execute, znode.AcceptSettings, log)
	} else {
		snap, report.transferSummary, err = acceptInPlace(ctx, settings, execute, log)
	}
	if err == nil {
		report.Retention, err = snap.retention(ctx)
	}
	return report, err
}

func acceptInPlace(ctx context.Context, settings *config.Broker, execute bool, log *slog.Logger) (snap snapshot, summary transferSummary, err error) {
	target, err := openStoreToWrite(ctx, settings, log)
	if err != nil {
		return snap, summary, err
	}
	defer func() { err = errors.Join(err, target.close()) }()
	snap, held, err := target.readWhole(ctx)
	if err == nil {
		_, err = held.checkFits(settings)
	}
	if err == nil {
		_, err = target.checkWritable(ctx, held.clusterID)
	}
	if summary = held.summary(target.name, snap); err != nil || !execute {
		return snap, summary, err
	}
	if err := store.DeleteTree(ctx, target, znode.LogEndsPath); err != nil { // The reports in a backup are old too.
		return snap, summary, err
	}
	if summary.AwaitedBrokers, err = distrust(ctx, target, held, false); err != nil {
		return snap, summary, err
	}
	return snap, summary, beginGeneration(ctx, target, settings.LogDirs(), znode.AcceptSettings)
}

// beginGeneration lets brokers start whose marks are ahead of the store. It goes above this node's own mark, whatever the clock says.
func beginGeneration(ctx context.Context, s store.Store, logDirs []string, consent znode.Consent) error {
	// If either cannot be read, the clock decides.
	own, _, _ := identify(logDirs)
	mark, _ := logdir.ReadMark(vfs.OS{}, logDirs, own.ClusterID, own.BrokerID)
	return znode.BeginGeneration(ctx, s, mark.Generation, consent)
}

// retention returns [acceptReport.Retention].
func (snap snapshot) retention(ctx context.Context) (map[string][]string, error) {
	draft, err := snap.draft(ctx)
	if err != nil {
		return nil, err
	}
	byOwner := map[string][]string{}
	for _, kind := range []znode.EntityKind{znode.BrokerKind, znode.TopicKind} {
		stored, _, err := znode.AllConfigs(ctx, draft, kind) // Nothing is deleted by a malformed one.
		if err != nil {
			return nil, err
		}
		for owner, settings := range stored {
			shown := []string{}
			for _, key := range slices.Sorted(maps.Keys(settings)) {
				if strings.Contains(key, "retention.") || strings.HasSuffix(key, "cleanup.policy") {
					shown = append(shown, key+"="+settings[key])
				}
			}
			byOwner[strings.TrimPrefix(owner.Path(), "/config/")] = shown
		}
	}
	return byOwner, nil
}
