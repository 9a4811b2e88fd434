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
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/offsets"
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

type group struct {
	id      string
	members *classic.Group
	offsets offsets.Table

	recorded bool // the log has a record of its members
	writes   int  // appends that are not done
	charged  charge
	timer    *time.Timer
	wakeAt   time.Time // when the timer fires; zero if it will not
}

// charge is a group's share of the coordinator's memberBytes and stateBytes.
type charge struct{ members, state int }

// groupOverhead is about what a group takes without members or offsets.
const groupOverhead = 1 << 10

// exists is false for a group that is as if nobody had ever named it.
func (g *group) exists() bool {
	return g.recorded || g.writes > 0 || !g.members.Vacant() || !g.offsets.IsEmpty()
}

// memberBytes includes the names that members keep in memory, which can far outweigh them.
func (g *group) memberBytes() int {
	if g.members.Bytes() == 0 {
		return 0
	}
	return g.members.Bytes() + len(g.id) + len(g.members.ProtocolType())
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

// applyEffectsLocked carries out what the group's state machine asks for.
func (s *shard) applyEffectsLocked(g *group, now time.Time) {
	for more := true; more; {
		output := g.members.TakeOutput()
		for _, t := range output.Transitions {
			s.logTransition(g, t)
		}
		for _, save := range output.Saves {
			s.saveLocked(g, save, now)
		}
		more = len(output.Saves) > 0 // one that failed at once has been acted on
	}
	if g.exists() {
		s.c.charge(g, charge{g.memberBytes(), groupOverhead + len(g.id) + len(g.members.ProtocolType()) + g.offsets.Bytes()})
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
	next := g.members.NextDeadline()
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

func (g *group) disarm() {
	if g.timer != nil {
		g.timer.Stop()
		g.timer, g.wakeAt = nil, time.Time{}
	}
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
	key, keyErr := coordrecord.GroupKey{Group: g.id}.Encode()
	value, valueErr := save.Record.Encode()
	err := errors.Join(keyErr, valueErr)
	if err == nil {
		entry := statelog.Entry{Records: []statelog.Record{{Key: key, Value: value}}}
		err = s.appendLocked(g, entry, func(now time.Time, _ int64, err error) {
			g.recorded = g.recorded || err == nil
			tell(now, err)
		}, func(error) { timeout.Stop() })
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
