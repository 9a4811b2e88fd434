package group

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/late"
)

// Sender is where a heartbeat comes from.
type Sender interface {
	Origin() late.Conn
	// ReserveMatching waits for the memory to compile an expression.
	ReserveMatching(regex string) error
	SeesTopic(name string) bool
}

// Beat answers the heartbeat of a member of a consumer or share group.
func (c *Coordinator) Beat(ctx context.Context, id string, req *modern.Heartbeat, sender Sender) (modern.Standing, error) {
	var standing modern.Standing
	if strings.TrimSpace(id) == "" {
		return standing, errcode.New(kerr.InvalidRequest, "the group id is empty")
	}
	if err := req.Check(&c.opts.Modern); err != nil {
		return standing, err
	}
	s, id, err := c.shardFor(id)
	if err != nil {
		return standing, err
	}
	if c.opts.Metadata.Blank() { // which would look as if all its topics were gone
		return standing, kerr.CoordinatorLoadInProgress
	}
	var unmatched string
	beat := func(g *group, now time.Time) error {
		if err := c.connections.admitHeartbeat(id, req, sender.Origin()); err != nil {
			return err
		}
		members, err := s.modernLocked(g, now, req.Kind, req.Joins())
		if err != nil {
			return err
		}
		if unmatched = members.Unmatched(now, req); unmatched != "" {
			return nil
		}
		if standing, err = members.Beat(now, req); err == nil {
			s.adoptLocked(g, members)
		}
		return err
	}
	if err = s.updateStored(ctx, id, beat); err == nil && unmatched != "" {
		if err = sender.ReserveMatching(unmatched); err != nil {
			return standing, errcode.New(kerr.CoordinatorNotAvailable, "%v", err)
		}
		if req.Matches, err = (catalog{c.opts.Metadata}).match(unmatched, sender.SeesTopic); err == nil {
			err = s.updateStored(ctx, id, beat)
		}
	}
	if errors.Is(err, classic.ErrLimit) {
		c.peerLog.Warn("refused a member", "group", errcode.Clip(id), "host", req.ClientHost, "error", err)
	}
	if standing.Starved {
		c.peerLog.Warn("left topics of a group unassigned: the memory for members is used up", "group", errcode.Clip(id))
	}
	return standing, err
}

// Details returns a consumer or share group as an operator sees it.
func (c *Coordinator) Details(id string, kind modern.Kind) (details modern.Details, err error) {
	err = c.updateNamed(id, func(g *group, _ time.Time) error {
		members, err := g.ofKind(kind)
		if err == nil {
			details = members.Details()
		}
		return err
	})
	return details, err
}

// AllowFetch says whether a caller that names itself as a member may read a group's offsets.
func (c *Coordinator) AllowFetch(id, memberID string, epoch int32) error {
	err := c.update(id, func(g *group, _ time.Time) error {
		if g.kind() != Consumer {
			return nil
		}
		return g.modern().AllowFetch(memberID, epoch)
	})
	return err
}
