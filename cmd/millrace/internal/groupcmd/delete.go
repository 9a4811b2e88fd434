package groupcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

func deleteCommand(cluster *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete GROUP...",
		Short: "Delete groups that have no members, with their offsets",
		Long: `Delete groups that have no members, with their offsets.

With --topic only the group's offsets in that topic are deleted. No member may read the topic then, and a share group
may have no members at all.`,
		Example: `  millrace group delete billing
  millrace group delete jobs --topic retired`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cluster.Complete(client.GroupNames),
	}
	out := cli.NewOutput(cmd)
	topics := cmd.Flags().StringArray("topic", nil, "delete only the offsets in this `topic`; may be repeated")
	cli.CompleteFlag(cmd, "topic", cluster.Complete(client.TopicNames))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if slices.Contains(*topics, "") {
			return cli.Usagef("--topic is empty")
		}
		return nil
	}
	cmd.RunE = cluster.Run(func(ctx context.Context, c *client.Client, names []string) error {
		if len(*topics) > 0 {
			return deleteOffsets(ctx, c, out, names, *topics)
		}
		return deleteGroups(ctx, c, out, names)
	})
	return cmd
}

func deleteGroups(ctx context.Context, c *client.Client, out *cli.Output, names []string) error {
	var errs []error
	for _, name := range names {
		resp, err := client.RetryCoordinator(ctx, func() (kadm.DeleteGroupResponse, error) { return c.Admin.DeleteGroup(ctx, name) })
		if err != nil {
			errs = append(errs, groupError(name, err, resp.ErrMessage))
			continue
		}
		errs = append(errs, out.Printf(map[string]string{"group": name}, "Deleted group %s\n", cli.Escape(name)))
	}
	return errors.Join(errs...)
}

func deleteOffsets(ctx context.Context, c *client.Client, out *cli.Output, names, topics []string) error {
	groups, err := readGroups(ctx, c, names)
	errs := []error{err}
	for _, g := range groups {
		for _, topic := range slices.Compact(slices.Sorted(slices.Values(topics))) {
			err := g.deleteOffsets(ctx, c, topic)
			if err == nil {
				err = out.Printf(map[string]string{"group": g.Name, "topic": topic},
					"Deleted the offsets of group %s in %s\n", cli.Escape(g.Name), cli.Escape(topic))
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (g group) deleteOffsets(ctx context.Context, c *client.Client, topic string) error {
	var partitions kadm.TopicsSet
	for _, p := range g.Partitions {
		if p.Topic == topic {
			partitions.Add(topic, p.Index)
		}
	}
	if len(partitions) == 0 {
		return fmt.Errorf("group %q has no offsets in %q", g.Name, topic)
	}
	if g.Type == shareType {
		return deleteShareOffsets(ctx, c, g.Name, topic)
	}
	answers, err := c.Admin.DeleteOffsets(ctx, g.Name, partitions)
	switch err := cmp.Or(err, answers.Error()); {
	case errors.Is(err, kerr.GroupSubscribedToTopic):
		return fmt.Errorf("group %q has members that read %q; stop them first", g.Name, topic)
	case err != nil:
		return groupError(g.Name, err, "")
	}
	return nil
}

func deleteShareOffsets(ctx context.Context, c *client.Client, name, topic string) error {
	req := kmsg.DeleteShareGroupOffsetsRequest{GroupID: name, Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: topic}}}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return groupError(name, err, "")
	}
	if err := groupRefusal(name, resp.ErrorCode, resp.ErrorMessage); err != nil {
		return err
	}
	for _, answer := range resp.Topics {
		if err := client.RefusalOf(answer.ErrorCode, answer.ErrorMessage); err != nil {
			return fmt.Errorf("group %q, topic %q: %w", name, topic, err)
		}
	}
	return nil
}
