package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// A group changes its type by storing the new records before it removes the old ones. A load goes by the later.

// NotOfType is the error for a group that does not exist, or is of another type than a request is for.
func NotOfType(wanted, actual Type) error {
	if actual == "" {
		return errcode.New(kerr.GroupIDNotFound, "there is no such group")
	}
	return errcode.New(kerr.GroupIDNotFound, "the group is a %s group, not a %s group", actual, wanted)
}

func (g *group) ofKind(kind modern.Kind) (*modern.Group, error) {
	switch {
	case g.kind() == Type(kind):
		return g.modern(), nil
	case g.exists():
		return nil, NotOfType(Type(kind), g.kind())
	default:
		return nil, NotOfType(Type(kind), "")
	}
}

// modernLocked returns a group's members if they are of a kind. With create it may return new
// ones, to take the place of classic ones; nothing changes until those are adopted.
func (s *shard) modernLocked(g *group, now time.Time, kind modern.Kind, create bool) (*modern.Group, error) {
	rules := &s.c.opts.Modern
	switch {
	case create && !g.exists():
		return modern.New(rules, now, g.id, kind), s.c.checkStateRoom(g.id)
	case create && kind == modern.Consumer && g.kind() == Classic:
		return modern.Upgrade(rules, now, g.id, g.classic())
	default:
		return g.ofKind(kind)
	}
}

// adoptLocked makes what modernLocked has returned the group's members.
func (s *shard) adoptLocked(g *group, members *modern.Group) {
	former := g.classic()
	if former == nil {
		return
	}
	if former.Size() > 0 {
		s.c.opts.Logger.Info("upgraded a group to the consumer protocol", "group", errcode.Clip(g.id), "members", former.Size())
	}
	former.Disband()
	mayBeRecorded := g.recorded || g.writes > 0 || !g.backlog.empty()
	g.members, g.recorded = members, false
	s.collectModernLocked(g, members.TakeOutput())
	if key, err := (coordrecord.GroupKey{Group: g.id}).Encode(); err == nil && mayBeRecorded {
		g.backlog.add(statelog.Record{Key: key})
	}
}

// downgradeLocked makes a classic group of a consumer group that is empty or has only classic members.
func (s *shard) downgradeLocked(g *group, now time.Time) {
	former := g.modern()
	record := former.AsClassic()
	stored, err := groupRecord(g.id, record)
	if err != nil || stored.Size() > s.log.MaxEntryBytes() { // its members are served well enough as they are
		return
	}
	s.collectModernLocked(g, former.TakeOutput())
	g.backlog.add(stored)
	former.Erase()
	s.collectModernLocked(g, former.TakeOutput())
	g.members, g.recorded = classic.Restore(&s.c.opts.Rules, now, record), true
	if former.Size() > 0 {
		_ = g.members.Leave(now, classic.Caller{MemberID: modern.Departed}, "the group has returned to the classic protocol") // it is there
	}
}

func groupRecord(id string, record coordrecord.Group) (stored statelog.Record, err error) {
	if stored.Key, err = (coordrecord.GroupKey{Group: id}).Encode(); err == nil {
		stored.Value, err = record.Encode()
	}
	return stored, err
}
