package group

import (
	"cmp"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/server/internal/group/membership"
)

// Position is a group and its committed offsets, ordered by partition.
type Position struct {
	Listing
	Members int
	Offsets []Offset
}

// Positions returns the loaded groups in order of id, those with members first. It
// stops once the groups and their offsets number limit, and says how many groups are left.
func (c *Coordinator) Positions(limit int) (positions []Position, left int) {
	listings, _ := c.List() // what is still loading comes next time
	idle := func(l Listing) int {
		if l.State == membership.Empty {
			return 1
		}
		return 0
	}
	slices.SortFunc(listings, func(a, b Listing) int { return cmp.Or(idle(a)-idle(b), cmp.Compare(a.ID, b.ID)) })
	for i, listing := range listings {
		if limit <= 0 {
			return positions, len(listings) - i
		}
		if position, err := c.Position(listing.ID); err == nil { // otherwise it has just moved to another broker
			positions = append(positions, position)
			limit -= 1 + len(position.Offsets)
		}
	}
	return positions, 0
}

// Position returns one group's.
func (c *Coordinator) Position(id string) (position Position, err error) {
	_, err = c.update(id, func(g *group, _ time.Time) error {
		position = Position{Listing: Listing{id, g.members.ProtocolType(), g.members.State()}, Members: g.members.Size()}
		return nil
	})
	if err == nil {
		position.Offsets, err = c.Fetch(id, nil, false)
	}
	return position, err
}
