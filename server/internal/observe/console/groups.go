package console

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

const errNoGroup = notFoundError("There is no such group.")

type groupName struct {
	ID string `json:"id"`
	// EscapedID is for links: JSON would change an id that is not UTF-8.
	EscapedID string `json:"escapedId"`
}

func nameOf(id string) groupName { return groupName{ID: id, EscapedID: url.QueryEscape(id)} }

type groupRow struct {
	groupName
	totalLag
	Type    group.Type    `json:"type"`
	State   classic.State `json:"state"`
	Members int           `json:"members"`
	// Omitted reports that the groups before it on the page have too many partitions for it to be looked at.
	Omitted bool `json:"omitted,omitempty"`
}

type groupsPage struct {
	Groups          list[groupRow] `json:"groups"`
	Loading         bool           `json:"loading"`
	GroupsElsewhere bool           `json:"groupsElsewhere"`
}

type groupPage struct {
	Summary      groupRow        `json:"summary"`
	Coordinator  int32           `json:"coordinator"`
	ProtocolType string          `json:"protocolType"`
	Protocol     string          `json:"protocol"`
	Offsets      list[offsetRow] `json:"offsets"`
	Members      list[memberRow] `json:"members"`
}

// listGroups returns the wanted groups in order of id, and whether others are still to be loaded.
func (v view) listGroups(wanted func(id string) bool) (listings []group.Listing, loading bool) {
	listings, err := v.Groups.List()
	listings = slices.DeleteFunc(listings, func(l group.Listing) bool { return !wanted(l.ID) || !v.caller.SeesGroup(l.ID) })
	slices.SortFunc(listings, func(a, b group.Listing) int { return strings.Compare(a.ID, b.ID) })
	return listings, err != nil
}

// groupsElsewhere reports whether some groups are not this broker's to coordinate.
func (b *Broker) groupsElsewhere() bool {
	topic := b.Metadata.Topic(metadata.OffsetsTopic)
	return topic != nil && slices.ContainsFunc(topic.Partitions, func(p *metadata.Partition) bool { return p.Leader != b.ID })
}

func (v view) groups(r *http.Request) (groupsPage, error) {
	listings, loading := v.listGroups(searchOf(r))
	rows := make([]groupRow, len(listings))
	for i, listing := range listings {
		rows[i] = groupRow{groupName: nameOf(listing.ID), Type: listing.Type, State: listing.State}
	}
	v.sortByLag(rows, r.FormValue("sort"))
	shown := pageOf(rows, r.FormValue("page"), rowsPerPage)
	ids := make([]string, len(shown.Rows))
	for i, row := range shown.Rows {
		ids[i] = row.ID
	}
	measured := v.lagsOf(ids...)
	for i := range shown.Rows {
		row := &shown.Rows[i]
		if i < len(measured) {
			row.Members, row.totalLag = measured[i].Members, totalOf(measured[i])
		} else {
			row.Omitted = true
		}
	}
	return groupsPage{Groups: shown, Loading: loading, GroupsElsewhere: v.groupsElsewhere()}, nil
}

// sortByLag is the one thing in the console that has every group measured.
func (v view) sortByLag(rows []groupRow, order string) {
	if order != "lag" && order != "time" {
		return
	}
	groups, _ := v.Lag.Read()
	totals := make(map[string]totalLag, len(groups))
	for _, g := range v.withoutHiddenTopics(groups) {
		totals[g.ID] = totalOf(g)
	}
	for i := range rows {
		rows[i].totalLag = totals[rows[i].ID]
	}
	slices.SortStableFunc(rows, func(a, b groupRow) int {
		if order == "time" {
			return cmp.Compare(b.seconds(), a.seconds())
		}
		return cmp.Compare(b.Lag, a.Lag)
	})
}

func (v view) group(r *http.Request) (groupPage, error) {
	id := r.FormValue("id")
	data := groupPage{Summary: groupRow{groupName: nameOf(id)}}
	if !v.caller.SeesGroup(id) {
		return data, errNoGroup
	}
	description, err := v.Groups.Describe(id)
	data.Coordinator = v.leaderOf(v.Metadata.Partition(kafka.Partition{Topic: metadata.OffsetsTopic, Index: v.Groups.PartitionOf(id)}))
	switch {
	case description.State == classic.Dead || errors.Is(err, kerr.InvalidGroupID) || v.Metadata.Topic(metadata.OffsetsTopic) == nil:
		return data, errNoGroup
	case data.Coordinator != v.ID:
		return data, nil
	case err != nil:
		return data, errors.New("this broker has not loaded the group yet")
	}
	measured := v.lagsOf(id)[0]
	data.Summary.State, data.Summary.Members, data.Summary.totalLag = description.State, len(description.Members), totalOf(measured)
	data.Summary.Type, data.ProtocolType, data.Protocol = description.Type, description.ProtocolType, description.Protocol
	data.Offsets = pageOf(offsetRows(measured), r.FormValue("page"), rowsPerPage)
	data.Members = pageOf(memberRows(description.Description, data.Offsets.Rows), r.FormValue("members"), rowsPerPage)
	return data, nil
}
