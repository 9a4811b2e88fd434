package txn

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// tombstoneOverhead is at least what a tombstone takes in a batch besides its id.
var tombstoneOverhead = statelog.Record{Key: make([]byte, 4)}.Size()

// shard is one partition of the state topic, during one epoch of leading it.
type shard struct {
	c         *Coordinator
	ctx       context.Context // ends with the epoch
	log       *statelog.Log
	finishing sync.WaitGroup
	spellings coordrecord.Spellings // unchanged after the load

	mu      sync.Mutex // guards the fields below; only the log's queue is locked under it
	ledger  *ledger.Ledger
	changed map[string]chan error // closed by the id's next change
}

func (c *Coordinator) load(ctx context.Context, log *statelog.Log) (*shard, error) {
	s := &shard{c: c, ctx: ctx, log: log, ledger: ledger.New(), changed: map[string]chan error{}}
	if err := log.Replay(ctx, s.restore); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spellings = coordrecord.SpellingsOf(s.ledger.All())
	for id, t := range s.ledger.All() {
		s.finishIfPrepared(id, t)
	}
	return s, nil
}

func (s *shard) restore(b batch.Batch) error {
	if b.IsControl() {
		return nil
	}
	for record, err := range s.log.Records(b) {
		if err != nil {
			return err
		}
		key, err := coordrecord.DecodeTxnKey(record.Key)
		if errors.Is(err, coordrecord.ErrUnknownVersion) {
			s.c.peerLog.Warn("skipping a transaction record of an unknown kind", "partition", s.log.Index(), "offset", record.Offset)
			continue
		}
		if err != nil {
			return err
		}
		if record.Value == nil {
			s.ledger.Restore(key.TransactionalID, nil)
			continue
		}
		value, err := coordrecord.DecodeTxn(record.Value)
		if err != nil {
			return fmt.Errorf("transactional id %q: %w", errcode.Clip(key.TransactionalID), err)
		}
		s.ledger.Restore(key.TransactionalID, &value)
	}
	return nil
}

func (s *shard) unload() {
	s.finishing.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.changed {
		s.wakeLocked(id)
	}
}

// decide returns a verdict, and what to wait for: the outcome of storing its
// change, or else the next change to an id that is held up.
func (s *shard) decide(id string, decide decision) (stored, changed <-chan error, verdict error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change, verdict := decide(s, id, time.Now().UnixMilli())
	if change != nil {
		return s.storeLocked(*change), nil, verdict
	}
	if errors.Is(verdict, kerr.ConcurrentTransactions) && s.changed[id] == nil {
		s.changed[id] = make(chan error)
	}
	return nil, s.changed[id], verdict
}

// storeLocked appends changes, all or none. The outcome arrives once the ledger knows it.
func (s *shard) storeLocked(changes ...ledger.Change) <-chan error {
	outcome := make(chan error, 1)
	finishLocked := func(err error) {
		for _, change := range changes {
			s.completeChangeLocked(change, err)
		}
		if errors.Is(err, statelog.ErrTooLarge) {
			s.c.peerLog.Warn("cannot store a transaction", "id", errcode.Clip(changes[0].ID), "error", err)
		}
		outcome <- err
	}
	records, err := encode(changes, s.c.opts.TaggedRecords)
	if err == nil {
		err = s.log.Append(statelog.Entry{Records: records, Done: func(_ int64, err error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			finishLocked(err)
		}})
	}
	if err != nil {
		finishLocked(err)
	}
	return outcome
}

func encode(changes []ledger.Change, tagged bool) (records []statelog.Record, err error) {
	records = make([]statelog.Record, len(changes))
	for i, change := range changes {
		records[i].Key, err = coordrecord.TxnKey{TransactionalID: change.ID}.Encode()
		if err == nil && change.Next != nil {
			record := change.Next.Record()
			if !tagged {
				record = record.WithoutTags()
			}
			records[i].Value, err = record.Encode()
		}
		if err != nil {
			return nil, err
		}
	}
	return records, nil
}

func (s *shard) completeChangeLocked(change ledger.Change, err error) {
	if err == nil {
		s.ledger.Stored(change)
		s.finishIfPrepared(change.ID, change.Next)
	} else {
		s.ledger.Refused(change)
	}
	s.wakeLocked(change.ID)
}

func (s *shard) wakeLocked(id string) {
	if changed := s.changed[id]; changed != nil {
		close(changed)
		delete(s.changed, id)
	}
}

func (s *shard) abortOverdue(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, change := range s.ledger.AbortOverdue(now.UnixMilli()) {
		s.c.opts.Logger.Info("aborting a transaction that has timed out", "id", errcode.Clip(change.ID),
			"producer", change.Next.Producer.ID, "timeout_ms", change.Next.TimeoutMs)
		s.storeLocked(change) // if that fails, the next sweep finds it again
	}
}

func (s *shard) expireIDs(now time.Time) {
	cutoff := now.Add(-s.c.opts.IDExpiration)
	room := s.log.MaxEntryBytes()
	s.mu.Lock()
	defer s.mu.Unlock()
	for changes := s.ledger.Expire(cutoff.UnixMilli()); len(changes) > 0; {
		n, bytes := 0, 0
		for ; n < len(changes); n++ {
			bytes += len(changes[n].ID) + tombstoneOverhead
			if bytes > room && n > 0 {
				break
			}
		}
		s.storeLocked(changes[:n]...)
		changes = changes[n:]
	}
}
