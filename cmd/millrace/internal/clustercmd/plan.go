package clustercmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/clustercmd/placement"
	"github.com/millrace-broker/millrace/internal/assign"
)

const executeHelp = `

Without --execute, this only shows the plan. With it, the moves are throttled, started and followed, and the throttles
removed again. They go on if the command is interrupted: see "millrace cluster follow" and "millrace cluster cancel".`

func newRebalance(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rebalance",
		Short: "Even out replicas and preferred leaders over the brokers",
		Long: `Spread each partition over the racks, and even out the number of replicas and of preferred leaders on the brokers that are
up, with few copies. Partitions that are offline, being moved, or on a broker that is down are left alone.` + executeHelp,
		Example: `  millrace cluster rebalance
  millrace cluster rebalance --execute --throttle 100MiB
  millrace cluster rebalance --topic orders --replicas 3 --execute`,
		Args: cobra.NoArgs,
	}
	factor := cmd.Flags().Uint16("replicas", 0, "add replicas to partitions that have fewer than this `count`")
	p := newPlanner(cmd, flags)
	cmd.RunE = p.run(func(c placement.Cluster) (placement.Plan, error) { return placement.Rebalance(c, int(*factor)) })
	return cmd
}

func newDrain(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain BROKER...",
		Short: "Move every replica off some brokers",
		Long: `Move every replica off some brokers, which may be down, to the emptiest of the others that the racks allow. A drain that
would lower a replication factor is refused. The exit status is 1 if a partition has to stay.` + executeHelp,
		Example: `  millrace cluster drain 3
  millrace cluster drain 3 4 --execute`,
		ValidArgsFunction: flags.Complete(client.BrokerIDs),
	}
	p := newPlanner(cmd, flags)
	cmd.Args = cobra.MatchAll(cobra.MinimumNArgs(1), func(_ *cobra.Command, args []string) error {
		for word := range strings.SplitSeq(strings.Join(args, ","), ",") {
			id, err := strconv.ParseUint(word, 10, 31)
			if err != nil {
				return cli.Usagef("%q is not a broker's id", word)
			}
			p.leaving = append(p.leaving, int32(id))
		}
		return nil
	})
	cmd.RunE = p.run(func(c placement.Cluster) (placement.Plan, error) { return placement.Drain(c, p.leaving) })
	return cmd
}

// planner is what rebalance and drain share.
type planner struct {
	*mover
	topics      []string
	ignoreRacks bool
	execute     bool
	rate        rate
	leaving     []int32 // for a drain
}

func newPlanner(cmd *cobra.Command, flags *client.Flags) *planner {
	p := &planner{mover: newMover(cmd, flags), rate: 50 << 20}
	cmd.Flags().StringSliceVar(&p.topics, "topic", nil, "count and move only this `topic`; may be repeated")
	cmd.Flags().BoolVar(&p.ignoreRacks, "ignore-racks", false, "plan as if no broker had a rack")
	cmd.Flags().BoolVar(&p.execute, "execute", false, "make the moves")
	cmd.Flags().Var(&p.rate, "throttle", "the `bytes` a second that each broker may copy, or none")
	cli.CompleteFlag(cmd, "topic", flags.Complete(client.TopicNames))
	return p
}

func (p *planner) run(makePlan func(placement.Cluster) (placement.Plan, error)) func(*cobra.Command, []string) error {
	return p.connected(func(ctx context.Context, c *client.Client) error {
		if p.cmd.Flags().Changed("topic") && len(p.topics) == 0 { // an unset shell variable must not mean every topic
			return cli.Usagef("--topic is empty")
		}
		if err := checkNoJournal(p.path); err != nil && p.execute {
			return err
		}
		found, err := withTimeout(ctx, c, func(ctx context.Context) (placement.Cluster, error) {
			return readPlacement(ctx, c, p.topics, !p.ignoreRacks)
		})
		if err != nil {
			return err
		}
		plan, err := makePlan(found)
		if errors.Is(err, assign.ErrMixedRacks) {
			return fmt.Errorf("%w; set its broker.rack, or use --ignore-racks", err)
		} else if err != nil {
			return err
		}
		shown := sized(plan, readSizes(ctx, c, plan.Moves))
		if err := p.out.Print(shown, shown.print); err != nil {
			return err
		}
		switch {
		case len(plan.Moves) == 0:
		case p.execute && len(p.topics) > 0: // other topics stay on the leaving brokers
			err = p.start(ctx, c, plan.Moves, nil, int64(p.rate))
		case p.execute:
			err = p.start(ctx, c, plan.Moves, p.leaving, int64(p.rate))
		default:
			cli.Notef(p.cmd, "Nothing was changed. Add --execute to make these moves.")
		}
		if err == nil && len(p.leaving) > 0 && len(plan.Skipped) > 0 {
			return fmt.Errorf("%s cannot be moved now", cli.Count(len(plan.Skipped), "partition", "partitions"))
		}
		return err
	})
}

