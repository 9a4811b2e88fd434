package topiccmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/settings"
	"github.com/millrace-broker/millrace/internal/coordrecord"
)

// outcome is what a command did to one topic.
type outcome struct {
	Topic   string `json:"topic"`
	Changed bool   `json:"changed"`
}

// forEach returns a RunE that changes each named topic, and goes on after one that fails. change says what it did.
func forEach(
	cmd *cobra.Command, cluster *client.Flags, change func(context.Context, *client.Client, string) (bool, string, error),
) func(*cobra.Command, []string) error {
	out := cli.NewOutput(cmd)
	return cluster.Run(func(ctx context.Context, c *client.Client, names []string) error {
		var errs []error
		for _, name := range names {
			changed, report, err := change(ctx, c, name)
			if err == nil {
				err = out.Printf(outcome{name, changed}, "%s\n", report)
			}
			errs = append(errs, err)
			if ctx.Err() != nil {
				break
			}
		}
		return errors.Join(errs...)
	})
}

func parseEdits(set, unset []string) ([]settings.Edit, error) {
	var edits []settings.Edit
	for _, text := range set {
		key, value, ok := strings.Cut(text, "=")
		key = strings.TrimSpace(key)
		if !ok || key == "" {
			return nil, cli.Usagef("--set %q is not key=value", text)
		}
		edits = append(edits, settings.Edit{Op: kmsg.IncrementalAlterConfigOpSet, Key: key, Value: strings.TrimSpace(value)})
	}
	for _, key := range unset {
		edits = append(edits, settings.Edit{Op: kmsg.IncrementalAlterConfigOpDelete, Key: strings.TrimSpace(key)})
	}
	return edits, nil
}

func checkPositive(cmd *cobra.Command, flag string, value int32) error {
	if cmd.Flags().Changed(flag) && value < 1 {
		return cli.Usagef("--%s must be 1 or more", flag)
	}
	return nil
}

// guardInternal refuses to change an internal topic unless that is allowed, because coordinators would lose state.
func guardInternal(name string, allowed bool, advice string) error {
	held, internal := map[string]string{
		coordrecord.OffsetsTopic: "groups would lose their offsets", coordrecord.TransactionsTopic: "transactions would lose their state",
		coordrecord.ShareStateTopic: "share groups would lose their progress",
	}[name]
	if internal && !allowed {
		return fmt.Errorf("topic %q is the brokers' own, and %s; %s", name, held, advice)
	}
	return nil
}

func createCommand(cluster *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create TOPIC...",
		Short: "Create topics",
		Example: `  millrace topic create orders --partitions 6 --replicas 3
  millrace topic create prices --set cleanup.policy=compact --if-not-exists`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	partitions := cmd.Flags().Int32("partitions", 0, "the `count` of partitions (default the broker's num.partitions)")
	replicas := cmd.Flags().Int16("replicas", 0, "the `count` of each partition's copies (default the broker's: up to 3, or default.replication.factor)")
	set := cmd.Flags().StringArray("set", nil, "a setting of the topic, as `key=value`; may be repeated")
	mayExist := cmd.Flags().Bool("if-not-exists", false, "leave a topic that exists as it is, and succeed")
	values := make(map[string]*string)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		edits, err := parseEdits(*set, nil)
		for _, edit := range edits {
			values[edit.Key] = &edit.Value
		}
		return errors.Join(err, checkPositive(cmd, "partitions", *partitions), checkPositive(cmd, "replicas", int32(*replicas)))
	}
	cmd.RunE = forEach(cmd, cluster, func(ctx context.Context, c *client.Client, name string) (bool, string, error) {
		const brokersChoice = -1
		made, err := c.Admin.CreateTopic(ctx, cmp.Or(*partitions, brokersChoice), cmp.Or(*replicas, brokersChoice), values, name)
		switch exists := errors.Is(err, kerr.TopicAlreadyExists); {
		case exists && *mayExist:
			return false, "Topic " + name + " exists already", nil
		case made.NumPartitions < 1: // the broker does not tell a user who may not describe the topic's settings
			return true, "Created topic " + name, client.TopicError(name, err, made.ErrMessage)
		}
		return true, fmt.Sprintf("Created topic %s: %s, %s", name, cli.Count(made.NumPartitions, "partition", "partitions"),
			cli.Count(int(made.ReplicationFactor), "replica", "replicas")), client.TopicError(name, err, made.ErrMessage)
	})
	return cmd
}

