package replica

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/replica/fetcher"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

// follower is a partition as a [fetcher.Replica], for one term. It belongs to its fetcher's goroutine.
type follower struct {
	p    *Partition
	term uint64

	// told is what the leader last said of its log, if the answer agreed with ours.
	told   leaderBounds
	isTold bool
	// mustSync is set when flush.messages calls for a sync.
	mustSync bool

	// These serve catching up.
	hold             presumedHold
	target           int64 // the offset to reach, as the leader last said
	caughtUp         bool  // it has been reached under this term
	leaderIncomplete bool  // the leader has said that its log has lost records
}

type leaderBounds struct {
	start, highWatermark int64
	// uncommittedTo is where this log ended before the answer, if its last records were not known to be committed.
	uncommittedTo int64
}

func (f *follower) ID() kafka.Partition { return f.p.id }

func (f *follower) Begin() (inSync bool, err error) {
	opts := &f.p.m.opts
	state := opts.Metadata.Partition(f.p.id)
	return state != nil && slices.Contains(state.ISR, opts.BrokerID), f.rewind(f.truncateWithoutEpochs)
}

func (f *follower) Apply(answer *kmsg.FetchResponseTopicPartition) (fetcher.Progress, error) {
	f.isTold = false
	cut := fetcher.Progress{Moved: true}
	if f.hearLeader(answer) {
		return cut, f.startOver("its leader has lost the records that it holds")
	}
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return fetcher.Progress{}, err
	}
	if diverging := answer.DivergingEpoch; diverging.Epoch >= 0 && diverging.EndOffset >= 0 {
		// The leader's high watermark says nothing of records that it does not share.
		return cut, f.rewind(func(log *engine.Log) error {
			return f.truncate(log, divergence(log, wire.EpochEnd{Epoch: diverging.Epoch, EndOffset: diverging.EndOffset}))
		})
	}
	moved, err := f.replicate(answer)
	switch {
	case errors.Is(err, engine.ErrStaleCopy):
		return cut, f.startOver("its leader may have removed tombstones or transaction markers that it lacks")
	case errors.Is(err, fetcher.ErrRoleEnded): // another fetcher may have copied the same records since
		return fetcher.Progress{}, err
	case err != nil:
		return fetcher.Progress{}, f.nameRefused(answer, err)
	case !moved && len(answer.RecordBatches) > 0:
		return fetcher.Progress{}, f.nameRefused(answer, errors.New("none of the records that the leader sent could be taken"))
	}
	log, _, _ := f.p.standing()
	end := log.Bounds().End
	if !f.caughtUp && end >= max(answer.HighWatermark, f.target) {
		f.retireSuperseded()
	}
	return fetcher.Progress{Moved: moved, Copied: true, Lagging: end < answer.HighWatermark}, nil
}

// nameRefused adds to an error where in the leader's answer it arose.
func (f *follower) nameRefused(answer *kmsg.FetchResponseTopicPartition, err error) error {
	log, _, _ := f.p.standing()
	end := log.Bounds().End
	if _, fault := fetcher.SoundBatches(answer.RecordBatches, end, math.MaxInt64); errors.Is(fault, batch.ErrCorrupt) {
		return fmt.Errorf("the leader's log may be damaged: refused %w", fault)
	}
	return fmt.Errorf("at offset %d: %w", end, err)
}

func (f *follower) BringInRange(start, end int64) error {
	return f.rewind(func(log *engine.Log) error {
		switch ours := log.Bounds(); {
		case ours.End > end:
			return f.truncate(log, end)
		case ours.End < start:
			return log.Replica().Reset(start)
		default:
			return errors.New("the leader calls an offset out of range that lies within its log")
		}
	})
}

func (f *follower) Position() (at wire.FetchPosition, topicID kafka.TopicID, err error) {
	p := f.p
	if p.roleMu.RLock() != nil {
		return at, topicID, fetcher.ErrRoleEnded
	}
	defer p.roleMu.RUnlock()
	if p.term != f.term {
		return at, topicID, fetcher.ErrRoleEnded
	}
	bounds := p.log.Bounds()
	at = wire.FetchPosition{Offset: bounds.End, LogStartOffset: bounds.Start, LeaderEpoch: p.leaderEpoch, LastFetchedEpoch: noEpoch}
	if epoch, ok := p.log.Replica().LatestEpoch(); ok {
		at.LastFetchedEpoch = epoch
	}
	return at, p.log.TopicID(), nil
}

// replicate appends what the leader sent and adopts its bounds. It reports
// whether the follower's position has changed.
func (f *follower) replicate(answer *kmsg.FetchResponseTopicPartition) (moved bool, err error) {
	p := f.p
	if p.roleMu.RLock() != nil {
		return false, fetcher.ErrRoleEnded
	}
	defer p.roleMu.RUnlock()
	if p.term != f.term {
		return false, fetcher.ErrRoleEnded
	}
	before := p.log.Bounds()
	if len(answer.RecordBatches) > 0 {
		if err := f.copyRecordsLocked(answer, before.End); err != nil {
			return false, err
		}
		p.Count(stats.ReplicationBytesIn, len(answer.RecordBatches))
	}
	f.told, f.isTold = leaderBounds{start: answer.LogStartOffset, highWatermark: answer.HighWatermark}, true
	if before.HighWatermark < before.End {
		f.told.uncommittedTo = before.End
	}
	moved, err = f.adoptBoundsLocked(before)
	return moved || p.log.Bounds().End != before.End, err
}

