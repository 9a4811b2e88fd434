package metadatacmd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/kraft"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

func newAdopt() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "adopt [server.properties]",
		Short: "Take over a node of a stopped KRaft cluster, in place",
		Long: `Take over a node of a stopped KRaft cluster (Kafka 3.3 to 4.4), in place.

Stop the whole cluster, run this on every node with that node's settings, and start them all with
"millrace serve". The controller whose metadata log is the most complete founds the quorum.
No record is copied, and Kafka's metadata log stays as it is. From then on Kafka refuses the directories.

Without --execute nothing is changed, and Kafka may be running. If it is interrupted, run it again.
--undo gives a node back to Kafka, until a broker of Millrace's has joined the cluster.`,
		Example: `  millrace metadata adopt server.properties
  millrace metadata adopt server.properties --execute
  millrace metadata adopt server.properties --undo --execute`,
	}
	execute := cmd.Flags().Bool("execute", false, "do it, and not only show it")
	undo := cmd.Flags().Bool("undo", false, "give the node back to Kafka")
	brokers := cmd.Flags().StringArray("broker", nil, "on a controller, the settings `file` of a broker that is none; repeat for each")
	out := cli.NewOutput(cmd)
	return cli.WithBrokerSettings(cmd, func(settings *config.Broker, log *slog.Logger) (err error) {
		n, err := openKRaftNode(settings, log)
		if err == nil {
			n.brokers, err = loadBrokerFiles(*brokers)
		}
		if err != nil {
			return err
		}
		if *execute {
			defer func() { err = errors.Join(err, n.unlock()) }()
			if err := n.lock(cmd.Context()); err != nil {
				return err
			}
		}
		run := n.adopt
		if *undo {
			run = n.undo
		}
		report, err := run(cmd.Context(), *execute)
		if err == nil {
			err = out.Print(report, report.print)
		}
		if err == nil && report.Outcome == refused {
			err = errors.New("the node cannot be adopted as it is, and nothing was changed")
		}
		return err
	})
}

// adopt writes the seed, and then the directories' files. The first of those says that the seed is whole, and shuts
// Kafka out. Until the last, Millrace does not start either.
func (n *kraftNode) adopt(ctx context.Context, execute bool) (report adoptReport, err error) {
	report = n.newReport(adoptable)
	switch left := n.dirsWhere(false); {
	case len(left) == 0:
		report.Outcome = adoptedBefore
		return report, nil
	case left[0] == n.quorum.Dir:
		if err := n.carryOver(ctx, &report, execute); err != nil || report.Outcome == refused {
			return report, err
		}
	}
	if !execute {
		return report, nil
	}
	for _, dir := range n.dirs {
		if err := adoptDir(dir); err != nil {
			return report, fmt.Errorf("the adoption is incomplete, and can be run again: %w", err)
		}
	}
	report.Outcome = adopted
	return report, nil
}

// carryOver judges the node's copy of Kafka's metadata, and makes a voter's seed of it.
func (n *kraftNode) carryOver(ctx context.Context, report *adoptReport, execute bool) error {
	if ran, err := n.hasRun(); err != nil {
		return err
	} else if ran {
		return fmt.Errorf("%s is left from an earlier quorum of Millrace's; finish the undo with --undo --execute, or move it away", n.own)
	}
	path := metaprops.KRaftLog(n.quorum.Dir)
	image, err := kraft.Read(path)
	switch {
	case errors.Is(err, kraft.ErrEmpty) || err != nil && !n.quorum.IsVoter && !errors.Is(err, kraft.ErrTooNew):
		report.notef("%v; the cluster's must come from a controller that has it", err)
		if execute {
			return n.own.DropSeed()
		}
		return nil
	case errors.Is(err, kraft.ErrTooNew):
		return err
	case err != nil:
		return fmt.Errorf("%w; if a majority of the controllers have a sound copy, move %s away here and run this again", err, path)
	}
	snap, err := translate(ctx, image, n.settings, n.brokers, report)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if len(report.Refusals) > 0 {
		report.Outcome = refused
		return nil
	}
	if !execute || !n.quorum.IsVoter {
		return nil
	}
	return n.writeSeed(ctx, snap, quorum.Rank{Epoch: int64(image.Epoch), Offset: image.End})
}

func (n *kraftNode) writeSeed(ctx context.Context, snap snapshot, rank quorum.Rank) error {
	held, err := snap.decode(ctx)
	if err != nil {
		return err
	}
	if err := n.own.DropSeed(); err != nil { // Kafka may have run since an adoption that was interrupted.
		return err
	}
	seed, err := openSeed(ctx, n.own, rank)
	if err != nil {
		return err
	}
	if _, err = importInto(ctx, seed, snap, held, !reportsFit(held)); err == nil {
		err = beginGeneration(ctx, seed, n.quorum.LogDirs, znode.AcceptSettings) // The directories may have been Millrace's before Kafka's.
	}
	return errors.Join(err, seed.close())
}

// reportsFit says whether each broker can report the ends of all its logs in one znode. If not, the controller
// compares those that it has reason to doubt.
func reportsFit(held contents) bool {
	const mostReplicas = 10_000
	replicas := map[int32]int{}
	for _, topic := range held.topics {
		for _, assignment := range topic.Partitions {
			for _, broker := range assignment.Replicas {
				if replicas[broker]++; replicas[broker] > mostReplicas {
					return false
				}
			}
		}
	}
	return true
}
