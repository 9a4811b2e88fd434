package replica

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/wire"
)

// The timestamps by which ListOffsets asks for something other than a time.
const (
	Latest                = -1
	Earliest              = -2
	MaxTimestamp          = -3
	EarliestLocal         = -4
	LatestTiered          = -5
	EarliestPendingUpload = -6
)

// NoOffset is the answer to a query that nothing matches.
var NoOffset = engine.TimedOffset{Offset: -1, TimestampMs: -1, LeaderEpoch: noEpoch}

// OffsetQuery asks for the first offset at or after a time.
type OffsetQuery struct {
	TimestampMs int64
	LeaderEpoch int32
	Isolation   engine.Isolation
	LeaderOnly  bool
}

func readableEnd(bounds engine.Bounds, isolation engine.Isolation) int64 {
	switch isolation {
	case engine.ReadToEnd:
		return bounds.End
	case engine.ReadCommitted:
		return bounds.LastStable
	default:
		return bounds.HighWatermark
	}
}

// Offset answers a query, with NoOffset if nothing matches.
func (p *Partition) Offset(query OffsetQuery) (engine.TimedOffset, error) {
	if err := p.roleMu.RLock(); err != nil {
		return NoOffset, err
	}
	defer p.roleMu.RUnlock()
	if err := p.checkLocked(query.LeaderEpoch, query.LeaderOnly); err != nil {
		return NoOffset, err
	}
	bounds := p.log.Bounds()
	end := readableEnd(bounds, query.Isolation)
	// Until then the end could be below one that the previous leader gave out (KIP-207).
	endUnsure := p.leader != nil && query.Isolation != engine.ReadToEnd && bounds.HighWatermark < p.leader.EpochStart

	var (
		match engine.TimedOffset
		found bool
		err   error
	)
	switch query.TimestampMs {
	case Earliest, EarliestLocal:
		return engine.TimedOffset{Offset: bounds.Start, TimestampMs: -1, LeaderEpoch: p.log.Replica().EpochAt(bounds.Start)}, nil
	case LatestTiered, EarliestPendingUpload:
		return NoOffset, nil
	case Latest:
		if !endUnsure {
			return engine.TimedOffset{Offset: end, TimestampMs: -1, LeaderEpoch: p.leaderEpoch}, nil
		}
	case MaxTimestamp:
		match, found, err = p.log.MaxTimestamp()
	default:
		match, found, err = p.log.OffsetForTime(query.TimestampMs)
	}
	switch {
	case err != nil:
		return NoOffset, err
	case found && match.Offset < end:
		return match, nil
	case endUnsure:
		return NoOffset, kerr.OffsetNotAvailable
	default:
		return NoOffset, nil
	}
}

// SegmentOffsets answers the first version of ListOffsets: up to limit offsets,
// newest first, at which segments begin that were last written before the time.
func (p *Partition) SegmentOffsets(query OffsetQuery, limit int) ([]int64, error) {
	if err := p.roleMu.RLock(); err != nil {
		return nil, err
	}
	defer p.roleMu.RUnlock()
	if err := p.checkLocked(noEpoch, query.LeaderOnly); err != nil {
		return nil, err
	}
	bounds := p.log.Bounds()
	starts := p.log.Replica().SegmentStarts()
	if len(starts) > 0 && starts[len(starts)-1].Size > 0 {
		starts = append(starts, engine.SegmentStart{Offset: bounds.End, ModifiedMs: time.Now().UnixMilli()})
	}
	if query.TimestampMs == Earliest {
		starts = starts[:min(1, len(starts))]
	}
	for query.TimestampMs >= 0 && len(starts) > 0 && starts[len(starts)-1].ModifiedMs > query.TimestampMs {
		starts = starts[:len(starts)-1]
	}
	var offsets []int64
	end := readableEnd(bounds, query.Isolation)
	for _, start := range slices.Backward(starts[len(starts)-min(max(limit, 0), len(starts)):]) {
		offsets = append(offsets, min(max(start.Offset, bounds.Start), end))
	}
	return slices.Compact(offsets), nil
}

// EpochEnd returns the largest epoch not above the given one, and where it ended.
func (p *Partition) EpochEnd(leaderEpoch, epoch int32) (wire.EpochEnd, error) {
	log, err := p.Log(leaderEpoch)
	if err != nil {
		return wire.EpochEnd{Epoch: noEpoch, EndOffset: -1}, err
	}
	found, end := log.Replica().EpochEnd(epoch)
	return wire.EpochEnd{Epoch: found, EndOffset: end}, nil
}
