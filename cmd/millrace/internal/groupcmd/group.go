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

// The types of group that are described in full. The latter two are also the protocol types of their members.
const (
	classicType  = "classic"
	consumerType = "consumer"
	shareType    = "share"
)

// group is what the cluster says of one group. In JSON, a figure that is not known is null.
type group struct {
	Name         string `json:"group"`
	Type         string `json:"type"`
	State        string `json:"state"`
	ProtocolType string `json:"protocolType"`
	Assignor     string `json:"assignor"`
	// A classic group has no epochs.
	Epoch           *int32      `json:"epoch,omitempty"`
	AssignmentEpoch *int32      `json:"assignmentEpoch,omitempty"`
	Coordinator     int32       `json:"coordinator"`
	Lag             *int64      `json:"lag"`
	Members         []member    `json:"members"` // nil if they are not known
	Partitions      []partition `json:"partitions"`

	// found becomes Partitions once the group has been read.
	found map[kafka.Partition]partition
	// wholeTopics are those of which the group is to read every partition.
	wholeTopics []string
}

type member struct {
	ID         string  `json:"memberId"`
	InstanceID *string `json:"instanceId"`
	ClientID   string  `json:"clientId"`
	Host       string  `json:"host"`
	Partitions int     `json:"partitions"`
	Epoch      *int32  `json:"epoch,omitempty"`
}

// partition is one that a group has an offset in, that a member holds, or that belongs to one of its wholeTopics.
type partition struct {
	kafka.Partition
	Offset   *int64 `json:"offset"`
	End      *int64 `json:"end"`
	Lag      *int64 `json:"lag"`
	MemberID string `json:"memberId,omitempty"`
	// MemberIDs takes the place of MemberID in a share group.
	MemberIDs []string `json:"memberIds,omitempty"`
	reader    string
}

// add adds a member with the partitions that it holds.
func (g *group) add(m member, held []kafka.Partition) {
	m.Partitions = len(held)
	g.Members = append(g.Members, m)
	for _, key := range held {
		g.edit(key, func(p *partition) {
			p.reader = fmt.Sprint(m.ClientID, " ", m.Host)
			if g.Type != shareType {
				p.MemberID = m.ID
				return
			}
			p.MemberIDs = append(p.MemberIDs, m.ID)
			if len(p.MemberIDs) > 1 {
				p.reader = fmt.Sprint(len(p.MemberIDs), " members")
			}
		})
	}
}

func (g *group) sortMembers() {
	slices.SortFunc(g.Members, func(a, b member) int { return cmp.Compare(a.ID, b.ID) })
	for _, p := range g.found {
		slices.Sort(p.MemberIDs)
	}
}

func (g *group) edit(key kafka.Partition, change func(*partition)) {
	if g.found == nil {
		g.found = map[kafka.Partition]partition{}
	}
	p := g.found[key]
	change(&p)
	g.found[key] = p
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
	if g.Members == nil && (g.Type == consumerType || g.Type == shareType) { // the broker hides them for a topic's sake
		return false
	}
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
			p.End, p.Lag = &r.End, groups[i].lagIn(*p, r)
			if p.Lag == nil {
				complete = false
				continue
			}
			total += *p.Lag
			counted = true
		}
		if counted && complete {
			groups[i].Lag = &total
		}
	}
	return err
}

// lagIn returns nil if a share group has yet to choose where it begins.
func (g group) lagIn(p partition, r offsets.Range) *int64 {
	switch {
	case p.Lag != nil: // a share group's, which leaves out the records that it is done with
		return p.Lag
	case p.Offset != nil:
		return new(max(0, r.End-*p.Offset))
	case g.Type == shareType && r.Start < r.End:
		return nil
	}
	return new(r.End - r.Start)
}
