package groupcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/offsets"
	"github.com/millrace-broker/millrace/internal/kafka"
)

// readGroups returns the groups that could be read, without their lag, and an error for the others.
func readGroups(ctx context.Context, c *client.Client, names []string) ([]group, error) {
	return client.RetryCoordinator(ctx, func() ([]group, error) {
		r := reading{c: c, unknown: slices.Compact(slices.Sorted(slices.Values(names)))}
		// Each request describes groups of one type, and says of the others that it has not found them.
		for _, describe := range []func(context.Context){r.describeClassic, r.describeConsumers, r.describeShares, r.listOthers} {
			if len(r.unknown) > 0 {
				describe(ctx)
			}
		}
		for _, name := range r.unknown {
			r.errs = append(r.errs, groupError(name, kerr.GroupIDNotFound, ""))
		}
		slices.SortFunc(r.groups, func(a, b group) int { return strings.Compare(a.Name, b.Name) })
		r.addOffsets(ctx)
		return r.groups, errors.Join(r.errs...)
	})
}

// reading is one attempt to read groups.
type reading struct {
	c       *client.Client
	unknown []string // the groups whose type has yet to be found
	groups  []group
	errs    []error
}

// take returns the unknown groups, for a request that puts back those that it does not find.
func (r *reading) take() (names []string) {
	names, r.unknown = r.unknown, nil
	return names
}

// note files the answer about one group.
func (r *reading) note(g group, err error) {
	switch {
	case err == nil:
		r.groups = append(r.groups, g)
	case errors.Is(err, kerr.GroupIDNotFound),
		errors.Is(err, kerr.UnsupportedVersion),       // Kafka 3.9 advertises ConsumerGroupDescribe, and refuses it
		errors.Is(err, kerr.TopicAuthorizationFailed): // a listing still tells something of the group
		r.unknown = append(r.unknown, g.Name)
	default:
		r.errs = append(r.errs, fmt.Errorf("group %q: %w", g.Name, err))
	}
}

// serves reports whether the cluster knows a request. If that cannot be learned, the unknown groups are given up.
func (r *reading) serves(ctx context.Context, key kmsg.Key) bool {
	served, err := r.c.Serves(ctx, key, 0)
	if err != nil {
		r.errs, r.unknown = append(r.errs, err), nil
	}
	return served
}

func (r *reading) describeClassic(ctx context.Context) {
	names := r.take()
	described, err := r.c.Admin.DescribeGroups(ctx, names...)
	switch {
	case err != nil && len(names) == 1:
		r.errs = append(r.errs, groupError(names[0], err, ""))
	case err != nil && len(described) == 0:
		r.errs = append(r.errs, client.Refusal(err, ""))
	default:
		r.errs = append(r.errs, err)
	}
	for _, d := range described.Sorted() {
		if d.Err == nil && d.State == "Dead" { // before version 6
			d.Err = kerr.GroupIDNotFound
		}
		r.note(classicGroup(d), client.Refusal(d.Err, d.ErrMessage))
	}
}

func classicGroup(d kadm.DescribedGroup) group {
	g := group{
		Name: d.Group, Type: classicType, State: d.State, ProtocolType: d.ProtocolType, Assignor: d.Protocol,
		Coordinator: d.Coordinator.NodeID, Members: []member{},
	}
	for _, m := range d.Members {
		var held []kafka.Partition
		if assigned, ok := m.Assigned.AsConsumer(); ok {
			for _, topic := range assigned.Topics {
				held = appendPartitions(held, topic.Topic, topic.Partitions)
			}
		}
		g.add(member{ID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, Host: m.ClientHost}, held)
	}
	if d.ProtocolType == consumerType {
		g.wholeTopics = d.JoinTopics()
	}
	return g
}

func (r *reading) describeConsumers(ctx context.Context) {
	if !r.serves(ctx, kmsg.ConsumerGroupDescribe) {
		return
	}
	for _, shard := range r.c.RequestSharded(ctx, &kmsg.ConsumerGroupDescribeRequest{Groups: r.take()}) {
		if shard.Err != nil {
			r.errs = append(r.errs, fmt.Errorf("describe consumer groups: %w", client.Refusal(shard.Err, "")))
			continue
		}
		for _, d := range shard.Resp.(*kmsg.ConsumerGroupDescribeResponse).Groups {
			r.note(consumerGroup(d, shard.Meta.NodeID), client.RefusalOf(d.ErrorCode, d.ErrorMessage))
		}
	}
}

