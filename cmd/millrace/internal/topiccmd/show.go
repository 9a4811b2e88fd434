package topiccmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/offsets"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/settings"
	"github.com/millrace-broker/millrace/internal/kafka"
)

type summary struct {
	Topic           string `json:"topic"`
	Internal        bool   `json:"internal"`
	Partitions      int    `json:"partitions"`
	Replicas        int    `json:"replicas"`
	UnderReplicated int    `json:"underReplicated"`
	Offline         int    `json:"offline"`
}

func summarize(topic kadm.TopicDetail) summary {
	s := summary{Topic: topic.Topic, Internal: topic.IsInternal, Partitions: len(topic.Partitions)}
	for _, p := range topic.Partitions {
		if s.Replicas == 0 || len(p.Replicas) < s.Replicas { // a partition that is being moved has more
			s.Replicas = len(p.Replicas)
		}
		if p.Leader < 0 {
			s.Offline++
		} else if len(p.ISR) < len(p.Replicas) {
			s.UnderReplicated++
		}
	}
	return s
}

func (s summary) state() string {
	switch {
	case s.Offline > 0:
		return fmt.Sprint(s.Offline, " offline")
	case s.UnderReplicated > 0:
		return fmt.Sprint(s.UnderReplicated, " under-replicated")
	}
	return "ok"
}

func listCommand(cluster *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List topics",
		Example: `  millrace topic list
  millrace topic list --json | jq -r .topic`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out, internal := cli.NewOutput(cmd), cmd.Flags().Bool("internal", false, "list the brokers' own topics too")
	cmd.RunE = cluster.Run(func(ctx context.Context, c *client.Client, _ []string) error {
		topics, err := c.Admin.ListTopicsWithInternal(ctx)
		if err != nil {
			return client.Refusal(err, "")
		}
		var summaries []summary
		for _, topic := range topics.Sorted() {
			if *internal || !topic.IsInternal {
				summaries = append(summaries, summarize(topic))
			}
		}
		if len(summaries) == 0 && !out.JSON() {
			cli.Notef(cmd, "There are no topics.")
		}
		return cli.PrintTable(out, summaries, []string{"TOPIC", "PARTITIONS", "REPLICAS", "STATE"}, func(s summary) []any {
			return []any{s.Topic, s.Partitions, s.Replicas, s.state()}
		})
	})
	return cmd
}

// description is one topic in full. In JSON, what could not be learned is null.
type description struct {
	Topic      string             `json:"topic"`
	ID         string             `json:"topicId"`
	Internal   bool               `json:"internal"`
	Partitions []partition        `json:"partitions"`
	Settings   []settings.Setting `json:"settings"`
	summary    summary
}

type partition struct {
	Index    int32   `json:"partition"`
	Leader   int32   `json:"leader"` // -1 for none
	Replicas []int32 `json:"replicas"`
	ISR      []int32 `json:"isr"`
	Start    *int64  `json:"start"`
	End      *int64  `json:"end"`
}

func describeCommand(cluster *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe TOPIC...",
		Short: "Show a topic's partitions and its own settings",
		Long: `Show a topic's partitions and its own settings.

ISR are the replicas that are in sync. END is the offset after the last record. If something cannot be learned, the rest
is shown, and the exit status is 1.`,
		Example:           "  millrace topic describe orders",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cluster.Complete(client.TopicNames),
	}
	out := cli.NewOutput(cmd)
	cmd.RunE = cluster.Run(func(ctx context.Context, c *client.Client, names []string) error {
		var errs []error
		gap := ""
		for _, name := range names {
			topic, err := c.Topic(ctx, name)
			if err != nil {
				errs = append(errs, err)
				continue
			}
			d, err := describe(ctx, c, topic)
			errs = append(errs, err, out.Print(d, func(w io.Writer) error {
				fmt.Fprint(w, gap)
				return d.print(w)
			}))
			gap = "\n"
		}
		return errors.Join(errs...)
	})
	return cmd
}

func describe(ctx context.Context, c *client.Client, topic kadm.TopicDetail) (description, error) {
	d := description{Topic: topic.Topic, Internal: topic.IsInternal, summary: summarize(topic)}
	if topic.ID != (kadm.TopicID{}) {
		d.ID = kafka.TopicID(topic.ID).String()
	}
	resource := settings.Topic(topic.Topic)
	described, settingsErr := settings.Describe(ctx, c, []settings.Resource{resource})
	d.Settings = slices.DeleteFunc(described[resource], func(s settings.Setting) bool { return s.Source != settings.FromTopic })

	details := topic.Partitions.Sorted()
	ranges, rangesErr := offsets.Query{Partitions: details}.Ranges(ctx, c)
	for _, detail := range details {
		p := partition{Index: detail.Partition, Leader: detail.Leader, Replicas: detail.Replicas, ISR: append([]int32{}, detail.ISR...)}
		if r, known := ranges[kafka.Partition{Topic: topic.Topic, Index: p.Index}]; known {
			p.Start, p.End = &r.Start, &r.End
		}
		d.Partitions = append(d.Partitions, p)
	}
	return d, errors.Join(settingsErr, rangesErr)
}

func (d description) print(w io.Writer) error {
	table := cli.NewTable(w)
	table.Row("Topic", d.Topic)
	table.Row("ID", d.ID)
	table.Row("State", d.summary.state())
	table.Section("PARTITION", "LEADER", "REPLICAS", "ISR", "START", "END")
	for _, p := range d.Partitions {
		table.Row(p.Index, cli.Broker(p.Leader), cli.IDs(p.Replicas), cli.IDs(p.ISR), cli.Known(p.Start), cli.Known(p.End))
	}
	if len(d.Settings) > 0 {
		table.Section("SETTING", "VALUE")
	}
	for _, s := range d.Settings {
		table.Row(s.Key, *cmp.Or(s.Value, new("")))
	}
	return table.Flush()
}
