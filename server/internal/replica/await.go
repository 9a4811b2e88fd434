package replica

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/sched"
)

const (
	// parallelSyncs bounds the fsyncs that one request has under way.
	parallelSyncs = 16
	// recheckInterval notices what no event announces: that a follower for which
	// the high watermark was waiting has stopped keeping up.
	recheckInterval = time.Second
	// diskPatience is how long past its deadline a write waits for the leader's own disk.
	diskPatience        = 5 * time.Second
	diskRecheckInterval = 10 * time.Millisecond
)

// Complete reports whether every write has its final outcome, without waiting.
func Complete(writes []Write) bool {
	for i := range writes {
		if !writes[i].complete() {
			return false
		}
	}
	return true
}

// Waiter waits for writes. It keeps its scratch space, so one goroutine uses it at a time. The zero value is ready.
type Waiter struct {
	watch Watch
	wake  sched.Signal
	timer *time.Timer
}

// Await is [Waiter.Await] for a caller that seldom waits.
func Await(ctx context.Context, writes []Write, deadline time.Time) {
	new(Waiter).Await(ctx, writes, deadline)
}

// Await gives every write its final outcome. It syncs what needs it whatever
// becomes of ctx, as readers wait for that too; it waits for replicas until
// ctx ends or the deadline passes.
func (wr *Waiter) Await(ctx context.Context, writes []Write, deadline time.Time) {
	if slices.ContainsFunc(writes, func(w Write) bool { return w.unsynced != nil }) {
		syncAll(writes)
	}
	for i := range writes {
		w := &writes[i]
		if w.complete() || wr.until(ctx, w.Partition, deadline, w.complete) {
			continue
		}
		// As in Kafka, a request's time-out is for the other replicas, and may be 0 where there are none.
		for limit := deadline.Add(diskPatience); ctx.Err() == nil && w.awaitsDisk() && time.Now().Before(limit); {
			wr.until(ctx, w.Partition, time.Now().Add(diskRecheckInterval), w.complete)
		}
		w.Partition.refreshHighWatermark()
		if !w.complete() {
			w.unreplicated, w.Err = false, kerr.RequestTimedOut
		}
	}
}

func (w *Write) awaitsDisk() bool {
	log, _, _ := w.Partition.standing()
	return !w.complete() && log.Config().Durable && log.Replica().Durable() <= w.Result.LastOffset
}

func syncAll(writes []Write) {
	var syncs errgroup.Group
	syncs.SetLimit(parallelSyncs)
	for i := range writes {
		switch w := &writes[i]; {
		case w.unsynced == nil:
		case i == len(writes)-1:
			w.sync()
		default:
			syncs.Go(func() error { w.sync(); return nil })
		}
	}
	_ = syncs.Wait() // each write keeps its own error
}

func (w *Write) sync() {
	log := w.unsynced
	w.unsynced = nil
	if w.Err = log.Sync(w.Result.LastOffset + 1); w.Err != nil {
		w.unreplicated = false
		return
	}
	w.Partition.refreshHighWatermark()
}

func (w *Write) complete() bool {
	if w.unsynced != nil {
		return false
	}
	if w.unreplicated {
		var replicated bool
		replicated, w.Err = w.Partition.replicated(w.leadership, w.Result.LastOffset)
		w.unreplicated = !replicated && w.Err == nil
	}
	return !w.unreplicated
}

func (p *Partition) replicated(leadership uint64, offset int64) (bool, error) {
	if err := p.roleMu.RLock(); err != nil {
		return false, err
	}
	defer p.roleMu.RUnlock()
	switch {
	case p.leadership != leadership:
		// Another leader's records may stand at this offset by now.
		return false, kerr.NotLeaderForPartition
	case p.log.Bounds().HighWatermark <= offset:
		return false, nil
	case !p.enoughInSyncLocked():
		return false, kerr.NotEnoughReplicasAfterAppend
	default:
		return true, nil
	}
}

// AwaitHighWatermark waits until everything below end is replicated, or the leader epoch is over.
func (p *Partition) AwaitHighWatermark(ctx context.Context, leaderEpoch int32, end int64, deadline time.Time) (err error) {
	done := func() bool {
		var log *engine.Log
		log, err = p.Log(leaderEpoch)
		return err != nil || log.Bounds().HighWatermark >= end
	}
	if !p.await(ctx, deadline, done) {
		return kerr.RequestTimedOut
	}
	return err
}

// await is [Waiter.until] for a caller that seldom waits.
func (p *Partition) await(ctx context.Context, deadline time.Time, done func() bool) bool {
	return new(Waiter).until(ctx, p, deadline, done)
}

// until asks done after each change to the partition, and reports whether it held in time.
func (wr *Waiter) until(ctx context.Context, p *Partition, deadline time.Time, done func() bool) bool {
	if wr.timer == nil {
		wr.wake, wr.timer = sched.NewSignal(), time.NewTimer(recheckInterval)
	}
	wake, timer := wr.wake, wr.timer
	wr.watch.Start(p, waker(wake))
	defer wr.watch.Stop()
	timer.Reset(min(recheckInterval, time.Until(deadline)))
	defer timer.Stop()
	for !done() {
		select {
		case <-wake:
		case <-ctx.Done():
			return false
		case <-timer.C:
			left := time.Until(deadline)
			if left <= 0 {
				return done()
			}
			p.refreshHighWatermark()
			timer.Reset(min(recheckInterval, left))
		}
	}
	return true
}
