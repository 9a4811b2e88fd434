package share

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

const (
	// entryBytes is what a share-partition takes with its first freeRanges, besides its group's id.
	entryBytes, freeRanges = 512, 8
	// rangeBytes allows for a list that has room to grow.
	rangeBytes = 48
	// maxWaiting bounds the requests in line for one share-partition. Its leader sends one at a time.
	maxWaiting = 16
)

var (
	errFull = errcode.New(kerr.CoordinatorNotAvailable, "millrace.max.share.state.bytes is used up")
	errBusy = errcode.New(kerr.CoordinatorNotAvailable, "too many requests are waiting for this share-partition")
)

// shard is one partition of the state topic during one leader epoch.
type shard struct {
	c   *Coordinator
	log *statelog.Log
	// trimmable is where the log could have started at the last pruning. Only the pruning uses it.
	trimmable int64

	mu      sync.Mutex // before the log's; guards the fields below, and the entries
	entries map[Key]*entry
	end     int64 // the offset after the last record that has been applied
	bytes   int64
}

// entry is a share-partition that has a state, or is about to.
type entry struct {
	state      *state
	snapshotAt int64 // the offset of its last snapshot
	updates    int   // since then
	bytes      int64 // counted against the limit
	seen       bool  // the metadata cache has had its topic
	writing    bool
	waiting    []call
}

type call struct {
	ctx context.Context
	Request
	done func(Result)
}

// replies are sent once the shard's lock is released.
type replies []func()

func (r *replies) add(c call, result Result) { *r = append(*r, func() { c.done(result) }) }

func (r *replies) send() {
	for _, reply := range *r {
		reply()
	}
}

func (s *shard) send(c call) {
	var out replies
	defer out.send()
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[c.Key]
	if e == nil {
		e = &entry{}
	}
	switch {
	case c.Action == Summarize:
		out.add(c, Result{Summary: e.state.summary()})
	case len(e.waiting) >= maxWaiting:
		out.add(c, failure(errBusy))
	default:
		s.entries[c.Key] = e
		e.waiting = append(e.waiting, c)
		s.proceedLocked(c.Key, e, &out)
	}
}

// proceedLocked starts the next request that is in line, unless one is being written.
func (s *shard) proceedLocked(key Key, e *entry, out *replies) {
	for !e.writing && len(e.waiting) > 0 {
		c := e.waiting[0]
		e.waiting = slices.Delete(e.waiting, 0, 1)
		if err := s.startLocked(e, c); err != nil {
			out.add(c, failure(err))
		}
	}
	if !e.writing {
		s.countLocked(e, sizeOf(key, e.state))
		if e.state == nil {
			delete(s.entries, key)
		}
	}
}

func (s *shard) startLocked(e *entry, c call) error {
	if c.ctx.Err() != nil {
		return errNoAnswer
	}
	change, err := e.state.decide(c.Request, time.Now().UnixMilli())
	if err != nil {
		return err
	}
	size := sizeOf(c.Key, change.next)
	if size > e.bytes && s.c.bytes.Load()+size-e.bytes > s.c.opts.MaxBytes {
		s.c.peerLog.Warn("refused the state of a share group: millrace.max.share.state.bytes is used up", "group", errcode.Clip(c.Group))
		return errFull
	}
	if c.Action == Read && c.Cut != nil && c.Cut.Takes(e.state.Start, e.state.Ranges) {
		s.c.peerLog.Warn("a share group had got further than the log goes; it continues from where the two part",
			"group", errcode.Clip(c.Group), "partition", c.Partition, "start", e.state.Start, "offset", c.Cut.End)
	}
	if change.next != nil && (change.update == nil || e.updates >= s.c.opts.UpdatesPerSnapshot) {
		change.next, change.update = change.next.snapshotted(), nil
	}
	record, err := change.record(c.Key)
	if err != nil {
		return err
	}
	err = s.log.Append(statelog.Entry{
		Records: []statelog.Record{record},
		Done:    func(offset int64, err error) { s.written(e, c, change, offset, err) },
	})
	if err == nil {
		e.writing = true
		s.countLocked(e, max(size, e.bytes))
	}
	return err
}

func (s *shard) written(e *entry, c call, change change, offset int64, err error) {
	result := failure(err)
	var out replies
	s.mu.Lock()
	if err == nil {
		e.apply(change, offset)
		s.end = offset + 1
		result.Summary = e.state.summary()
		if c.Action == Read {
			result.Ranges = e.state.Ranges
		}
	}
	e.writing = false
	s.proceedLocked(c.Key, e, &out)
	s.mu.Unlock()
	c.done(result)
	out.send()
}

func (e *entry) apply(c change, offset int64) {
	e.state = c.next
	if c.update != nil {
		e.updates++
	} else {
		e.snapshotAt, e.updates = offset, 0
	}
}

func (c change) record(key Key) (record statelog.Record, err error) {
	kind := coordrecord.ShareSnapshotKind
	if c.update != nil {
		kind = coordrecord.ShareUpdateKind
		record.Value, err = c.update.Encode()
	} else if c.next != nil {
		record.Value, err = coordrecord.ShareSnapshot(*c.next).Encode()
	}
	if err == nil {
		record.Key, err = key.Encode(kind)
	}
	return record, err
}

func sizeOf(key Key, s *state) int64 {
	if s == nil {
		return 0
	}
	return int64(entryBytes + len(key.Group) + max(len(s.Ranges)-freeRanges, 0)*rangeBytes)
}

func (s *shard) countLocked(e *entry, bytes int64) {
	s.c.bytes.Add(bytes - e.bytes)
	s.bytes += bytes - e.bytes
	e.bytes = bytes
}

func (s *shard) unload() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.c.bytes.Add(-s.bytes)
	s.bytes, s.entries = 0, map[Key]*entry{}
}
