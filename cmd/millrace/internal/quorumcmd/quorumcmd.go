// Package quorumcmd is "millrace quorum", which shows and changes the voters of a cluster without ZooKeeper.
package quorumcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/metadatacmd"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/quorum/seat"
	"github.com/millrace-broker/millrace/internal/sched"
)

const (
	// changeTime outlasts an election, and the hand-over of a leader that is to be removed.
	changeTime = 15 * time.Second
	retryPause = 200 * time.Millisecond
)

// New returns the command.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "quorum",
		Short: "Show or change the voters of a cluster without ZooKeeper",
		Long: `Show or change the voters of a cluster without ZooKeeper.

Each command reads the settings of one of the cluster's nodes, as "millrace serve" does.
They give it the voters' addresses, and the secret or certificate by which those admit it.`,
	}
	cmd.AddCommand(newStatus(), newAdd(), newRemove(), metadatacmd.Recover())
	return cmd
}

func newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [server.properties]",
		Short: "Show the voters and their leader",
		Long: `Show the voters and their leader. BEHIND is how many entries a voter has yet to apply.

The exit status is 1 unless every voter votes.`,
		Example: "  millrace quorum status server.properties",
	}
	out := cli.NewOutput(cmd)
	return cli.WithBrokerSettings(cmd, func(settings *config.Broker, log *slog.Logger) error {
		visitor, err := seat.Visit(settings, log)
		if err != nil {
			return err
		}
		status := visitor.Look(cmd.Context()).Status(settings.Quorum().Voters)
		if err := out.Print(status, func(w io.Writer) error { return printStatus(w, status) }); err != nil {
			return err
		}
		switch seen := status.Health(); {
		case seen.Leader == quorum.NoLeader:
			return errors.New("the quorum has no leader in reach")
		case seen.Voting < seen.Voters:
			return fmt.Errorf("only %d of %d voters vote", seen.Voting, seen.Voters)
		}
		return nil
	})
}

func printStatus(w io.Writer, status quorum.Status) error {
	err := cli.WriteTable(w, status.Voters, []string{"NODE", "STATE", "BEHIND", "SIZE", "ADDRESS"}, func(v quorum.VoterStatus) []any {
		if v.Bytes == 0 {
			return []any{cli.Broker(v.Node), v.State, "-", "-", v.Address}
		}
		return []any{cli.Broker(v.Node), v.State, v.Behind, cli.Bytes(v.Bytes), v.Address}
	})
	for _, v := range status.Voters {
		if v.Problem != "" {
			fmt.Fprintf(w, "%s: %s\n", cli.Escape(v.Name()), cli.Escape(v.Problem))
		}
	}
	return err
}

func newAdd() *cobra.Command {
	return withChange(quorum.Add, "Node %d may vote. It joins by itself once it runs with the role controller.\n", &cobra.Command{
		Use:   "add [server.properties] --node id",
		Short: "Make a node a voter",
		Long: `Make a node a voter. It may be started before or after, and gets its vote once it has caught up.

A voter that returns with an empty disk needs no such step.`,
		Example: "  millrace quorum add server.properties --node 4",
	})
}

func newRemove() *cobra.Command {
	return withChange(quorum.Remove, "Node %d does not vote. Take it out of controller.quorum.voters.\n", &cobra.Command{
		Use:   "remove [server.properties] --node id",
		Short: "Take a node's vote away",
		Long: `Take a node's vote away, whether it runs or not. Its broker, if it has one, goes on.

This is refused if the running voters would no longer be a majority.`,
		Example: "  millrace quorum remove server.properties --node 4",
	})
}

func withChange(verb quorum.Verb, done string, cmd *cobra.Command) *cobra.Command {
	node := cmd.Flags().String("node", "", "the node's `id`")
	return cli.WithBrokerSettings(cmd, func(settings *config.Broker, log *slog.Logger) error {
		id, err := strconv.ParseUint(*node, 10, 31)
		if err != nil {
			return cli.Usagef("--node needs a node's id, such as 4")
		}
		visitor, err := seat.Visit(settings, log)
		if err == nil {
			err = askLeader(cmd.Context(), visitor, quorum.Call{Verb: verb, Node: int32(id)})
		}
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), done, id)
		}
		return err
	})
}

// askLeader repeats a call, which changes nothing the second time, until it is done or refused for good.
func askLeader(ctx context.Context, visitor seat.Visitor, call quorum.Call) (err error) {
	for deadline := time.Now().Add(changeTime); ; {
		survey := visitor.Look(ctx)
		if leader, led := survey.Leader(); led {
			_, err = visitor.Call(ctx, leader.Address, call)
		} else {
			err = errors.Join(errors.New("the quorum has no leader in reach; if most voters are lost, see `millrace quorum recover`"), survey.Err())
		}
		if err == nil || quorum.IsFinal(err) || !survey.Answered() || time.Now().After(deadline) || sched.Sleep(ctx, retryPause) != nil {
			return err
		}
	}
}
