package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/segment/batch"
)

// ErrStaleCopy means that a log's source may have removed tombstones or transaction markers
// that the log never got. It cannot catch up, and must be copied from the start.
var ErrStaleCopy = errors.New("the source has compacted past the end of this copy")

// Source is what the log that is being copied says of the records that it sends.
type Source struct {
	Hold    Hold
	Arrival Arrival
}

// CatchUp is Replicate for records that were committed before this log got them. They keep their
// time of arrival, and it fails with ErrStaleCopy if they could leave the log wrong.
func (l Replica) CatchUp(records []byte, maxLeaderEpoch int32, from Source) (AppendResult, error) {
	return l.replicate(records, maxLeaderEpoch, &from)
}

// admitCatchUp needs appendMu. It reads no clock: a copy is judged by what its source has done, not by how long it was away.
func (l Replica) admitCatchUp(records []byte, from *Source, config *Config) error {
	l.mu.Lock()
	empty, compacted := l.start == l.end, config.Compact || l.compaction.CleanedTo() > 0
	l.mu.Unlock()
	if empty || from.Hold.PurgedTo <= l.end {
		l.sourceHold = from.Hold.ID
	}
	end, thinned := l.end, false
	for len(records) > 0 {
		b := batch.Batch(records)
		thinned = thinned || layout.Thinned(b, end)
		end, records = b.LastOffset()+1, records[b.Size():]
	}
	if !thinned {
		return nil
	}
	if compacted && l.sourceHold != from.Hold.ID {
		return fmt.Errorf("%w: %s ends at offset %d", ErrStaleCopy, l.partition, l.end)
	}
	l.compaction.Purges.Presume(end)
	return nil
}

// alignWith needs appendMu. It rolls where the source did, so that older records need not wait for newer ones to expire.
func (l Replica) alignWith(from *Source) error {
	if !from.Arrival.StartsSegment || l.active().Size() == 0 {
		return nil
	}
	return l.roll(l.end)
}

// backdate needs appendMu. It gives the active segment the time at which its newest records reached the source.
func (l Replica) backdate(from *Source, now time.Time) {
	active, arrived := l.active(), now.Add(-from.Arrival.Age)
	if from.Arrival.Age == UnknownAge {
		// Such a source expires records by their timestamps alone.
		ms := active.Newest().TimestampMs
		if ms < 0 || ms > now.UnixMilli() {
			return
		}
		arrived = time.UnixMilli(ms)
	}
	active.Backdate(arrived)
}

// Hold is a log's promise to a replica that is catching up with it.
type Hold struct {
	// ID stays the same for as long as nothing has been purged ahead of the replica.
	ID int64
	// PurgedTo is an offset from which nothing has been purged.
	PurgedTo int64
}

// Hold keeps the tombstones and markers from offset on, for a replica that has just read there.
// It lapses after Config.DeleteRetention or patience, whichever is longer, unless it is called again.
func (l Replica) Hold(replica int32, offset int64, patience time.Duration) Hold {
	expires := time.Now().Add(max(patience, l.config.Load().DeleteRetention))
	id, purgedTo := l.compaction.Purges.Hold(replica, offset, expires)
	return Hold{ID: id, PurgedTo: purgedTo}
}

// ReleaseHold ends the Hold of a replica that has caught up, if it has one.
func (l Replica) ReleaseHold(replica int32) { l.compaction.Purges.Release(replica) }
