package metadatacmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/quorum/seat"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// Recover returns "millrace quorum recover", which is an export from a voter's copy and an import into its seed.
func Recover() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover [server.properties]",
		Short: "Found the quorum anew from this voter's copy, when most voters are lost",
		Long: `Found the quorum anew from this voter's copy, when most voters have lost theirs for good.

Stop every node, run this on each voter that still has its disk, and start them all. The newest of those
copies is used. It may lack the last changes, so the brokers compare their logs before they serve.
One that has seen later settings or ACLs does not start without "millrace metadata accept".
A lost voter must come back empty, or be taken out of controller.quorum.voters.

Without --execute nothing is changed. The copy is kept beside the new one, as set-aside.`,
		Example: "  millrace quorum recover server.properties --execute",
	}
	execute := cmd.Flags().Bool("execute", false, "do it, and not only show it")
	out := cli.NewOutput(cmd)
	return cli.WithBrokerSettings(cmd, func(settings *config.Broker, log *slog.Logger) error {
		_, summary, err := recoverQuorum(cmd.Context(), settings, *execute, znode.NoConsent, log)
		if err != nil {
			return err
		}
		return out.Print(summary, func(w io.Writer) (err error) {
			if !*execute {
				_, err = fmt.Fprintf(w, "This copy has %s. Nothing was changed; add --execute.\n", summary)
				return err
			}
			_, err = fmt.Fprintf(w, "Recovered %s. Do the same on each other voter that has its disk, and then start all nodes.\n", summary)
			return err
		})
	})
}

// isStoppedVoter reports whether the node has a copy of a quorum that does not work.
func isStoppedVoter(ctx context.Context, settings *config.Broker, log *slog.Logger) bool {
	visitor, err := seat.Visit(settings, log)
	if err != nil {
		return false
	}
	_, led := visitor.Look(ctx).Leader()
	hasCopy, _ := quorum.DirOf(settings.Quorum()).HasCopy() // Opening the store reports what is wrong.
	return hasCopy && !led
}

// recoverQuorum also returns what the copy holds.
func recoverQuorum(
	ctx context.Context, settings *config.Broker, execute bool, consent znode.Consent, log *slog.Logger,
) (snap snapshot, summary transferSummary, err error) {
	visitor, err := seat.Visit(settings, log)
	if err != nil {
		return snap, summary, err
	}
	own := settings.Quorum()
	dir := quorum.DirOf(own)
	if leader, led := visitor.Look(ctx).Leader(); led {
		return snap, summary, fmt.Errorf("the quorum works, under voter %d, so there is nothing to recover", leader.Report.Node)
	}
	if hasCopy, err := dir.HasCopy(); !hasCopy {
		return snap, summary, errors.Join(fmt.Errorf("%s has no copy of the metadata; run this on a voter that has kept its disk", dir), err)
	}
	lock, err := dir.Lock()
	if err != nil {
		return snap, summary, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	source, origin, err := readCopy(ctx, own, log)
	if err != nil {
		return snap, summary, err
	}
	snap, held, err := source.readWhole(ctx)
	if err != nil || !execute {
		return snap, held.summary(source.name, snap), err
	}
	if err := dir.DropSeed(); err != nil {
		return snap, summary, err
	}
	target, err := openSeed(ctx, dir, origin.Rank)
	if err != nil {
		return snap, summary, err
	}
	if summary, err = importInto(ctx, target, snap, held, false); err == nil {
		err = errors.Join(znode.RecordReplacedQuorums(ctx, target, origin.Quorums), beginGeneration(ctx, target, settings.LogDirs(), consent))
	}
	if err = errors.Join(err, target.close()); err != nil {
		return snap, summary, err
	}
	return snap, summary, dir.SetAside() // last, as a voter that has a copy ignores its seed
}
