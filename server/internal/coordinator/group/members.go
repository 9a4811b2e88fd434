package group

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (c *Coordinator) room() int { return int(c.opts.MaxMemberBytes - c.memberBytes.Load()) }

// checkTopicsKnown holds back the classic members of a consumer group while the names of their partitions
// cannot be looked up. They would seem to own none, and be told of none.
func (c *Coordinator) checkTopicsKnown(g *group) error {
	if g.kind() == Consumer && c.opts.Metadata.Blank() {
		return kerr.CoordinatorLoadInProgress
	}
	return nil
}

// Join answers a JoinGroup request. The coordinator sets req.Room.
func (c *Coordinator) Join(ctx context.Context, id string, req classic.Join) classic.Joined {
	answers := make(chan classic.Joined, 1)
	req.Room = c.room()
	s, err := c.updateStored(ctx, id, func(s *shard, g *group, now time.Time) error {
		if !g.exists() {
			if err := c.checkStateRoom(id); err != nil {
				return err
			}
		}
		if g.kind() == Consumer && g.members.Size() == 0 {
			s.downgradeLocked(g, now)
		}
		if err := c.checkTopicsKnown(g); err != nil {
			return err
		}
		g.members.Join(now, req, func(answer classic.Joined) { answers <- answer })
		return nil
	})
	var answer classic.Joined
	if err == nil {
		answer, err = await(ctx, s, answers)
	}
	if err != nil {
		return classic.JoinFailure(req.MemberID, err)
	}
	if errors.Is(answer.Err, classic.ErrLimit) {
		c.peerLog.Warn("refused a member", "group", errcode.Clip(id), "host", req.ClientHost, "error", answer.Err)
	}
	return answer
}

// Sync answers a SyncGroup request. The coordinator sets req.Room.
func (c *Coordinator) Sync(ctx context.Context, id string, req classic.Sync) classic.Synced {
	answers := make(chan classic.Synced, 1)
	req.Room = c.room()
	s, err := c.updateStored(ctx, id, func(_ *shard, g *group, now time.Time) error {
		if err := c.checkTopicsKnown(g); err != nil {
			return err
		}
		g.members.Sync(now, req, func(answer classic.Synced) { answers <- answer })
		return nil
	})
	var answer classic.Synced
	if err == nil {
		answer, err = await(ctx, s, answers)
	}
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		err = kerr.RebalanceInProgress // which clients know to expect here
	}
	if err != nil {
		return classic.Synced{Err: err}
	}
	if errors.Is(answer.Err, classic.ErrLimit) {
		c.peerLog.Warn("refused an assignment", "group", errcode.Clip(id), "error", answer.Err)
	}
	return answer
}

// Heartbeat answers a Heartbeat request.
func (c *Coordinator) Heartbeat(id string, caller classic.Caller, generation int32) error {
	err := c.updateNamed(id, func(g *group, now time.Time) error { return g.members.Heartbeat(now, caller, generation) })
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		return nil // sessions start afresh after the load, so the member may carry on
	}
	return err
}

// Leaver is one member in a LeaveGroup request, and the answer for it.
type Leaver struct {
	classic.Caller
	Reason string
	Err    error
}

// Leave sets each leaver's Err, unless the whole request fails.
func (c *Coordinator) Leave(ctx context.Context, id string, leavers []Leaver) error {
	_, err := c.updateStored(ctx, id, func(_ *shard, g *group, now time.Time) error {
		for i := range leavers {
			leavers[i].Err = g.members.Leave(now, leavers[i].Caller, leavers[i].Reason)
		}
		return nil
	})
	return err
}

// Description is a group of any type, as if it were a classic one.
type Description struct {
	classic.Description
	// Type is empty if there is no such group.
	Type Type
}

// Describe returns a group's state and members.
func (c *Coordinator) Describe(id string) (description Description, err error) {
	err = c.update(id, func(g *group, _ time.Time) error {
		description.State = classic.Dead
		if g.exists() {
			description = Description{g.members.Describe(), g.kind()}
		}
		return nil
	})
	return description, err
}

// Listing is a group in brief.
type Listing struct {
	ID, ProtocolType string
	Type             Type
	State            classic.State
}

func (g *group) listing() Listing {
	return Listing{g.id, g.members.ProtocolType(), g.kind(), g.members.State()}
}

// List returns the groups that are loaded, and an error too if some are not yet.
func (c *Coordinator) List() ([]Listing, error) {
	shards, err := c.shards.Loaded()
	var listings []Listing
	for _, s := range shards {
		s.mu.Lock()
		for _, g := range s.groups {
			listings = append(listings, g.listing())
		}
		s.mu.Unlock()
	}
	return listings, err
}