// adoptBoundsLocked follows the leader as far as the log allows, and reports whether its start has moved.
func (f *follower) adoptBoundsLocked(before engine.Bounds) (moved bool, err error) {
	p := f.p
	p.log.Replica().SetHighWatermark(f.told.highWatermark)
	after := p.log.Bounds()
	if after.HighWatermark != before.HighWatermark {
		p.notify(HighWatermarkMoved)
	}
	start := min(f.told.start, after.HighWatermark)
	if start <= after.Start {
		return false, nil
	}
	err = p.log.AdvanceStart(start)
	if err == nil && f.told.uncommittedTo > 0 && f.told.uncommittedTo <= start {
		// The leader has forgotten the epochs of these records, so they may have diverged. No crash may bring them back.
		err = p.m.opts.Engine.Checkpoint()
	}
	return true, err
}

func (f *follower) copyRecordsLocked(answer *kmsg.FetchResponseTopicPartition, end int64) (err error) {
	p := f.p
	// A deposed leader may truncate and rewrite a file while sendfile is still
	// sending it, so nothing from a later epoch than ours is taken (KAFKA-18723).
	var result engine.AppendResult
	if from, behind := f.sourceLocked(answer, end); behind {
		result, err = p.log.Replica().CatchUp(answer.RecordBatches, p.leaderEpoch, from)
	} else {
		result, err = p.log.Replica().Replicate(answer.RecordBatches, p.leaderEpoch)
	}
	f.mustSync = f.mustSync || result.NeedsSync
	return err
}

func (f *follower) StartSync() {
	log, _, _ := f.p.standing()
	log.StartSync()
}

// Sync waits without the role lock, so that a slow disk holds up no change of role.
func (f *follower) Sync() error {
	p := f.p
	log, _, _ := p.standing()
	if config := log.Config(); !f.mustSync && !config.Durable && config.FlushMessages > 1 {
		return nil
	}
	err := log.Sync(log.Bounds().End)
	if p.roleMu.RLock() != nil {
		return fetcher.ErrRoleEnded
	}
	defer p.roleMu.RUnlock()
	switch {
	case p.term != f.term:
		return fetcher.ErrRoleEnded
	case err != nil && p.log == log: // A log that has moved meanwhile was synced for that.
		return err
	}
	f.mustSync = false
	if f.isTold { // The high watermark could not pass what was not on disk.
		if _, err := f.adoptBoundsLocked(p.log.Bounds()); err != nil {
			return err
		}
	}
	// The fetch also acknowledges the start, to DeleteRecords. Without room for that, copying goes on.
	if err := p.log.Replica().SaveStart(); !errors.Is(err, engine.ErrDiskFull) {
		return err
	}
	return nil
}

// rewind cuts or resets the log, with readers and the mover kept out.
func (f *follower) rewind(cut func(*engine.Log) error) error {
	p := f.p
	if p.roleMu.Lock() != nil {
		return fetcher.ErrRoleEnded
	}
	defer p.roleMu.Unlock()
	if p.term != f.term {
		return fetcher.ErrRoleEnded
	}
	before := p.log.Bounds()
	err := cut(p.log)
	after := p.log.Bounds()
	if after.End == before.End {
		return err
	}
	level, message := slog.LevelInfo, "moved the end of a follower's log to agree with its leader"
	if after.End < before.HighWatermark {
		level, message = slog.LevelWarn, "dropped committed records that the leader does not have"
	}
	p.m.log.Log(p.m.stopped, level, message, "partition", p.id, "from", before.End, "to", after.End, "high_watermark", before.HighWatermark)
	p.notify(RoleChanged)
	return err
}

// truncate tells the healing of a cut that damage stands in the way of. The fetcher asks for it again and again.
func (f *follower) truncate(log *engine.Log, offset int64) error {
	err := log.Replica().Truncate(offset)
	if !errors.Is(err, engine.ErrCorruptLog) {
		f.p.refusedCut.Store(nil)
	} else if f.p.refusedCut.Swap(&offset) == nil {
		f.p.m.healer.review(f.p, true)
	}
	return err
}

// divergence returns where a log leaves another, of which it knows the
// nearest epoch and that epoch's end. If that epoch is not one of its own, the
// next round asks about an earlier one, until the two agree (KIP-279).
func divergence(log *engine.Log, theirs wire.EpochEnd) int64 {
	end := min(theirs.EndOffset, log.Bounds().End)
	if _, ours := log.Replica().EpochEnd(theirs.Epoch); ours >= 0 {
		end = min(end, ours)
	}
	return end
}

// truncateWithoutEpochs falls back on the high watermark for a log so old that it has no epochs.
func (f *follower) truncateWithoutEpochs(log *engine.Log) error {
	f.p.refusedCut.Store(nil) // That was for another leader.
	bounds := log.Bounds()
	if _, hasEpochs := log.Replica().LatestEpoch(); hasEpochs || bounds.HighWatermark == bounds.End {
		return nil
	}
	return f.truncate(log, bounds.HighWatermark)
}
