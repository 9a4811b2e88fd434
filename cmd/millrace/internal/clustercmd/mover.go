package clustercmd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/clustercmd/placement"
)

// mover starts a journal's moves, follows them to their end, and prints each step.
type mover struct {
	cmd   *cobra.Command
	flags *client.Flags
	out   *cli.Output
	path  string
}

func newMover(cmd *cobra.Command, flags *client.Flags) *mover {
	m := &mover{cmd: cmd, flags: flags, out: cli.NewOutput(cmd)}
	cmd.Flags().StringVar(&m.path, "journal", "millrace-moves.json", "the `file` that records the moves and their throttles until they end")
	return m
}

// connected returns a RunE for work that may take longer than --timeout.
func (m *mover) connected(work func(context.Context, *client.Client) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		c, err := m.flags.Connect(cmd)
		if err != nil {
			return err
		}
		defer c.Close()
		return work(cmd.Context(), c)
	}
}

// withTimeout runs one step under --timeout, and explains its error.
func withTimeout[T any](ctx context.Context, c *client.Client, step func(context.Context) (T, error)) (T, error) {
	ctx, cancel := c.WithTimeout(ctx)
	defer cancel()
	result, err := step(ctx)
	return result, c.Explain(err)
}

func (m *mover) start(ctx context.Context, c *client.Client, moves []placement.Move, leaving []int32, rate int64) error {
	j, err := withTimeout(ctx, c, func(ctx context.Context) (*journal, error) {
		j, foreign, err := createJournal(ctx, c, m.path, moves, leaving, rate)
		if err != nil {
			return nil, err
		}
		m.noteForeign(foreign)
		return j, m.withResumeHint(j.start(ctx, c))
	})
	if err != nil {
		return err
	}
	return m.finish(ctx, c, j)
}

func (m *mover) finish(ctx context.Context, c *client.Client, j *journal) error {
	if err := m.follow(ctx, c, j); err != nil {
		return m.withResumeHint(err)
	}
	arrived, misplaced, err := j.verify(ctx, c)
	if err != nil {
		return m.withResumeHint(c.Explain(err))
	}
	ctx, cancel := c.WithTimeout(ctx)
	defer cancel()
	failed, err := elect(ctx, c, neededElections(arrived, kadm.ElectPreferredReplica), kadm.ElectPreferredReplica)
	if err != nil || failed > 0 {
		cli.Notef(m.cmd, "warning: not every partition has its preferred leader; run 'millrace cluster elect'")
	}
	printErr := m.printCount("moved", "Finished %s.\n", len(arrived))
	closeErr := m.close(ctx, c, j)
	err = errors.Join(printErr, c.Explain(closeErr), c.Explain(j.checkDrained(ctx, c)))
	if len(misplaced) > 0 {
		return errors.Join(fmt.Errorf("%s did not end as planned, having been cancelled, changed or never started: %s is on %s",
			cli.Count(len(misplaced), "move", "moves"), misplaced[0].Partition, cli.IDs(misplaced[0].Replicas)), err)
	}
	return err
}

// follow draws a bar on a terminal, and elsewhere writes a line when moves have ended.
func (m *mover) follow(ctx context.Context, c *client.Client, j *journal) error {
	ctx, stop := cli.Interruptible(ctx)
	defer stop()
	bar := cli.NewProgress(m.cmd)
	defer bar.Clear()
	last := progress{ended: -1}
	err := j.follow(ctx, c, func(p progress) {
		if len(p.awaited) > 0 && !slices.Equal(p.awaited, last.awaited) {
			bar.Clear()
			cli.Notef(m.cmd, "warning: some moves cannot end while these brokers are down: %s", cli.IDs(p.awaited))
		}
		state := fmt.Sprintf("%d of %s ended", p.ended, cli.Count(p.moves, "move", "moves"))
		if p.ended != last.ended && p.ended < p.moves && !cli.IsTerminal(m.cmd.ErrOrStderr()) {
			cli.Notef(m.cmd, "%s, %s of %s copied", state, cli.Bytes(p.copiedBytes), cli.Bytes(p.totalBytes))
		}
		bar.Label = state
		bar.Update(p.copiedBytes, p.totalBytes)
		last = p
	})
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return c.Explain(err)
}

func (m *mover) close(ctx context.Context, c *client.Client, j *journal) error {
	foreign, err := j.close(ctx, c)
	m.noteForeign(foreign)
	if err != nil {
		return fmt.Errorf("remove the throttles: %w; 'millrace cluster follow' tries again with %s", err, m.path)
	}
	return nil
}

func (m *mover) noteForeign(brokers []int32) {
	for _, id := range brokers {
		cli.Notef(m.cmd, "warning: broker %d keeps a throttled rate that was set by other means; see 'millrace config describe --broker %d'", id, id)
	}
}

// withResumeHint adds to an error how to finish or cancel the moves that still run. Nil stays nil.
func (m *mover) withResumeHint(err error) error {
	if err == nil {
		return nil
	}
	again := ""
	if m.cmd.Flags().Changed("journal") {
		again = " --journal " + m.path
	}
	return fmt.Errorf("%w; the moves that have started go on, with their throttles: "+
		"run 'millrace cluster follow%s' or 'millrace cluster cancel%[2]s'", err, again)
}

func (m *mover) printCount(field, format string, moves int) error {
	return m.out.Printf(map[string]int{field: moves}, format, cli.Count(moves, "move", "moves"))
}
