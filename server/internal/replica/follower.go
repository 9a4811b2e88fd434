package replica

import (
	"errors"
	"log/slog"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

// errRoleEnded answers a fetcher that works on for a role that has been replaced.
var errRoleEnded = errors.New("the partition has another role by now")

// position returns where a follower stands, and its topic's id.
func (p *Partition) position(term uint64) (at wire.FetchPosition, topicID kafka.TopicID, err error) {
	p.roleMu.RLock()
	defer p.roleMu.RUnlock()
	if p.term != term {
		return at, topicID, errRoleEnded
	}
	bounds := p.log.Bounds()
	at = wire.FetchPosition{Offset: bounds.End, LogStartOffset: bounds.Start, LeaderEpoch: p.leaderEpoch, LastFetchedEpoch: noEpoch}
	if epoch, ok := p.log.LatestEpoch(); ok {
		at.LastFetchedEpoch = epoch
	}
	return at, p.log.TopicID(), nil
}

// replicate appends what the leader sent and adopts its bounds. It reports
// whether the follower's position has changed.
func (p *Partition) replicate(follow *following, answer *kmsg.FetchResponseTopicPartition) (moved bool, err error) {
	p.roleMu.RLock()
	defer p.roleMu.RUnlock()
	if p.term != follow.term {
		return false, errRoleEnded
	}
	before := p.log.Bounds()
	if len(answer.RecordBatches) > 0 {
		if err := p.copyRecordsLocked(follow, answer, before.End); err != nil {
			return false, err
		}
		p.Count(stats.ReplicationBytesIn, len(answer.RecordBatches))
	}
	p.log.SetHighWatermark(answer.HighWatermark)
	after := p.log.Bounds()
	if after.HighWatermark != before.HighWatermark {
		p.notify(HighWatermarkMoved)
	}
	if start := min(answer.LogStartOffset, after.HighWatermark); start > after.Start {
		err := p.log.AdvanceStart(start)
		if err == nil && before.HighWatermark < before.End && before.End <= start {
			// The leader has forgotten the epochs of these records, so they may have diverged. No crash may bring them back.
			err = p.m.opts.Engine.Checkpoint()
		}
		return true, err
	}
	return after.End != before.End, nil
}

// copyRecordsLocked syncs if the topic asks for it, because the next fetch tells the
// leader that the records are safe here.
func (p *Partition) copyRecordsLocked(follow *following, answer *kmsg.FetchResponseTopicPartition, end int64) (err error) {
	// A deposed leader may truncate and rewrite a file while sendfile is still
	// sending it, so nothing from a later epoch than ours is taken (KAFKA-18723).
	var result engine.AppendResult
	if from, behind := p.sourceLocked(follow, answer, end); behind {
		result, err = p.log.CatchUp(answer.RecordBatches, p.leaderEpoch, from)
	} else {
		result, err = p.log.Replicate(answer.RecordBatches, p.leaderEpoch)
	}
	if result.NeedsSync {
		return errors.Join(err, p.log.Sync(p.log.Bounds().End))
	}
	return err
}

// rewind lets a fetcher cut or reset the log, with readers and the mover kept out.
func (p *Partition) rewind(term uint64, cut func(*engine.Log) error) error {
	p.roleMu.Lock()
	defer p.roleMu.Unlock()
	if p.term != term {
		return errRoleEnded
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

// truncateDiverged cuts a log where it leaves another, of which it knows the
// nearest epoch and that epoch's end. If that epoch is not one of its own, the
// next round asks about an earlier one, until the two agree (KIP-279).
func truncateDiverged(log *engine.Log, theirs wire.EpochEnd) error {
	end := min(theirs.EndOffset, log.Bounds().End)
	if _, ours := log.EpochEnd(theirs.Epoch); ours >= 0 {
		end = min(end, ours)
	}
	return log.Truncate(end)
}

// truncateWithoutEpochs falls back on the high watermark for a log so old that it has no epochs.
func truncateWithoutEpochs(log *engine.Log) error {
	bounds := log.Bounds()
	if _, hasEpochs := log.LatestEpoch(); hasEpochs || bounds.HighWatermark == bounds.End {
		return nil
	}
	return log.Truncate(bounds.HighWatermark)
}
