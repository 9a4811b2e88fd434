package replica

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/replica/fetcher"
)

// A replica that is behind the high watermark copies records that compaction and retention
// are already at work on. It needs to know more of them than one that is in sync: see [engine.Source].

// sourceOf describes what replica has just read from log at offset.
func (m *Manager) sourceOf(log *engine.Log, replica int32, offset int64) engine.Source {
	return engine.Source{
		Hold:    log.Replica().Hold(replica, offset, m.opts.MaxLag),
		Arrival: log.Replica().Arrival(offset),
	}
}

// catchUpLocked is the leader's part. It returns nil for a follower that is not behind.
func (p *Partition) catchUpLocked(read *Read) *wire.CatchUp {
	// A new leader's high watermark can lie below what has been compacted.
	target := max(p.log.Bounds().HighWatermark, p.leader.EpochStart)
	if read.Offset >= target {
		if p.settings.Log.Compact {
			p.log.Replica().ReleaseHold(read.Follower)
		}
		return nil
	}
	source := p.m.sourceOf(p.log, read.Follower, read.Offset)
	return &wire.CatchUp{
		HoldID: source.Hold.ID, PurgedTo: source.Hold.PurgedTo, Target: target,
		AgeMs: source.Arrival.Age.Milliseconds(), StartsSegment: source.Arrival.StartsSegment, Incomplete: p.log.Replica().Incomplete(),
	}
}

// presumedHold stands in for the hold of a leader that gives none, as Apache Kafka. Such a
// leader keeps a tombstone for delete.retention.ms, so a copy is safe unless it pauses for longer.
type presumedHold struct {
	id      int64
	expires time.Time
}

func (h *presumedHold) renew(now time.Time, lasts time.Duration) engine.Hold {
	if !now.Before(h.expires) {
		h.id = 1 + rand.Int64N(math.MaxInt64)
	}
	h.expires = now.Add(lasts)
	return engine.Hold{ID: h.id, PurgedTo: math.MaxInt64}
}

// sourceLocked is the follower's part. It reports whether an answer shows a log that ends at end to be behind.
func (f *follower) sourceLocked(answer *kmsg.FetchResponseTopicPartition, end int64) (from engine.Source, behind bool) {
	if told, found := wire.CatchUpIn(&answer.UnknownTags); found {
		age := time.Duration(min(told.AgeMs, engine.Forever.Milliseconds())) * time.Millisecond
		from.Hold = engine.Hold{ID: told.HoldID, PurgedTo: told.PurgedTo}
		from.Arrival = engine.Arrival{Age: age, StartsSegment: told.StartsSegment}
		return from, true
	}
	if end >= answer.HighWatermark {
		return from, false
	}
	lasts := max(f.p.settings.Log.DeleteRetention, f.p.m.opts.MaxLag)
	from.Hold, from.Arrival.Age = f.hold.renew(time.Now(), lasts), engine.UnknownAge
	return from, true
}

// hearLeader notes what an answer says of the leader's log. It reports whether all that the follower
// holds lies before the start of one that has lost records, so that following would drop the last copy.
func (f *follower) hearLeader(answer *kmsg.FetchResponseTopicPartition) (wouldDrop bool) {
	told, found := wire.CatchUpIn(&answer.UnknownTags)
	if !found {
		return false
	}
	f.target, f.leaderIncomplete = told.Target, told.Incomplete
	log, _, _ := f.p.standing()
	ours := log.Bounds()
	beforeStart := answer.ErrorCode == kerr.OffsetOutOfRange.Code || ours.End <= answer.LogStartOffset
	return told.Incomplete && ours.Start < ours.End && beforeStart
}

var errStillInSync = errors.New("it must be copied anew, once it has left the in-sync set")

// startOver gives a follower an empty log, and keeps the old one.
func (f *follower) startOver(reason string) error {
	p, m := f.p, f.p.m
	f.caughtUp = false
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	// As a member it could be elected, and an empty leader would erase the rest.
	if state := m.opts.Metadata.Partition(p.id); state == nil || slices.Contains(state.ISR, m.opts.BrokerID) {
		return errStillInSync
	}
	m.mover.pause(p)
	defer m.mover.resume(p)
	if p.roleMu.Lock() != nil {
		return fetcher.ErrRoleEnded
	}
	defer p.roleMu.Unlock()
	if p.term != f.term {
		return fetcher.ErrRoleEnded
	}
	m.log.Warn("copying a log anew", "reason", reason, "partition", p.id, "end", p.log.Bounds().End)
	fresh, err := m.logUnlessStalled(p.id, func() (*engine.Log, error) { return m.opts.Engine.StartOver(p.id) })
	if err != nil {
		m.opts.ReportStorage() // the controller sends the role again, which opens whatever log there is
		p.standDownLocked(kerr.KafkaStorageError)
		return err
	}
	p.setLogLocked(fresh)
	p.notify(RoleChanged)
	return nil
}

// retireSuperseded ends the keeping of a follower's old log, and of what it had lost, once the new one has caught up.
func (f *follower) retireSuperseded() {
	m := f.p.m
	log, _, _ := f.p.standing()
	retire := m.opts.Engine.DropSuperseded
	if f.leaderIncomplete {
		retire = m.opts.Engine.KeepSuperseded // it may have what the leader lost
	}
	err := errors.Join(retire(f.p.id), log.Replica().ClearShortfall())
	f.caughtUp = err == nil
	if err != nil && m.stopped.Err() == nil {
		m.peerLog.Warn("cannot tidy up after a log has caught up", "partition", f.p.id, "error", err)
	}
}
