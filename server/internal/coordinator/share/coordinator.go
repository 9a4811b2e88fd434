// Package share is the share coordinator, which stores how far each share group
// has got in each partition, and the client through which brokers reach it.
//
// A state belongs to the partition leader that last read it. A write is refused
// if a later leader has read the state, or if it was initialized anew since.
// Writes only move records forward, so they can be repeated.
//
// The requests for one share-partition are decided one at a time, each on what
// is replicated, and answered once their own record is. Everything is safe for
// concurrent use.
package share

import (
	"context"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// Options configure a Coordinator.
type Options struct {
	Scheduler *sched.Scheduler
	Metadata  *metadata.Cache
	Store     store.Store
	Logger    *slog.Logger
	Log       statelog.Settings

	UpdatesPerSnapshot          int
	WriteTimeout, PruneInterval time.Duration
	MaxBytes                    int64
}

// Coordinator serves the partitions of __share_group_state that this broker leads.
type Coordinator struct {
	statelog.Partitions
	opts        Options
	shards      *statelog.Registry[*shard]
	peerLog     *ratelog.Logger
	bytes       atomic.Int64 // of all shards
	stopPruning func()
}

// Start returns a coordinator that leads nothing yet.
func Start(opts Options) *Coordinator {
	opts.Log.Topic, opts.Log.AwaitReplication = metadata.ShareStateTopic, true
	c := &Coordinator{opts: opts, peerLog: ratelog.New(opts.Logger)}
	c.shards = statelog.NewRegistry(statelog.Options[*shard]{
		Settings: opts.Log, Metadata: opts.Metadata, Logger: opts.Logger, Load: c.load, Unload: (*shard).unload,
	})
	c.Partitions = c.shards
	c.stopPruning = opts.Scheduler.Schedule(sched.Task{
		Name: "share-state-prune", Delay: opts.PruneInterval, Period: opts.PruneInterval, Disk: true, Run: c.prune,
	})
	return c
}

// Close fails the requests that are under way, and returns when all is unloaded.
func (c *Coordinator) Close() {
	c.stopPruning()
	c.shards.Close()
}

// send calls done once, perhaps before it returns, and holding no lock. Done must not block.
func (c *Coordinator) send(ctx context.Context, req Request, done func(Result)) {
	s, err := c.shardFor(req)
	if err != nil {
		done(failure(err))
		return
	}
	s.send(call{ctx, req, done})
}

func (c *Coordinator) shardFor(req Request) (*shard, error) {
	if req.Group == "" || len(req.Group) > math.MaxInt16 || req.Partition.Index < 0 {
		return nil, errcode.New(kerr.InvalidRequest, "the group id is empty or too long, or the partition is negative")
	}
	s, err := c.shards.For(req.String())
	if err == nil && req.Action != Delete && !c.exists(req.Partition) {
		return nil, kerr.UnknownTopicOrPartition
	}
	return s, err
}

func (c *Coordinator) exists(p kafka.PartitionID) bool {
	return c.opts.Metadata.TopicByID(p.Topic).Partition(p.Index) != nil
}

// sendAll starts requests together and returns their results. One that is not answered in time may still take effect.
func sendAll(ctx context.Context, limit time.Duration, requests []Request, send func(context.Context, Request, func(Result))) []Result {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	type answer struct {
		index int
		Result
	}
	answers := make(chan answer, len(requests))
	results := make([]Result, len(requests))
	for i, req := range requests {
		results[i] = failure(errNoAnswer)
		send(ctx, req, func(r Result) { answers <- answer{i, r} })
	}
	for range requests {
		select {
		case a := <-answers:
			results[a.index] = a.Result
		case <-ctx.Done():
			return results
		}
	}
	return results
}

var errNoAnswer = errcode.New(kerr.CoordinatorNotAvailable, "the share coordinator has not answered in time")
