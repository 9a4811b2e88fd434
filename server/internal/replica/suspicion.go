package replica

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// Records go from the file to the socket unchecked. So a replica learns of damage
// from a send that fails, and from a reader that keeps coming back for the same offset. The engine sees to failed reads.

const (
	// firstSuspectRepeat is above what a retry or two of a healthy reader come to.
	firstSuspectRepeat = 4
	// queuedRechecks is how many may wait. One that finds no room comes again, as its reader does.
	queuedRechecks = 64
	// probeFor is how long after a failed send a partition's records are read before they are promised.
	probeFor = time.Minute
)

// repeats counts how often a few recent offsets were served. Races lose counts, which only delays a check.
type repeats [4]atomic.Uint64 // the offset, shifted left by countBits, and its count

const countBits = 12

// note reports whether an offset is due a check: at counts that double, so that a popular one costs little.
func (r *repeats) note(offset int64) bool {
	key := uint64(offset) << countBits
	for i := range r {
		if seen := r[i].Load(); seen>>countBits<<countBits == key {
			count := (seen + 1) % (1 << countBits)
			r[i].Store(key | count)
			return count >= firstSuspectRepeat && bits.OnesCount64(count) == 1
		}
	}
	r[rand.N(len(r))].Store(key | 1)
	return false
}

// recheck is records that a reader may have refused.
type recheck struct {
	p      *Partition
	offset int64
	bytes  int
}

// Served notes that a reader gets records from an offset which it is not known to have just reached.
// Followers are counted apart, so that busy consumers cannot hide one that is stuck.
func (p *Partition) Served(offset int64, bytes int, toFollower bool) {
	counts := &p.consumerRepeats
	if toFollower {
		counts = &p.followerRepeats
	}
	if counts.note(offset) {
		select {
		case p.m.rechecks <- recheck{p, offset, bytes}:
		default:
		}
	}
}

// runRechecks looks at the records themselves first, as readers have many reasons to repeat and a segment is large.
func (m *Manager) runRechecks(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-m.rechecks:
			log, _, idle := r.p.standing()
			if idle != nil {
				continue
			}
			if offset, err := firstFault(log, r.offset, r.bytes); err != nil {
				m.peerLog.Warn("a reader keeps asking for records that look damaged", "partition", r.p.id, "offset", offset, "error", err)
				log.Replica().Suspect(offset)
			}
		}
	}
}

// firstFault checks the batches that a read from offset returns.
func firstFault(log *engine.Log, offset int64, bytes int) (int64, error) {
	var records engine.Range
	defer records.Release()
	if log.Read(offset, engine.ReadOptions{MaxBytes: bytes, AtLeastOne: true, Isolation: engine.ReadToEnd}, &records) != nil {
		return offset, nil //nolint:nilerr // the reader's next fetch meets it, and reports it
	}
	for b, err := range records.Batches() {
		if err == nil {
			err = checkEpoch(log, b)
		}
		if err == nil && b.LastOffset() >= records.Bounds.End {
			err = errors.New("a batch has offsets beyond the end of the log")
		}
		if err != nil {
			return offset, err
		}
		offset = b.LastOffset() + 1
	}
	return offset, nil
}

// SendFailed reports that records from offset on could not be read while they were being sent. That cost the reader its
// connection, and with it its other partitions. For a while reads check the batches first, and so fail for this partition alone.
func (p *Partition) SendFailed(offset int64, cause error) {
	p.probeUntil.Store(new(time.Now().Add(probeFor)))
	p.m.peerLog.Warn("cannot read records that were being sent", "partition", p.id, "offset", offset, "error", cause)
	if log, _, idle := p.standing(); idle == nil {
		log.Replica().Suspect(offset)
	}
}

// readLogLocked is [engine.Log.Read], with what a failure calls for.
func (p *Partition) readLogLocked(read *Read, into *engine.Range) error {
	options := engine.ReadOptions{
		MaxBytes: int(read.MaxBytes), AtLeastOne: read.AtLeastOne, Isolation: read.Isolation,
		EmptyBatches: read.Follower == wire.DebuggingReplica, // it may be mending its own replica
	}
	err := p.log.Read(read.Offset, options, into)
	if err == nil {
		if err = p.probe(into); err == nil {
			return nil
		}
		into.Release()
	} else if !errors.Is(err, engine.ErrCorruptLog) {
		return err
	}
	return p.damagedLocked(read, err)
}

func (p *Partition) probe(records *engine.Range) error {
	until := p.probeUntil.Load()
	if until == nil {
		return nil
	}
	if time.Now().After(*until) {
		p.probeUntil.CompareAndSwap(until, nil)
		return nil
	}
	for _, err := range records.Batches() {
		if err != nil {
			return err
		}
	}
	return nil
}

// damagedLocked chooses a reader's error. Clients retry a storage error in silence, which suits
// damage that is about to be mended. They hand CORRUPT_MESSAGE to the application.
func (p *Partition) damagedLocked(read *Read, cause error) error {
	m := p.m
	if read.Follower >= 0 {
		m.peerLog.Warn("a follower cannot copy past damage in this log; it stays out of sync, and a reassignment to it cannot end",
			"partition", p.id, "follower", read.Follower, "offset", read.Offset, "error", cause)
	}
	if state := m.opts.Metadata.Partition(p.id); p.Healing().Stuck() || state == nil || len(state.Replicas) == 1 {
		return errcode.New(kerr.CorruptMessage, "%v", cause)
	}
	if read.Follower < 0 {
		m.peerLog.Warn("cannot serve damaged records until they are mended", "partition", p.id, "offset", read.Offset, "error", cause)
	}
	return errcode.New(kerr.KafkaStorageError, "%v", cause)
}

// checkEpoch compares the leader epoch of a batch, which no checksum covers, with a log's history.
func checkEpoch(log *engine.Log, b batch.Batch) error {
	if ours := log.Replica().EpochAt(b.LastOffset()); ours != noEpoch && b.LeaderEpoch() != noEpoch && ours != b.LeaderEpoch() {
		return fmt.Errorf("the batch at offset %d is of leader epoch %d, where this log has %d", b.BaseOffset(), b.LeaderEpoch(), ours)
	}
	return nil
}
