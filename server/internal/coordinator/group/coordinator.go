// Package group is the group coordinator. It drives the state machines of
// packages classic, modern and offsets: it gives them the time, stores what they
// decide in __consumer_offsets, and replies afterwards.
//
// Offsets change in memory only when their record is replicated, and in the
// order of the log. What survives a crash or a change of leader is therefore
// every acknowledged commit or deletion, and each group's last assignment.
//
// A Coordinator is safe for concurrent use. Methods that take a context block
// until they have an answer or it ends. They keep the slices that they are given.
package group

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// maxGroupBytes is the memory that the members of one group may hold.
const maxGroupBytes = 64 << 20

// Options are a Coordinator's settings and collaborators.
type Options struct {
	// The coordinator sets Rules.MaxBytes and UniqueSuffix; Modern.Classic, Catalog and the rooms; Log.Topic and AwaitReplication.
	Rules        classic.Rules
	Modern       modern.Rules
	Log          statelog.Settings
	WriteTimeout time.Duration
	// Retention is how long an unused offset is kept.
	Retention, RetentionCheckInterval time.Duration
	// MaxMemberBytes and MaxStateBytes limit the memory of all groups.
	MaxMemberBytes, MaxStateBytes int64
	MaxMetadataChars              int
	// TaggedOffsets is set if every broker can read an offset whose value has a topic id.
	TaggedOffsets bool

	Scheduler   *sched.Scheduler
	Metadata    *metadata.Cache
	Store       store.Store
	ShareStates ShareStates
	Logger      *slog.Logger
}

// Coordinator runs the groups whose partition of the offsets topic this broker leads.
type Coordinator struct {
	statelog.Partitions // of shards
	opts                Options
	peerLog             *ratelog.Logger
	shards              *statelog.Registry[*shard]
	connections         connections
	stopExpiring        func()
	changes             sync.WaitGroup // of share groups' states

	// The memory of all groups.
	memberBytes, stateBytes atomic.Int64
}

// Start returns a coordinator that leads nothing yet.
func Start(opts Options) *Coordinator {
	opts.Rules.MaxBytes = maxGroupBytes
	opts.Rules.UniqueSuffix = randomUUID
	opts.Log.Topic = metadata.OffsetsTopic
	opts.Log.AwaitReplication = true // no offset is shown that a power cut or the next leader could take back
	c := &Coordinator{opts: opts, peerLog: ratelog.New(opts.Logger)}
	c.opts.Modern.Classic, c.opts.Modern.Catalog, c.opts.Modern.Room = &c.opts.Rules, catalog{opts.Metadata}, c.room
	c.opts.Modern.StateRoom = func() int { return int(opts.MaxStateBytes - c.stateBytes.Load()) }
	c.shards = statelog.NewRegistry(statelog.Options[*shard]{
		Settings: opts.Log, Metadata: opts.Metadata, Logger: opts.Logger, Load: c.load, Unload: (*shard).unload,
	})
	c.Partitions = c.shards
	period := opts.RetentionCheckInterval
	c.stopExpiring = opts.Scheduler.Schedule(sched.Task{Name: "offset-expiration", Delay: period, Period: period, Run: c.expireOffsets})
	return c
}

// randomUUID has the form that tools expect at the end of a member id.
func randomUUID() string {
	id := kafka.NewTopicID()
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// Close fails what is waiting, and returns when its goroutines have ended.
func (c *Coordinator) Close() {
	c.stopExpiring()
	c.shards.Close()
	c.changes.Wait()
}

// shardFor returns a group's shard, and its id there. It accepts the empty id, under which old clients without a group commit.
func (c *Coordinator) shardFor(id string) (*shard, string, error) {
	if len(id) > math.MaxInt16 {
		return nil, id, kerr.InvalidGroupID
	}
	s, err := c.shards.For(id)
	if err != nil || !coordrecord.Ambiguous(id) {
		return s, id, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	id, fits := s.spellings.Resolve(id, func(id string) bool { return s.groups[id] != nil })
	if !fits {
		return nil, id, kerr.InvalidGroupID
	}
	return s, id, nil
}

// update runs do on a group under its shard's lock.
func (c *Coordinator) update(id string, do func(*group, time.Time) error) error {
	s, id, err := c.shardFor(id)
	if err != nil {
		return err
	}
	return s.update(id, do)
}

// updateNamed is update for the requests that need a group with a name.
func (c *Coordinator) updateNamed(id string, do func(*group, time.Time) error) error {
	if id == "" {
		return kerr.InvalidGroupID
	}
	return c.update(id, do)
}

// updateStored is updateNamed for the requests of members, which may have to wait for the group's backlog.
func (c *Coordinator) updateStored(ctx context.Context, id string, do func(*shard, *group, time.Time) error) (*shard, error) {
	if id == "" {
		return nil, kerr.InvalidGroupID
	}
	s, id, err := c.shardFor(id)
	if err != nil {
		return nil, err
	}
	return s, s.updateStored(ctx, id, func(g *group, now time.Time) error { return do(s, g, now) })
}

// checkStateRoom refuses what would add a group or an offset, once they have used up their memory.
func (c *Coordinator) checkStateRoom(id string) error {
	if c.stateBytes.Load() < c.opts.MaxStateBytes {
		return nil
	}
	c.peerLog.Warn("refused a new group or offset: millrace.max.group.state.bytes is used up", "group", errcode.Clip(id))
	return kerr.CoordinatorNotAvailable
}

// await returns the answer to a parked request, unless the request or the shard ends first.
func await[T any](ctx context.Context, s *shard, answers <-chan T) (answer T, err error) {
	select {
	case answer = <-answers:
		return answer, nil
	case <-s.ctx.Done():
		return answer, kerr.NotCoordinator
	case <-ctx.Done():
		return answer, ctx.Err()
	}
}

// awaitWrite waits for a write for a limited time. One that takes longer may still take effect.
func (c *Coordinator) awaitWrite(ctx context.Context, s *shard, outcomes <-chan error) error {
	ctx, cancel := context.WithTimeout(ctx, c.opts.WriteTimeout)
	defer cancel()
	outcome, err := await(ctx, s, outcomes)
	return cmp.Or(err, outcome)
}
