// Package statelog keeps a coordinator's state in the partitions of its internal
// topic that this broker leads. A Registry loads the state for each leader epoch
// and drops it when the epoch ends; a Log is the partition during one epoch.
//
// An append has no time-out. It completes when it is replicated, when it was
// refused with nothing written, or when the epoch ends. So state that changes
// only on completion never differs from what a replay would give. Whoever
// answers a client limits its own wait.
//
// Each led partition has one goroutine, which loads it, then appends and runs
// the completions, holding no lock of this package or of the partition.
package statelog

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

const (
	// maxQueuedBytes bounds what piles up behind an append whose replicas have stalled.
	maxQueuedBytes = 16 << 20
	// recordOverhead is at least what a record takes in a batch besides its key and value.
	recordOverhead = 32
	// headerOverhead is the same for a header.
	headerOverhead = 10
	// noTimeout stands in for a deadline that never comes.
	noTimeout = 100 * 365 * 24 * time.Hour
)

// ErrTooLarge means that an entry exceeds the topic's max.message.bytes or segment.bytes.
var ErrTooLarge = errors.New("the state is too large for one batch of the internal topic")

// Record is a key with its value, or with nil for a tombstone.
type Record struct {
	Key, Value []byte
	Headers    []batch.Header
}

// Size bounds the bytes that the record adds to a batch.
func (r Record) Size() int {
	size := len(r.Key) + len(r.Value) + recordOverhead
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value) + headerOverhead
	}
	return size
}

// Entry is records that are stored together or not at all.
type Entry struct {
	// Records belong to the log until Done. There is at least one.
	Records []Record
	// Producer makes the records part of its transaction, if it is set.
	Producer *batch.Producer
	// Verified is demanded of a transaction's first write if RequireVerification is set.
	Verified            engine.VerificationToken
	RequireVerification bool
	// Done gets the offset of the first record, or an error fit for the
	// coordinator's client. Calls come one at a time, in the order of Append.
	Done func(offset int64, err error)
}

// Log is one partition of an internal topic during one leader epoch. It is safe for concurrent use.
type Log struct {
	partition *replica.Partition
	epoch     int32
	tookOver  time.Time
	settings  Settings
	loadSlots chan struct{} // shared by the topic's partitions
	wake      sched.Signal

	mu          sync.Mutex // a leaf; guards the fields below
	queue       []Entry
	queuedBytes int
	ended       bool
}

// Partition returns the replica that the log writes to.
func (l *Log) Partition() *replica.Partition { return l.partition }

// Index returns the partition's number.
func (l *Log) Index() int32 { return l.partition.ID().Index }

// Epoch returns the leader epoch, which is also the coordinator's epoch.
func (l *Log) Epoch() int32 { return l.epoch }

// TookOver is [replica.Partition.TookOver] at the start of the epoch.
func (l *Log) TookOver() time.Time { return l.tookOver }

// MaxEntryBytes returns how much the sizes of one entry's records may add up to; 0 once the epoch has ended.
func (l *Log) MaxEntryBytes() int {
	log, err := l.partition.Log(l.epoch)
	if err != nil {
		return 0
	}
	config := log.Config()
	return int(min(int64(config.MaxBatchBytes), config.SegmentBytes)) - batch.HeaderSize
}

// Confirm fails unless the followers show that the epoch had not ended when
// the roll call began. Like an append, it waits for none of them under LeaderAckOnly.
func (l *Log) Confirm(ctx context.Context, roll *replica.RollCall) error {
	if l.settings.LeaderAckOnly || roll.Confirm(ctx, l.partition, l.epoch) == nil {
		return nil
	}
	// This broker may well go on leading, and librdkafka never repeats an OffsetFetch that got NOT_COORDINATOR.
	return kerr.CoordinatorLoadInProgress
}

// Append queues an entry. It neither waits nor calls Done, so the caller may
// hold its own locks. Done is called exactly once, unless Append fails.
func (l *Log) Append(entry Entry) error {
	size := 0
	for _, record := range entry.Records {
		size += record.Size()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.ended:
		return kerr.NotCoordinator
	case size > 0 && l.queuedBytes >= maxQueuedBytes:
		return errcode.New(kerr.CoordinatorNotAvailable, "too many writes are waiting for the replicas of %s", l.partition.ID())
	}
	l.queue = append(l.queue, entry)
	l.queuedBytes += size
	l.wake.Raise()
	return nil
}

// take returns what is queued, and makes spare the queue.
func (l *Log) take(spare []Entry) []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries := l.queue
	l.queue, l.queuedBytes = spare[:0], 0
	return entries
}

// serve appends until ctx ends. What arrives while one write is being replicated shares the next.
func (l *Log) serve(ctx context.Context) {
	w := writer{log: l, builder: batch.Builder{Codec: l.settings.Codec}}
	var entries []Entry
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
			entries = l.take(entries)
			w.write(ctx, entries)
			clear(entries)
		}
	}
}

// end refuses what is queued and whatever comes later.
func (l *Log) end() {
	l.mu.Lock()
	l.ended = true
	l.mu.Unlock()
	for _, entry := range l.take(nil) {
		entry.Done(-1, kerr.NotCoordinator)
	}
}
