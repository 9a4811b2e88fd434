package group

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// shard is the groups of one partition of the offsets topic, during one leader epoch.
type shard struct {
	c   *Coordinator
	ctx context.Context // ends with the epoch
	log *statelog.Log

	spellings coordrecord.Spellings // unchanged after the load

	// mu guards the fields below and the groups. Nothing waits under it: appends
	// are queued, and a parked request is answered through a channel with room.
	mu     sync.Mutex
	groups map[string]*group
	// transactions names the groups in which each producer has offsets pending.
	transactions map[int64]map[string]struct{}
}

// update runs do on a group, a blank one if there is none, and then sees to the consequences.
func (s *shard) update(id string, do func(*group, time.Time) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return kerr.NotCoordinator
	}
	now := time.Now()
	g := s.groupLocked(id, now)
	err := do(g, now)
	s.applyEffectsLocked(g, now)
	return err
}

// react is update for an event that nobody waits on, and that is moot once the epoch has ended.
func (s *shard) react(id string, do func(*group, time.Time)) {
	_ = s.update(id, func(g *group, now time.Time) error { do(g, now); return nil })
}

func (s *shard) groupLocked(id string, now time.Time) *group {
	g := s.groups[id]
	if g == nil {
		g = &group{id: id, members: classic.New(&s.c.opts.Rules, now)}
		s.groups[id] = g
	}
	return g
}

// ids returns the groups that exist now, for work that should let requests in between one group and the next.
func (s *shard) ids() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.groups))
}

// collectLocked takes from the group's state machine what it asks for.
func (s *shard) collectLocked(g *group, now time.Time) {
	if members := g.modern(); members != nil {
		output := members.TakeOutput()
		s.collectModernLocked(g, output)
		if change, due := members.NextChange(now); due {
			s.beginChangeLocked(g, members, change)
		}
		if len(output.Records) > 0 && members.Downgradable() {
			s.downgradeLocked(g, now)
		}
	}
	for more := g.classic() != nil; more; {
		output := g.classic().TakeOutput()
		for _, t := range output.Transitions {
			s.logTransition(g, t)
		}
		for _, save := range output.Saves {
			s.saveLocked(g, save, now)
		}
		more = len(output.Saves) > 0 // one that failed at once has been acted on
	}
}

func (s *shard) collectModernLocked(g *group, output modern.Output) {
	for _, t := range output.Transitions {
		s.logTransition(g, t)
	}
	if err := g.backlog.addModern(output.Records); err != nil {
		s.c.peerLog.Warn("left out a record of a group", "group", errcode.Clip(g.id), "error", err)
	}
}

// applyEffectsLocked carries out what a change of the group calls for.
func (s *shard) applyEffectsLocked(g *group, now time.Time) {
	s.collectLocked(g, now)
	s.drainLocked(g, now)
	if g.exists() {
		s.c.charge(g, g.cost())
		s.armLocked(g, now)
		return
	}
	g.disarm()
	s.c.charge(g, charge{})
	delete(s.groups, g.id)
}

func (c *Coordinator) charge(g *group, now charge) {
	if now != g.charged {
		c.memberBytes.Add(int64(now.members - g.charged.members))
		c.stateBytes.Add(int64(now.state - g.charged.state))
		g.charged = now
	}
}

func (s *shard) logTransition(g *group, t classic.Transition) {
	level := slog.LevelInfo
	if t.State == classic.Completing && t.Cause == "" {
		level = slog.LevelDebug
	}
	args := []any{"group", errcode.Clip(g.id), "state", t.State, "generation", t.Generation, "members", t.Members}
	if t.Cause != "" {
		args = append(args, "cause", t.Cause)
	}
	s.c.opts.Logger.Log(s.ctx, level, "group changed state", args...)
}

// armLocked only ever brings the timer forward, so a heartbeat does not touch it.
func (s *shard) armLocked(g *group, now time.Time) {
	next := g.nextDeadline()
	if next.IsZero() || !g.wakeAt.IsZero() && !next.Before(g.wakeAt) {
		return
	}
	g.disarm()
	g.wakeAt, g.timer = next, time.AfterFunc(next.Sub(now), func() {
		s.react(g.id, func(g *group, now time.Time) {
			g.disarm()
			g.members.Expire(now)
		})
	})
}

// appendLocked queues an entry for a group. Unless it fails, apply gets the
// outcome under the lock and then, without the lock, so does report.
func (s *shard) appendLocked(g *group, entry statelog.Entry,
	apply func(now time.Time, logOffset int64, err error), report func(error),
) error {
	entry.Done = func(logOffset int64, err error) {
		s.react(g.id, func(g *group, now time.Time) {
			g.writes--
			apply(now, logOffset, err)
		})
		report(err)
	}
	if err := s.log.Append(entry); err != nil {
		return err
	}
	g.writes++
	return nil
}

// saveLocked stores a group's members, and tells the state machine how it went, in time.
func (s *shard) saveLocked(g *group, save classic.Save, now time.Time) {
	var timeout *time.Timer
	tell := func(now time.Time, err error) {
		if done := save.Done; done != nil {
			save.Done = nil
			timeout.Stop()
			if err != nil && !errors.Is(err, kerr.NotCoordinator) {
				s.c.peerLog.Warn("cannot store a group", "group", errcode.Clip(g.id), "error", err)
			}
			done(now, err)
		}
	}
	timeout = time.AfterFunc(s.c.opts.WriteTimeout, func() {
		s.react(g.id, func(_ *group, now time.Time) {
			tell(now, errcode.New(kerr.RebalanceInProgress, "not replicated within offsets.commit.timeout.ms"))
		})
	})
	record, err := groupRecord(g.id, save.Record)
	switch {
	case err != nil:
	case g.backlog.empty():
		err = s.appendLocked(g, statelog.Entry{Records: []statelog.Record{record}}, func(now time.Time, _ int64, err error) {
			g.recorded = g.recorded || err == nil && g.classic() != nil
			tell(now, err)
		}, func(error) { timeout.Stop() })
	case record.Size() > s.log.MaxEntryBytes():
		err = statelog.ErrTooLarge
	default: // it must not overtake the records that made the group a classic one
		g.backlog.add(record)
		g.backlog.receipt(tell)
		g.recorded = true
	}
	if err != nil {
		tell(now, err)
	}
}

func (s *shard) unload() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.groups {
		g.disarm()
		s.c.charge(g, charge{})
	}
	s.groups, s.transactions = nil, nil
}
