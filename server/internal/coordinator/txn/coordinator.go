// Package txn is the transaction coordinator, and the partition leader's dealings
// with one: asking whether a write belongs to a transaction, and writing markers.
//
// Package ledger decides; this one stores each decision in the state topic, and
// only once that is replicated lets it take effect and answers. So whatever a
// client or a partition has been told survives a crash or a change of
// coordinator, and the next coordinator finishes what it finds prepared.
//
// Requests run on their caller's goroutine. A prepared transaction has a
// goroutine that sees its markers written, and each broker that is asked for
// markers, verifications or additions has one for each, which batches them.
package txn

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/late"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/producerid"
)

// Options are a Coordinator's settings and collaborators.
type Options struct {
	// The coordinator sets Log.Topic and Log.AwaitReplication.
	Log statelog.Settings
	// MaxTimeout bounds a transaction, and IDExpiration how long an unused transactional id is kept.
	MaxTimeout, IDExpiration time.Duration
	// The intervals between looking for transactions and for ids that are overdue.
	AbortInterval, ExpireInterval time.Duration
	// MaxIDBytes limits the memory of all transactional ids.
	MaxIDBytes int64
	// TaggedRecords is false where a broker may be too old to load a state record with tags.
	TaggedRecords bool
	// Features returns what every broker serves.
	Features func() kafka.Features

	Scheduler *sched.Scheduler
	Metadata  *metadata.Cache
	// Store has the last word on whether a partition is deleted.
	Store       store.Store
	ProducerIDs *producerid.Source
	// Connect opens a link to a broker, this one included.
	Connect func(broker int32) peer.Link
	Logger  *slog.Logger
}

// Coordinator runs the transactions whose partition of the state topic this
// broker leads. It is safe for concurrent use.
type Coordinator struct {
	statelog.Partitions // of shards
	opts                Options
	peerLog             *ratelog.Logger
	shards              *statelog.Registry[*shard]
	markers             *sender
	verifications       *sender
	joins               *sender
	connections         connections
	writers             late.Order[ledger.Producer] // of transactions, in the partitions that this broker leads
	stopSweeps          []func()
}

// Start returns a coordinator that leads nothing yet.
func Start(opts Options) *Coordinator {
	opts.Log.Topic = metadata.TransactionsTopic
	opts.Log.AwaitReplication = true // markers must not be written for a decision that the next leader might lack
	c := &Coordinator{
		opts:    opts,
		peerLog: ratelog.New(opts.Logger),
		// Apart, so that a verification never queues behind markers or additions, which wait for replicas.
		markers:       newSender(opts.Connect, opts.sendMarkers),
		verifications: newSender(opts.Connect, sendVerifications),
		joins:         newSender(opts.Connect, sendJoins),
	}
	c.shards = statelog.NewRegistry(statelog.Options[*shard]{
		Settings: opts.Log, Metadata: opts.Metadata, Logger: opts.Logger, Load: c.load, Unload: (*shard).unload,
	})
	c.Partitions = c.shards
	c.sweep("transaction-abort", opts.AbortInterval, (*shard).abortOverdue)
	c.sweep("transactional-id-expiration", opts.ExpireInterval, (*shard).expireIDs)
	return c
}

func (c *Coordinator) sweep(name string, period time.Duration, visit func(*shard, time.Time)) {
	c.stopSweeps = append(c.stopSweeps, c.opts.Scheduler.Schedule(sched.Task{
		Name: name, Delay: period, Period: period,
		Run: func(context.Context) {
			shards, _ := c.shards.Loaded() // one that is still loading has its turn next time
			for _, s := range shards {
				visit(s, time.Now())
			}
		},
	}))
}

// Close fails what is waiting, and returns when its goroutines have ended.
func (c *Coordinator) Close() {
	for _, stop := range c.stopSweeps {
		stop()
	}
	c.shards.Close()
	c.markers.close()
	c.verifications.close()
	c.joins.close()
}

// shardFor returns the shard of a transactional id, and how the id is spelled there.
func (c *Coordinator) shardFor(id string) (*shard, string, error) {
	if id == "" || len(id) > maxIDBytes {
		return nil, id, kerr.InvalidRequest
	}
	s, err := c.shards.For(id)
	if err != nil || !coordrecord.Ambiguous(id) {
		return s, id, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	id, fits := s.spellings.Resolve(id, func(id string) bool { return s.ledger.Get(id) != nil })
	if !fits {
		return nil, id, kerr.InvalidRequest
	}
	return s, id, nil
}

// checkRoomFor refuses an unknown id once the others have used up their memory.
func (c *Coordinator) checkRoomFor(id string) error {
	if _, err := c.Describe(id); err == nil {
		return nil
	}
	if int64(c.Bytes()) < c.opts.MaxIDBytes {
		return nil
	}
	c.peerLog.Warn("refused a new transactional id: millrace.max.transactional.id.bytes is used up", "id", errcode.Clip(id))
	return kerr.CoordinatorNotAvailable
}

// checkRoomToAdd refuses a transaction more than a few partitions once the memory is used up.
// Those few are counted with each id, so a flood does not stop small transactions.
func (c *Coordinator) checkRoomToAdd(id string, added ledger.Partitions) error {
	t, err := c.Describe(id)
	if err != nil || len(t.Partitions)+len(added) <= ledger.PrepaidPartitions {
		return nil
	}
	repeated := !slices.ContainsFunc(added, func(p kafka.Partition) bool { return !t.Partitions.Contains(p) })
	if repeated || int64(c.Bytes()) < c.opts.MaxIDBytes {
		return nil
	}
	c.peerLog.Warn("refused a transaction more partitions: millrace.max.transactional.id.bytes is used up", "id", errcode.Clip(id))
	return kerr.CoordinatorNotAvailable
}

// Bytes returns about how much memory the transactional ids take.
func (c *Coordinator) Bytes() (used int) {
	shards, _ := c.shards.Loaded() // one that is loading counts soon enough
	for _, s := range shards {
		used += s.ledger.Bytes()
	}
	return used
}

// Describe returns the state of a transactional id.
func (c *Coordinator) Describe(id string) (*ledger.Txn, error) {
	s, id, err := c.shardFor(id)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.ledger.Get(id); t != nil {
		return t, nil
	}
	return nil, kerr.TransactionalIDNotFound
}

// List visits every transactional id that this broker coordinates, under a lock.
func (c *Coordinator) List(visit func(id string, t *ledger.Txn)) error {
	shards, err := c.shards.Loaded()
	if err != nil {
		return err
	}
	for _, s := range shards {
		s.mu.Lock()
		for id, t := range s.ledger.All() {
			visit(id, t)
		}
		s.mu.Unlock()
	}
	return nil
}
