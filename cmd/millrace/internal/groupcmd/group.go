package groupcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/offsets"
)

// group is what the cluster says of one group. In JSON, a figure that is not known is null.
type group struct {
	Name         string      `json:"group"`
	State        string      `json:"state"`
	ProtocolType string      `json:"protocolType"`
	Assignor     string      `json:"assignor"`
	Coordinator  int32       `json:"coordinator"`
	Lag          *int64      `json:"lag"`
	Members      []member    `json:"members"`
	Partitions   []partition `json:"partitions"`
	// wholeTopics are those of which the group is to read every partition.
	wholeTopics []string
}

type member struct {
	ID         string  `json:"memberId"`
	InstanceID *string `json:"instanceId"`
	ClientID   string  `json:"clientId"`
	Host       string  `json:"host"`
	Partitions int     `json:"partitions"`
}

// partition is one that a group has an offset in, that a member holds, or that belongs to one of its wholeTopics.
type partition struct {
	kafka.Partition
	Offset   *int64 `json:"offset"`
	End      *int64 `json:"end"`
	Lag      *int64 `json:"lag"`
	MemberID string `json:"memberId,omitempty"`
	reader   string
}

// readGroups returns the groups that could be read, without their lag, and an error for the others.
func readGroups(ctx context.Context, c *client.Client, names []string) ([]group, error) {
	return client.RetryCoordinator(ctx, func() ([]group, error) { return readOnce(ctx, c, names) })
}

func readOnce(ctx context.Context, c *client.Client, names []string) ([]group, error) {
	described, err := c.Admin.DescribeGroups(ctx, names...)
	if err != nil && len(described) == 0 {
		if len(names) == 1 {
			return nil, groupError(names[0], err, "")
		}
		return nil, client.Refusal(err, "")
	}
	errs := []error{err}
	var groups []group
	committed := c.Admin.FetchManyOffsets(ctx, described.Names()...)
	for _, d := range described.Sorted() {
		fetched := committed[d.Group]
		switch err := cmp.Or(d.Err, fetched.Err, fetched.Fetched.Error()); {
		case err != nil:
			errs = append(errs, groupError(d.Group, err, d.ErrMessage))
		case d.State == "Dead" && len(fetched.Fetched) == 0:
			errs = append(errs, groupError(d.Group, kerr.GroupIDNotFound, ""))
		default:
			groups = append(groups, newGroup(d, fetched.Fetched))
		}
	}
	return groups, errors.Join(errs...)
}

func newGroup(d kadm.DescribedGroup, committed kadm.OffsetResponses) group {
	g := group{
		Name: d.Group, State: d.State, ProtocolType: d.ProtocolType, Assignor: d.Protocol, Coordinator: d.Coordinator.NodeID,
		Members: []member{},
	}
	found := make(map[kafka.Partition]partition)
	for _, m := range d.Members {
		held := assignment(m)
		for _, p := range held {
			found[p] = partition{MemberID: m.MemberID, reader: fmt.Sprint(m.ClientID, " ", m.ClientHost)}
		}
		g.Members = append(g.Members, member{m.MemberID, m.InstanceID, m.ClientID, m.ClientHost, len(held)})
	}
	committed.Each(func(o kadm.OffsetResponse) {
		if key := (kafka.Partition{Topic: o.Topic, Index: o.Partition}); o.At >= 0 {
			p := found[key]
			p.Offset = &o.At
			found[key] = p
		}
	})
	g.Partitions = inOrder(found)
	if d.ProtocolType == "consumer" { // clients that assign themselves partitions may want only some
		g.wholeTopics = d.JoinTopics()
		if len(g.wholeTopics) == 0 { // only a stable group tells its subscriptions
			g.wholeTopics = g.topics()
		}
	}
	return g
}

func assignment(m kadm.DescribedGroupMember) (held []kafka.Partition) {
	if assigned, ok := m.Assigned.AsConsumer(); ok {
		for _, topic := range assigned.Topics {
			for _, index := range topic.Partitions {
				held = append(held, kafka.Partition{Topic: topic.Topic, Index: index})
			}
		}
	}
	return held
}

func (g group) topics() []string {
	names := make([]string, len(g.Partitions))
	for i, p := range g.Partitions {
		names[i] = p.Topic
	}
	return slices.Compact(names)
}

// listTopics describes the topics that the groups read. Those that the caller may not describe have no entry.
func listTopics(ctx context.Context, c *client.Client, groups ...group) (kadm.TopicDetails, error) {
	var names []string
	for _, g := range groups {
		names = append(append(names, g.topics()...), g.wholeTopics...)
	}
	if len(names) == 0 {
		return nil, nil
	}
	slices.Sort(names)
	topics, err := c.Admin.ListTopics(ctx, slices.Compact(names)...)
	if errors.Is(err, kerr.TopicAuthorizationFailed) { // kadm then returns no topic, but a full listing leaves out only the forbidden ones
		topics, err = c.Admin.ListTopicsWithInternal(ctx)
	}
	return topics, client.Refusal(err, "")
}

// existing returns those of the groups' partitions that have not been deleted.
func existing(topics kadm.TopicDetails, groups ...group) []kadm.PartitionDetail {
	details := make(map[kafka.Partition]kadm.PartitionDetail)
	for _, g := range groups {
		for _, p := range g.Partitions {
			if detail, ok := topics[p.Topic].Partitions[p.Index]; ok {
				details[p.Partition] = detail
			}
		}
	}
	return slices.Collect(maps.Values(details))
}

// addUncommitted adds the partitions that the group is to read, though it has no offset there and no member holds them.
func (g *group) addUncommitted(topics kadm.TopicDetails) {
	found := make(map[kafka.Partition]partition)
	for _, name := range g.wholeTopics {
		for index := range topics[name].Partitions {
			found[kafka.Partition{Topic: name, Index: index}] = partition{}
		}
	}
	for _, p := range g.Partitions {
		found[p.Partition] = p
	}
	g.Partitions = inOrder(found)
}

// allListed reports whether topics has an entry for each that the group reads.
func (g group) allListed(topics kadm.TopicDetails) bool {
	return !slices.ContainsFunc(slices.Concat(g.topics(), g.wholeTopics), func(name string) bool {
		_, listed := topics[name]
		return !listed
	})
}

func inOrder(found map[kafka.Partition]partition) []partition {
	partitions := make([]partition, 0, len(found))
	for _, key := range offsets.Sorted(found) {
		p := found[key]
		p.Partition = key
		partitions = append(partitions, p)
	}
	return partitions
}

// addLag fills in what can be learned. A group with a partition whose end is not known has no total, as that would be too low.
func addLag(ctx context.Context, c *client.Client, groups []group) error {
	topics, err := listTopics(ctx, c, groups...)
	if err != nil {
		return err
	}
	for i := range groups {
		groups[i].addUncommitted(topics)
	}
	ranges, err := offsets.Query{Partitions: existing(topics, groups...)}.Ranges(ctx, c)
	for i := range groups {
		total, counted, complete := int64(0), false, groups[i].allListed(topics)
		for j := range groups[i].Partitions {
			p := &groups[i].Partitions[j]
			r, known := ranges[p.Partition]
			if !known {
				complete = complete && err == nil
				continue
			}
			next := cmp.Or(p.Offset, &r.Start)
			p.End, p.Lag = &r.End, new(max(0, r.End-*next))
			total += *p.Lag
			counted = true
		}
		if counted && complete {
			groups[i].Lag = &total
		}
	}
	return err
}
