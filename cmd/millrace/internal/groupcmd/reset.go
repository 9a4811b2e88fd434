package groupcmd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/offsets"
)

type reset struct {
	cmd     *cobra.Command
	out     *cli.Output
	to      offsets.Place
	shift   int64
	topics  []string
	share   bool
	execute bool

	selections []selection
}

// selection is the value of one --topic.
type selection struct {
	topic   string
	indexes []int32 // none for all
}

// move is the change of one offset.
type move struct {
	kafka.Partition
	From     *int64 `json:"from"`
	To       int64  `json:"to"`
	Lag      int64  `json:"lag"`
	Executed bool   `json:"executed"`
}

func resetCommand(cluster *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset GROUP",
		Short: "Move a group's offsets, after a preview",
		Long: `Move a group's offsets. Without --execute this only shows what would change. The group must have no members.

` + offsets.PlaceHelp + `
No offset is moved beyond either end of its partition. A share group forgets which later records it was done with.`,
		Example: `  millrace group reset billing --to start
  millrace group reset billing --to 2025-03-01T12:00:00Z --execute
  millrace group reset billing --topic orders:2 --shift 1 --execute
  millrace group reset jobs --share --topic orders --to start --execute`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: client.OnlyFirst(cluster.Complete(client.GroupNames)),
	}
	r := &reset{cmd: cmd, out: cli.NewOutput(cmd)}
	flags := cmd.Flags()
	r.to.AddFlag(cmd, "to", "where the group reads next")
	flags.Int64Var(&r.shift, "shift", 0, "skip this many offsets or, if negative, go back")
	flags.StringArrayVar(&r.topics, "topic", nil, "a `topic`, or some of its partitions as orders:0,2; may be repeated (default where the group has offsets)")
	cli.CompleteFlag(cmd, "topic", cluster.Complete(client.TopicNames))
	flags.BoolVar(&r.share, "share", false, "if the group does not exist, create it as a share group")
	flags.BoolVar(&r.execute, "execute", false, "make the change")
	cmd.PreRunE = func(*cobra.Command, []string) error { return r.checkFlags() }
	cmd.RunE = cluster.Run(func(ctx context.Context, c *client.Client, args []string) error { return r.run(ctx, c, args[0]) })
	return cmd
}

func (r *reset) checkFlags() error {
	if r.cmd.Flags().Changed("to") == r.cmd.Flags().Changed("shift") {
		return cli.Usagef("give either --to or --shift")
	}
	for _, text := range r.topics {
		s, err := parseSelection(text)
		if err != nil {
			return cli.Usagef("--topic %q: %w", text, err)
		}
		r.selections = append(r.selections, s)
	}
	return nil
}

func parseSelection(text string) (selection, error) {
	topic, list, some := strings.Cut(text, ":")
	s := selection{topic: strings.TrimSpace(topic)}
	bad := errors.New("write a topic, or a topic and partitions such as orders:0,2")
	if s.topic == "" {
		return s, bad
	}
	if !some {
		return s, nil
	}
	for item := range strings.SplitSeq(list, ",") {
		index, err := strconv.ParseUint(strings.TrimSpace(item), 10, 31)
		if err != nil {
			return s, bad
		}
		s.indexes = append(s.indexes, int32(index))
	}
	return s, nil
}

func (r *reset) run(ctx context.Context, c *client.Client, name string) error {
	g, err := r.find(ctx, c, name)
	if err != nil {
		return err
	}
	if len(g.Members) > 0 {
		if r.execute {
			return groupError(name, kerr.NonEmptyGroup, "")
		}
		cli.Notef(r.cmd, "warning: group %q has members, which must stop before --execute", name)
	}
	moves, err := r.plan(ctx, c, g)
	if err != nil {
		return err
	}
	if r.execute {
		moves, err = commit(ctx, c, g, moves)
	}
	err = errors.Join(err, cli.PrintTable(r.out, moves, []string{"TOPIC", "PARTITION", "FROM", "TO", "NEW LAG"}, func(m move) []any {
		return []any{m.Topic, m.Index, cli.Known(m.From), m.To, m.Lag}
	}))
	if !r.execute {
		cli.Notef(r.cmd, "Nothing was changed. Add --execute to move these offsets.")
	} else if len(moves) > 0 {
		cli.Notef(r.cmd, "Moved %s.", cli.Count(len(moves), "offset", "offsets"))
	}
	return err
}

// find returns the group, or the one that --execute would create.
func (r *reset) find(ctx context.Context, c *client.Client, name string) (group, error) {
	if r.share {
		if err := c.Require(ctx, kmsg.AlterShareGroupOffsets, 0, "share groups"); err != nil {
			return group{}, err
		}
	}
	switch groups, err := readGroups(ctx, c, []string{name}); {
	case errors.Is(err, errNoGroup) && len(r.selections) > 0:
		cli.Notef(r.cmd, "warning: %v, and --execute creates it", err)
		if r.share {
			return group{Name: name, Type: shareType}, nil
		}
		return group{Name: name, Type: classicType}, nil
	case err != nil:
		return group{}, err
	case r.share && groups[0].Type != shareType:
		return group{}, fmt.Errorf("group %q is a %s group, not a share group", name, groups[0].Type)
	default:
		return groups[0], nil
	}
}