func alterCommand(cluster *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "alter TOPIC...",
		Short: "Add partitions, or change settings",
		Long: `Add partitions, or change settings.

Partitions cannot be removed again. Records stay where they are, so after this a key may lead to another partition.`,
		Example: `  millrace topic alter orders --partitions 12
  millrace topic alter orders --set retention.ms=86400000 --unset segment.bytes`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cluster.Complete(client.TopicNames),
	}
	partitions := cmd.Flags().Int32("partitions", 0, "the `count` of partitions to grow to")
	set := cmd.Flags().StringArray("set", nil, "give a setting, as `key=value`; may be repeated")
	unset := cmd.Flags().StringSlice("unset", nil, "have this `key` follow the broker again; may be repeated")
	internal := cmd.Flags().Bool("internal", false, "on Kafka, add partitions to the brokers' own topics too, which loses what they hold")
	var edits []settings.Edit
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		edits, err = parseEdits(*set, *unset)
		if err == nil && len(edits) == 0 && !cmd.Flags().Changed("partitions") {
			return cli.Usagef("give --partitions, --set or --unset")
		}
		return errors.Join(err, checkPositive(cmd, "partitions", *partitions))
	}
	cmd.RunE = forEach(cmd, cluster, func(ctx context.Context, c *client.Client, name string) (bool, string, error) {
		// A coordinator finds a group or a transactional id by the count of partitions.
		if err := guardInternal(name, *internal || *partitions == 0, "Millrace refuses that, and --internal forces it on Kafka"); err != nil {
			return false, "", err
		}
		done, err := alter(ctx, c, name, int(*partitions), edits)
		if len(done) == 0 {
			return false, "Topic " + name + " has that many partitions already", err
		}
		if err != nil {
			err = fmt.Errorf("%w; its settings were changed", err)
		}
		return true, "Altered topic " + name + ": " + strings.Join(done, ", "), err
	})
	return cmd
}

// alter adds the partitions last, because that cannot be undone, and returns what it has done.
func alter(ctx context.Context, c *client.Client, name string, partitions int, edits []settings.Edit) (done []string, err error) {
	topic, err := c.Topic(ctx, name)
	if err != nil {
		return nil, err
	}
	if partitions > 0 && partitions < len(topic.Partitions) {
		return nil, fmt.Errorf("topic %q has %d partitions, and none can be removed", name, len(topic.Partitions))
	}
	if len(edits) > 0 {
		if err := settings.Change(ctx, c, settings.Topic(name), edits); err != nil {
			return nil, err
		}
		done = append(done, cli.Count(len(edits), "setting", "settings"))
	}
	if partitions > len(topic.Partitions) {
		grown, err := c.Admin.UpdatePartitions(ctx, partitions, name)
		if err := cmp.Or(err, grown[name].Err); err != nil {
			return done, client.TopicError(name, err, grown[name].ErrMessage)
		}
		done = append(done, fmt.Sprintf("from %d to %d partitions", len(topic.Partitions), partitions))
	}
	return done, nil
}

func deleteCommand(cluster *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "delete TOPIC...",
		Short:             "Delete topics with all their records",
		Long:              "Delete topics with all their records. Each is named in full: there are no patterns.",
		Example:           "  millrace topic delete orders prices",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cluster.Complete(client.TopicNames),
	}
	mayLack := cmd.Flags().Bool("if-exists", false, "succeed for a topic that does not exist")
	internal := cmd.Flags().Bool("internal", false, "delete the brokers' own topics too")
	cmd.RunE = forEach(cmd, cluster, func(ctx context.Context, c *client.Client, name string) (bool, string, error) {
		if err := guardInternal(name, *internal, "add --internal if you mean that"); err != nil {
			return false, "", err
		}
		if *internal {
			admin, err := c.WithOptions(kgo.ClientID(coordrecord.AdminClientID))
			if err != nil {
				return false, "", err
			}
			defer admin.Close()
			c = admin
		}
		gone, err := c.Admin.DeleteTopic(ctx, name)
		if *mayLack && errors.Is(err, kerr.UnknownTopicOrPartition) {
			return false, "Topic " + name + " does not exist", nil
		}
		return true, "Deleted topic " + name, client.TopicError(name, err, gone.ErrMessage)
	})
	return cmd
}
