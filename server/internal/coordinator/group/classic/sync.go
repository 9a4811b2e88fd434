package classic

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Sync asks for a member's assignment. The leader's brings everyone's.
type Sync struct {
	Caller
	Generation int32
	// These are checked against the group's if they are set.
	ProtocolType, Protocol *string
	// Assignments are by member id. A member that is left out gets an empty one.
	Assignments map[string][]byte
	// Room is how many more bytes the broker has for members.
	Room int
}

// Synced answers a Sync.
type Synced struct {
	Err                    error
	ProtocolType, Protocol string
	Assignment             []byte
}

// Sync calls reply now, or when the leader's assignment has been saved.
func (g *Group) Sync(now time.Time, req Sync, reply func(Synced)) {
	m, err := g.current(req.Caller, req.Generation)
	switch {
	case err != nil:
		reply(Synced{Err: err})
		return
	case req.ProtocolType != nil && *req.ProtocolType != g.protocolType, req.Protocol != nil && *req.Protocol != g.protocol:
		reply(Synced{Err: kerr.InconsistentGroupProtocol})
		return
	case g.state == Preparing:
		reply(Synced{Err: kerr.RebalanceInProgress})
	case g.state == Stable:
		reply(g.share(m))
	case m == g.leader && !g.assigning && g.growthFrom(req.Assignments) > max(req.Room, 0):
		reply(Synced{Err: errNoRoom})
		return
	default:
		m.answerSync(Synced{Err: kerr.RebalanceInProgress}) // one that the client has given up on
		m.parkedSync = reply
		if m == g.leader && !g.assigning {
			g.assign(now, req.Assignments)
		}
	}
	g.markSynced(m)
	g.touch(now, m)
}

func (g *Group) growthFrom(assignments map[string][]byte) (bytes int) {
	for id, m := range g.members {
		bytes += len(assignments[id]) - len(m.assignment)
	}
	return bytes
}

func (g *Group) share(m *member) Synced {
	return Synced{ProtocolType: g.protocolType, Protocol: g.protocol, Assignment: m.assignment}
}

func (g *Group) assign(now time.Time, assignments map[string][]byte) {
	g.assigning = true
	generation := g.generation
	record := g.record(func(m *member) []byte { return assignments[m.id] })
	record.StateTimeMs = now.UnixMilli()
	g.save(record, func(now time.Time, err error) {
		if g.state != Completing || g.generation != generation {
			return
		}
		g.assigning = false
		for _, m := range g.bySeniority() {
			answer := Synced{Err: err}
			if err == nil {
				m.assignment = assignments[m.id]
				g.charge(m)
				answer = g.share(m)
			}
			if m.parkedSync != nil {
				m.answerSync(answer)
				g.touch(now, m)
			}
		}
		if err == nil {
			g.enter(now, Stable, "")
		} else {
			g.rebalance(now, "the assignment could not be saved")
		}
	})
}

// endSyncs drops those who never asked for their assignment, however well they heartbeat.
func (g *Group) endSyncs(now time.Time) {
	cause := fmt.Sprintf("dropped %d that did not sync in time", g.unsynced)
	for _, m := range g.bySeniority() {
		if m.unsynced {
			g.remove(m)
		}
	}
	g.rebalance(now, cause)
	g.endJoinsIfAllIn(now)
}
