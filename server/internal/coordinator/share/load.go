package share

import (
	"context"
	"errors"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
)

// load takes all that the log holds, whatever the memory limit: it has been acknowledged.
func (c *Coordinator) load(ctx context.Context, log *statelog.Log) (*shard, error) {
	s := &shard{c: c, log: log, entries: map[Key]*entry{}}
	err := log.Replay(ctx, func(b batch.Batch) error {
		if b.IsControl() {
			return nil
		}
		for record, err := range log.Records(b) {
			if err == nil {
				err = s.replay(record)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for key, e := range s.entries {
		s.countLocked(e, sizeOf(key, e.state))
	}
	return s, nil
}

func (s *shard) replay(record batch.Record) error {
	s.end = record.Offset + 1
	key, kind, err := coordrecord.DecodeShareStateKey(record.Key)
	switch e := s.entries[key]; {
	case errors.Is(err, coordrecord.ErrUnknownVersion):
		s.c.peerLog.Warn("skipped a record of a newer broker", "partition", s.log.Partition().ID(), "offset", record.Offset, "error", err)
	case err != nil:
		return err
	case record.Value == nil:
		delete(s.entries, key)
	case kind == coordrecord.ShareSnapshotKind:
		snapshot, err := coordrecord.DecodeShareSnapshot(record.Value)
		if err != nil {
			return err
		}
		if snapshot.LeaderEpoch == 0 && snapshot.Led == 0 {
			snapshot.LeaderEpoch = Unset // or a leader would take a start that was set later for one past the end of that epoch
		}
		snapshot.Ranges = merge(ordered(snapshot.Ranges), nil, snapshot.Start)
		s.entries[key] = &entry{state: (*state)(&snapshot), snapshotAt: record.Offset}
	case e != nil: // or else its snapshot has been trimmed, because a later one or a tombstone follows
		update, err := coordrecord.DecodeShareUpdate(record.Value)
		if err != nil {
			return err
		}
		e.apply(change{e.state.updated(update, record.Timestamp), &update}, record.Offset)
	}
	return nil
}