type sizedMove struct {
	placement.Move
	CopyBytes int64 `json:"copyBytes"`
}

type sizedPlan struct {
	Moves     []sizedMove         `json:"moves"`
	Skipped   []placement.Skipped `json:"skipped"`
	Brokers   []placement.Change  `json:"brokers"`
	Copies    int                 `json:"copies"`
	CopyBytes int64               `json:"copyBytes"`
}

func sized(plan placement.Plan, sizes replicaSizes) sizedPlan {
	s := sizedPlan{Moves: []sizedMove{}, Skipped: plan.Skipped, Brokers: plan.Brokers}
	for _, m := range plan.Moves {
		_, bytes := sizes.of(m)
		s.Moves = append(s.Moves, sizedMove{m, bytes})
		s.Copies += len(m.Added())
		s.CopyBytes += bytes
	}
	return s
}

func (s sizedPlan) print(w io.Writer) error {
	err := errors.Join(
		section(w, s.Moves, []string{"TOPIC", "PARTITION", "FROM", "TO", "TO COPY"}, func(m sizedMove) []any {
			return []any{m.Topic, m.Index, cli.IDs(m.From), cli.IDs(m.To), cli.Bytes(m.CopyBytes)}
		}),
		section(w, s.Skipped, []string{"TOPIC", "PARTITION", "LEFT ALONE BECAUSE"}, func(p placement.Skipped) []any {
			return []any{p.Topic, p.Index, p.Reason}
		}),
		section(w, s.Brokers, []string{"BROKER", "REPLICAS", "PREFERRED LEADERS"}, func(b placement.Change) []any {
			return []any{b.Broker, change(b.Before.Replicas, b.After.Replicas), change(b.Before.Leaders, b.After.Leaders)}
		}))
	if len(s.Moves) == 0 {
		fmt.Fprintln(w, "Nothing to move.")
		return err
	}
	fmt.Fprintf(w, "%s, copying %s (%s).\n",
		cli.Count(len(s.Moves), "move", "moves"), cli.Count(s.Copies, "replica", "replicas"), cli.Bytes(s.CopyBytes))
	return err
}

func change(before, after int) string {
	if before == after {
		return strconv.Itoa(before)
	}
	return fmt.Sprint(before, " -> ", after)
}

// readPlacement returns the given topics, or all, as the planner takes them.
func readPlacement(ctx context.Context, c *client.Client, topics []string, useRacks bool) (found placement.Cluster, err error) {
	// In this order, a move that ends meanwhile is not taken for a partition with too many replicas.
	moving, err := listMoves(ctx, c)
	if err != nil {
		return found, err
	}
	view, err := c.View(ctx, topics...)
	for _, up := range view.Brokers {
		b := assign.Broker{ID: up.NodeID}
		if useRacks && up.Rack != nil {
			b.Rack = *up.Rack
		}
		found.Brokers = append(found.Brokers, b)
	}
	for _, p := range view.Partitions {
		next := placement.Partition{Partition: p.Partition, Replicas: p.Replicas, Offline: p.Leader < 0}
		if move, ok := moving[p.Partition]; ok {
			next.Moving, next.Replicas, next.Removing = true, move.To, placement.Without(move.From, move.To)
		}
		found.Partitions = append(found.Partitions, next)
	}
	return found, err
}
