package quorum

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/health"
)

// NoLeader is the leader of a quorum that has none in reach.
const NoLeader = -1

// Status is the quorum as one node or command sees it.
type Status struct {
	Leader int32         `json:"leader"`
	Voters []VoterStatus `json:"voters"` // by their ids
	// Own is the voter of the node that looks, if it has one, and is meant to vote.
	Own *VoterStatus `json:"-"`
}

// VoterStatus is one voter, or a node that is meant to be one.
type VoterStatus struct {
	Node    int32  `json:"node"` // or config.UnknownNode
	Address string `json:"address,omitempty"`
	State   State  `json:"state"`
	// Member says that its vote is needed for a majority.
	Member bool `json:"member"`
	// Behind is how many entries it has applied fewer than the leader, and Bytes the size of its database.
	Behind  uint64 `json:"behind"`
	Bytes   int64  `json:"bytes"`
	Problem string `json:"problem,omitempty"`
}

// Works reports whether there is a leader, and a majority of the members for it.
func (s Status) Works() bool {
	lead := 0
	for _, v := range s.Voters {
		if v.State.Votes() {
			lead++
		} else if v.Member {
			lead--
		}
	}
	return s.Leader != NoLeader && lead > 0
}

// Health is the status in brief.
func (s Status) Health() health.Quorum {
	brief := health.Quorum{Leader: s.Leader, Voters: len(s.Voters)}
	for _, v := range s.Voters {
		if v.State.Votes() {
			brief.Voting++
		} else {
			brief.Trouble = append(brief.Trouble, "voter "+v.String())
		}
	}
	return brief
}

func (s Status) String() string {
	var voters []string
	for _, v := range s.Voters {
		voters = append(voters, v.String())
	}
	return strings.Join(voters, "; ")
}

func (v VoterStatus) String() string {
	if v.Problem != "" {
		return fmt.Sprintf("%s is %s (%s)", v.Name(), v.State, v.Problem)
	}
	return fmt.Sprintf("%s is %s", v.Name(), v.State)
}

// Name is the voter's id, or its address while that is not known.
func (v VoterStatus) Name() string {
	if v.Node == config.UnknownNode {
		return v.Address
	}
	return strconv.Itoa(int(v.Node))
}

// Status goes by the members that the voters know of. While none knows any, it goes by those that are listed.
func (s Survey) Status(listed []config.Voter) Status {
	best := s.best().Report
	status := Status{Leader: NoLeader}
	if best.State == Leader {
		status.Leader = best.Node
	}
	members := best.Members
	if len(members) == 0 {
		for _, v := range listed {
			members = append(members, Member{Node: v.ID, Address: v.Address})
		}
	}
	for _, m := range members {
		status.Voters = append(status.Voters, s.describe(m, best.Applied))
	}
	for _, node := range best.Roster {
		if !slices.ContainsFunc(members, func(m Member) bool { return m.Node == node }) {
			status.Voters = append(status.Voters, VoterStatus{Node: node, State: Awaited})
		}
	}
	slices.SortStableFunc(status.Voters, func(a, b VoterStatus) int { return cmp.Compare(a.Node, b.Node) })
	return status
}

func (s Survey) describe(m Member, applied uint64) VoterStatus {
	v := VoterStatus{Node: m.Node, Address: m.Address, Member: !m.Learner, State: Unreachable}
	for _, seen := range s {
		switch r := seen.Report; {
		case seen.Err != nil && seen.Address == m.Address:
			v.Problem = seen.Err.Error()
		case seen.Err == nil && (r.Node == m.Node || m.Node == config.UnknownNode && seen.Address == m.Address):
			v.Node, v.State, v.Bytes, v.Behind, v.Problem = r.Node, r.State, r.Bytes, applied-min(r.Applied, applied), r.Waiting
			return v
		}
	}
	return v
}
