package group

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

const (
	// maxBacklogBytes is where a group stops taking requests that could add to its backlog.
	maxBacklogBytes = 16 << 20
	rewritePause    = time.Second
)

var errBacklog = errcode.New(kerr.CoordinatorNotAvailable, "the group's latest changes are not stored yet")

// backlog is the records by which a group's memory is ahead of its log. Each builds on those before
// it, so one write is under way at a time, and one that is refused is repeated.
type backlog struct {
	records  []statelog.Record
	bytes    int
	stored   int // records that have left it
	receipts []*receipt
	writing  bool
	retryAt  time.Time // zero unless the last write was refused
}

// receipt says when the records up to some point are stored, or that a write was refused.
type receipt struct {
	after int
	then  func(time.Time, error) // may be nil
	err   error                  // set before done is closed
	done  chan struct{}
}

func (b *backlog) empty() bool { return len(b.records) == 0 }

func (b *backlog) add(record statelog.Record) {
	b.records = append(b.records, record)
	b.bytes += record.Size()
}

// addModern fails only for a name that the group should have refused.
func (b *backlog) addModern(records []modern.Record) (err error) {
	for _, r := range records {
		var record statelog.Record
		var keyErr, valueErr error
		record.Key, keyErr = r.Key.Encode()
		if r.Value != nil {
			record.Value, valueErr = r.Value.Encode()
		}
		if fault := cmp.Or(keyErr, valueErr); fault != nil {
			err = fault
			continue
		}
		b.add(record)
	}
	return err
}

// receipt returns one for all that has been added, or nil if that is stored. then is called under the shard's lock.
func (b *backlog) receipt(then func(time.Time, error)) *receipt {
	if b.empty() {
		return nil
	}
	after := b.stored + len(b.records)
	if n := len(b.receipts); n > 0 && then == nil && b.receipts[n-1].after == after {
		return b.receipts[n-1]
	}
	r := &receipt{after: after, then: then, done: make(chan struct{})}
	b.receipts = append(b.receipts, r)
	return r
}

// next returns the records for one write: as many as fit, and at least one.
func (b *backlog) next(maxBytes int) []statelog.Record {
	n, size := 1, b.records[0].Size()
	for ; n < len(b.records) && size+b.records[n].Size() <= maxBytes; n++ {
		size += b.records[n].Size()
	}
	return b.records[:n:n]
}

// settle ends the write of the first n records.
func (b *backlog) settle(now time.Time, n int, err error) {
	b.writing, b.retryAt = false, now.Add(rewritePause)
	if err == nil {
		for _, record := range b.records[:n] {
			b.bytes -= record.Size()
		}
		b.records, b.stored, b.retryAt = b.records[n:], b.stored+n, time.Time{}
	}
	if b.empty() {
		b.records = nil
	}
	receipts := b.receipts
	for len(b.receipts) > 0 && (err != nil || b.receipts[0].after <= b.stored) {
		b.receipts = b.receipts[1:]
	}
	for _, r := range receipts[:len(receipts)-len(b.receipts)] { // which may add others
		r.err = err
		close(r.done)
		if r.then != nil {
			r.then(now, err)
		}
	}
}

// drainLocked begins the group's next write, if one is due.
func (s *shard) drainLocked(g *group, now time.Time) {
	b := &g.backlog
	if b.empty() || b.writing || now.Before(b.retryAt) {
		return
	}
	records := b.next(s.log.MaxEntryBytes())
	settle := func(now time.Time, _ int64, err error) {
		if err != nil && !errors.Is(err, kerr.NotCoordinator) {
			s.c.peerLog.Warn("cannot store a group", "group", errcode.Clip(g.id), "error", err)
		}
		b.settle(now, len(records), err)
	}
	b.writing = true
	if err := s.appendLocked(g, statelog.Entry{Records: records}, settle, func(error) {}); err != nil {
		settle(now, -1, err)
	}
}

// updateStored is update for a request whose answer holds only once the group's records are stored.
// The group's own refusals wait too: they may rest on a change that the next coordinator would not know.
func (s *shard) updateStored(ctx context.Context, id string, do func(*group, time.Time) error) error {
	var stored *receipt
	refusal := s.update(id, func(g *group, now time.Time) error {
		if g.backlog.bytes > maxBacklogBytes {
			return errBacklog
		}
		err := do(g, now)
		s.collectLocked(g, now)
		stored = g.backlog.receipt(nil)
		return err
	})
	if stored == nil {
		return refusal
	}
	ctx, cancel := context.WithTimeout(ctx, s.c.opts.WriteTimeout)
	defer cancel()
	switch _, err := await(ctx, s, stored.done); {
	case errors.Is(err, kerr.NotCoordinator) || err == nil && errors.Is(stored.err, kerr.NotCoordinator):
		return kerr.NotCoordinator
	case err != nil || stored.err != nil:
		return errBacklog
	default:
		return refusal
	}
}
