package recordcmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/offsets"
	"github.com/millrace-broker/millrace/internal/kafka"
)

// This file is what consume does as a member of a share group. A record that is fetched and given back has used up
// one of its deliveries, and is dropped after the last. So all that is fetched is printed.

var (
	errHeldByOthers = errors.New("the group has records left that this member was not given within --timeout")
	errNotBegun     = errors.New("the group has no offset yet, and is not known to begin at the end")
)

func (c *consumer) checkShareFlags() error {
	switch given := c.cmd.Flags().Changed; {
	case given("from"):
		return cli.Usagef("--from does not go with a share group; set its share.auto.offset.reset, or use millrace group reset")
	case given("read-committed"), given("read-uncommitted"):
		return cli.Usagef("a share group's share.isolation.level decides which records it reads; set it with millrace config")
	}
	return nil
}

func (c *consumer) shareOptions() []kgo.Opt {
	options := []kgo.Opt{
		kgo.ShareGroup(c.group), kgo.ConsumeTopics(c.topic), kgo.KeepRetryableFetchErrors(), kgo.FetchMaxWait(idleAfter),
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
			if err := results.Error(); err != nil {
				c.unacknowledged.Store(&err)
			}
		}),
	}
	if c.count > 0 {
		// kgo cannot lower the number as --count nears. It then asks one broker at a time, so none may keep it waiting.
		options = append(options, kgo.ShareMaxRecords(1), kgo.ShareMaxRecordsStrict(), kgo.FetchMaxWait(50*time.Millisecond))
	}
	return options
}

// checkShareGroup fails if the name belongs to a group of another type, which kgo would try to join for ever.
func (c *consumer) checkShareGroup(ctx context.Context, admin *client.Client) error {
	const strictLimits = 2
	if err := admin.Require(ctx, kmsg.ShareFetch, strictLimits, "share groups"); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, checkInterval)
	defer cancel()
	listed, _ := admin.Admin.ListGroups(ctx) // a broker that is down need not be the group's coordinator
	if g, exists := listed[c.group]; exists && !strings.EqualFold(g.GroupType, shareProtocol) {
		return fmt.Errorf("group %q is a %s group, not a share group", c.group, strings.ToLower(g.GroupType))
	}
	return nil
}

// isShareGroup is false also if the cluster cannot tell.
func isShareGroup(ctx context.Context, admin *client.Client, name string) bool {
	described, _ := admin.Admin.DescribeShareGroups(ctx, name)
	g, answered := described[name]
	return answered && g.Err == nil
}

// accept prints what was fetched, and only then acknowledges it. It returns how many of the records count as progress.
// After an error nothing may poll again, for which kgo would accept the rest; leaving releases them.
func (c *consumer) accept(_ *client.Client, fetches kgo.Fetches) (taken int, err error) {
	var done []*kgo.Record
	for r := range fetches.RecordsAll() {
		delete(c.obstacles, r.Partition)
		if c.hasEnough() {
			break
		}
		c.printed++
		if err := c.print(r); err != nil {
			return 0, err
		}
		done = append(done, r)
		if c.positions.advance(r.Partition, r.Offset) || !c.exit {
			taken++
		}
	}
	if err := c.flush(); err != nil {
		return 0, err
	}
	for _, r := range done {
		r.Ack(kgo.AckAccept)
	}
	c.warnIfUnacknowledged()
	return taken, nil
}

func (c *consumer) warnIfUnacknowledged() {
	if err := c.unacknowledged.Swap(nil); err != nil {
		cli.Notef(c.cmd, "warning: some records may be delivered again: %v", c.groupError(*err))
	}
}

// finishIfDrained ends --exit once the group, through any of its members, is done with what was there at the start.
func (w *watch) finishIfDrained(ctx context.Context) {
	if w.reader.FlushAcks(ctx) != nil {
		return
	}
	progress, err := offsets.OfShareGroup(ctx, w.reader, w.group)
	if w.shareObstacle = err; err != nil {
		return
	}
	quiet := sync.OnceValue(func() bool { return w.staysQuiet(ctx) })
	atEnd := sync.OnceValue(func() bool { return w.beginsAtEnd(ctx) })
	for index, r := range w.positions.ranges {
		switch made, known := progress[kafka.Partition{Topic: w.topic, Index: index}]; {
		case !known:
			return
		case made.Start >= r.End, made.Lag == 0: // Kafka's start offset can be one write behind, and then only the lag tells
		case made.Start >= 0:
			w.shareObstacle = errHeldByOthers
			return
		case r.Start < r.End && !atEnd(): // then silence may be a slow broker's
			w.shareObstacle = errNotBegun
			return
		case !quiet():
			return
		}
	}
	w.positions.confirm(nil)
}

// beginsAtEnd is false also if the group's settings cannot be read.
func (w *watch) beginsAtEnd(ctx context.Context) bool {
	const key = "share.auto.offset.reset"
	req := kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: w.group, ConfigNames: []string{key},
	}}}
	resp, err := req.RequestWith(ctx, w.reader)
	if err != nil || len(resp.Resources) != 1 {
		return false
	}
	return slices.ContainsFunc(resp.Resources[0].Configs, func(c kmsg.DescribeConfigsResponseResourceConfig) bool {
		return c.Name == key && c.Value != nil && *c.Value == "latest"
	})
}

// staysQuiet reports whether no record has come for a while, though every partition has a member. Nothing else shows
// that a group has begun at the end, since Kafka stores where it began only with its first acknowledgement.
func (w *watch) staysQuiet(ctx context.Context) bool {
	described, _ := w.reader.Admin.DescribeShareGroups(ctx, w.group) // the next check asks again
	g := described[w.group]
	switch assigned := len(g.AssignedPartitions()[w.topic]); {
	case assigned < len(w.positions.ranges) || w.describeObstacles(0) != nil || w.reader.Unreachable() != nil:
		w.assignedSince = time.Time{}
		return false
	case w.assignedSince.IsZero():
		w.assignedSince = time.Now()
	}
	return min(time.Since(w.assignedSince), time.Since(w.lastRecord)) >= checkInterval
}

// leaveShareGroup sends the last acknowledgements, and releases what was not printed.
func (c *consumer) leaveShareGroup(ctx context.Context, reader *client.Client) error {
	err := reader.FlushAcks(ctx)
	if failed := c.unacknowledged.Load(); failed != nil {
		err = *failed
	}
	_ = reader.LeaveGroupContext(ctx) // if it fails, the locks and the session time out
	if err != nil {
		return fmt.Errorf("what was printed last is not acknowledged: %w", c.groupError(err))
	}
	return nil
}