func consumerGroup(d kmsg.ConsumerGroupDescribeResponseGroup, coordinator int32) group {
	g := group{
		Name: d.Group, Type: consumerType, State: d.State, ProtocolType: consumerType, Assignor: d.AssignorName,
		Epoch: &d.Epoch, AssignmentEpoch: &d.AssignmentEpoch, Coordinator: coordinator, Members: []member{},
	}
	for _, m := range d.Members {
		var held []kafka.Partition
		for _, topic := range m.Assignment.TopicPartitions {
			held = appendPartitions(held, topic.Topic, topic.Partitions)
		}
		g.add(member{ID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, Host: m.ClientHost, Epoch: &m.MemberEpoch}, held)
		g.wholeTopics = append(g.wholeTopics, m.SubscribedTopics...)
		for _, topic := range m.TargetAssignment.TopicPartitions { // which has those that a regular expression matches
			g.wholeTopics = append(g.wholeTopics, topic.Topic)
		}
	}
	g.sortMembers()
	return g
}

func (r *reading) describeShares(ctx context.Context) {
	if !r.serves(ctx, kmsg.ShareGroupDescribe) {
		return
	}
	for _, shard := range r.c.RequestSharded(ctx, &kmsg.ShareGroupDescribeRequest{GroupIDs: r.take()}) {
		if shard.Err != nil {
			r.errs = append(r.errs, fmt.Errorf("describe share groups: %w", client.Refusal(shard.Err, "")))
			continue
		}
		for _, d := range shard.Resp.(*kmsg.ShareGroupDescribeResponse).Groups {
			r.note(shareGroup(d, shard.Meta.NodeID), client.RefusalOf(d.ErrorCode, d.ErrorMessage))
		}
	}
}

func shareGroup(d kmsg.ShareGroupDescribeResponseGroup, coordinator int32) group {
	g := group{
		Name: d.GroupID, Type: shareType, State: d.GroupState, ProtocolType: shareType, Assignor: d.Assignor,
		Epoch: &d.GroupEpoch, AssignmentEpoch: &d.AssignmentEpoch, Coordinator: coordinator, Members: []member{},
	}
	for _, m := range d.Members {
		var held []kafka.Partition
		for _, topic := range m.Assignment.TopicPartitions {
			held = appendPartitions(held, topic.Topic, topic.Partitions)
		}
		g.add(member{ID: m.MemberID, ClientID: m.ClientID, Host: m.ClientHost, Epoch: &m.MemberEpoch}, held)
		g.wholeTopics = append(g.wholeTopics, m.SubscribedTopicNames...)
	}
	g.sortMembers()
	return g
}

// listOthers finds, without their members, Kafka's streams groups and those that read a topic hidden from the caller.
func (r *reading) listOthers(ctx context.Context) {
	listed, _ := r.c.Admin.ListGroups(ctx) // the coordinators have answered, and another broker's failure does not matter
	for _, name := range r.take() {
		l, found := listed[name]
		if !found {
			r.unknown = append(r.unknown, name)
			continue
		}
		r.groups = append(r.groups, group{
			Name: name, Type: cmp.Or(strings.ToLower(l.GroupType), classicType), State: l.State, ProtocolType: l.ProtocolType,
			Coordinator: l.Coordinator,
		})
	}
}

// addOffsets drops the groups whose offsets cannot be read.
func (r *reading) addOffsets(ctx context.Context) {
	var committing []string
	for _, g := range r.groups {
		if g.Type != shareType {
			committing = append(committing, g.Name)
		}
	}
	committed := r.c.Admin.FetchManyOffsets(ctx, committing...)
	var read []group
	for _, g := range r.groups {
		var err error
		if g.Type == shareType {
			err = g.addProgress(ctx, r.c)
		} else {
			err = g.addCommitted(committed[g.Name])
		}
		if err != nil {
			r.errs = append(r.errs, err)
			continue
		}
		g.Partitions = inOrder(g.found)
		// Only a stable group tells its subscriptions. Clients that assign themselves partitions may want only some.
		if len(g.wholeTopics) == 0 && g.ProtocolType == consumerType {
			g.wholeTopics = g.topics()
		}
		slices.Sort(g.wholeTopics)
		g.wholeTopics = slices.Compact(g.wholeTopics)
		read = append(read, g)
	}
	r.groups = read
}

func (g *group) addCommitted(committed kadm.FetchOffsetsResponse) error {
	if err := cmp.Or(committed.Err, committed.Fetched.Error()); err != nil {
		return groupError(g.Name, err, "")
	}
	committed.Fetched.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 {
			g.edit(kafka.Partition{Topic: o.Topic, Index: o.Partition}, func(p *partition) { p.Offset = &o.At })
		}
	})
	return nil
}

func (g *group) addProgress(ctx context.Context, c *client.Client) error {
	progress, err := offsets.OfShareGroup(ctx, c, g.Name)
	if err != nil {
		return fmt.Errorf("group %q: %w", g.Name, err)
	}
	for key, made := range progress {
		g.edit(key, func(p *partition) {
			if made.Start >= 0 {
				p.Offset = &made.Start
			}
			if made.Lag >= 0 {
				p.Lag = &made.Lag
			}
		})
	}
	return nil
}

func appendPartitions(to []kafka.Partition, topic string, indexes []int32) []kafka.Partition {
	for _, index := range indexes {
		to = append(to, kafka.Partition{Topic: topic, Index: index})
	}
	return to
}