func (r *reset) selected(ctx context.Context, c *client.Client, g group) ([]kadm.PartitionDetail, error) {
	if len(r.selections) == 0 {
		topics, err := listTopics(ctx, c, g)
		partitions := existing(topics, g)
		if err == nil && len(partitions) == 0 {
			err = fmt.Errorf("group %q has no offsets; name a topic with --topic", g.Name)
		}
		return partitions, err
	}
	details := make(map[kafka.Partition]kadm.PartitionDetail) // a broker refuses a partition that is named twice
	for _, s := range r.selections {
		topic, err := c.Topic(ctx, s.topic)
		if err != nil {
			return nil, err
		}
		partitions, err := offsets.Select(topic, s.indexes)
		if err != nil {
			return nil, err
		}
		for _, p := range partitions {
			details[kafka.Partition{Topic: p.Topic, Index: p.Partition}] = p
		}
	}
	return slices.Collect(maps.Values(details)), nil
}

func (r *reset) plan(ctx context.Context, c *client.Client, g group) (moves []move, err error) {
	var query offsets.Query
	if query.Partitions, err = r.selected(ctx, c, g); err != nil {
		return nil, err
	}
	ranges, err := query.Ranges(ctx, c)
	if err != nil {
		return nil, err
	}
	r.to.WarnIfOutside(r.cmd, ranges)
	targets, err := r.to.Resolve(ctx, c, query, ranges)
	if err != nil {
		return nil, err
	}
	current := make(map[kafka.Partition]*int64)
	for _, p := range g.Partitions {
		current[p.Partition] = p.Offset
	}
	for _, p := range offsets.Sorted(ranges) {
		m := move{Partition: p, From: current[p], To: targets[p]}
		if r.cmd.Flags().Changed("shift") {
			if m.From == nil {
				return nil, fmt.Errorf("group %q has no offset in %v to shift; use --to, or leave that partition out", g.Name, p)
			}
			m.To = ranges[p].Clamp(*m.From + min(r.shift, math.MaxInt64-*m.From))
		}
		m.Lag = ranges[p].End - m.To
		moves = append(moves, m)
	}
	return moves, nil
}

// commit returns the moves that were made, and the first reason for which another was not.
func commit(ctx context.Context, c *client.Client, g group, moves []move) (made []move, err error) {
	send := commitOffsets
	if g.Type == shareType {
		send = alterShareOffsets
	}
	refusals, err := send(ctx, c, g.Name, moves)
	if err != nil {
		return nil, err
	}
	for _, m := range moves {
		switch refusal, answered := refusals[m.Partition]; {
		case answered && refusal == nil:
			m.Executed = true
			made = append(made, m)
		case err != nil:
		case !answered:
			err = fmt.Errorf("partition %v: the broker did not answer for it", m.Partition)
		case errors.Is(refusal, kerr.UnknownMemberID): // a member has joined meanwhile
			err = groupError(g.Name, kerr.NonEmptyGroup, "")
		default:
			err = fmt.Errorf("partition %v: %w", m.Partition, refusal)
		}
	}
	return made, err
}

// commitOffsets returns the answer for each partition, which is nil if its offset was moved.
func commitOffsets(ctx context.Context, c *client.Client, name string, moves []move) (map[kafka.Partition]error, error) {
	var wanted kadm.Offsets
	for _, m := range moves {
		wanted.AddOffset(m.Topic, m.Index, m.To, -1)
	}
	answers, err := c.Admin.CommitOffsets(ctx, name, wanted)
	if err != nil {
		return nil, groupError(name, err, "")
	}
	refusals := map[kafka.Partition]error{}
	answers.Each(func(o kadm.OffsetResponse) {
		refusals[kafka.Partition{Topic: o.Topic, Index: o.Partition}] = client.Refusal(o.Err, "")
	})
	return refusals, nil
}

// alterShareOffsets is commitOffsets for a share group. The moves are in the order of their topics.
func alterShareOffsets(ctx context.Context, c *client.Client, name string, moves []move) (map[kafka.Partition]error, error) {
	req := kmsg.AlterShareGroupOffsetsRequest{GroupID: name}
	for i, m := range moves {
		if i == 0 || m.Topic != moves[i-1].Topic {
			req.Topics = append(req.Topics, kmsg.AlterShareGroupOffsetsRequestTopic{Topic: m.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.AlterShareGroupOffsetsRequestTopicPartition{Partition: m.Index, StartOffset: m.To})
	}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return nil, groupError(name, err, "")
	}
	refusals := map[kafka.Partition]error{}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			refusals[kafka.Partition{Topic: topic.Topic, Index: p.Partition}] = client.RefusalOf(p.ErrorCode, p.ErrorMessage)
		}
	}
	return refusals, groupRefusal(name, resp.ErrorCode, resp.ErrorMessage)
}
