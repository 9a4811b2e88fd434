// Package journal makes small appends to many logs durable with one write.
//
// The segments stay the truth: an append is written there first, and a copy goes to its
// directory's journal. Two files are overwritten in turn. When one is full, the logs that have
// entries in it are synced while the other takes over. After a power cut, [Replay] puts back what
// the segments have lost. An entry states a fact about a segment's bytes, so it can be replayed any number
// of times; whoever would make it false first removes the log's [Token].
package journal

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// Options tie a Journal to its directory.
type Options[Log comparable] struct {
	FS  vfs.FS
	Dir string
	// FileBytes is the size at which the other file takes over.
	FileBytes int64
	// CanGrow reports whether the disk can spare so many bytes.
	CanGrow func(n int64) bool

	// Written is told which entries have reached the disk, and how long that took. The calls come one at a time, in order.
	Written func(entries []Receipt[Log], took time.Duration)
	// Unwritten is told of entries that found no room. Their segments must be synced before any later entry counts.
	Unwritten func(entries []Receipt[Log])
	// Sync makes durable all that the logs' segments hold. It runs beside the writes.
	Sync func([]Log) error
	// Failed is told of a failure of the disk, before anybody who waits. The journal takes no more entries.
	Failed func(error)
}

// Receipt names an entry.
type Receipt[Log comparable] struct {
	Log   Log
	Token Token
	End   int64 // The offset after its batches.
}

// Journal writes one log directory's journal. It is safe for concurrent use.
type Journal[Log comparable] struct {
	opts    Options[Log]
	workers sync.WaitGroup

	active *file[Log] // Changed only by the goroutine that starts the writes, while none is under way.

	mu       sync.Mutex // Never held during I/O, and nothing is locked under it.
	work     sync.Cond
	finished sync.Cond
	next     *frame[Log] // Takes entries while those before are written.
	// Frames are numbered: next is started+1.
	started, wanted, done uint64
	running, closed       bool
	failed                bool // The disk has, so a frame that is already wanted is not written either.
	pace                  pace
	spare                 []*frame[Log]
	switchWanted          bool
	// idle is the other file, or nil while its logs are being synced. If that has failed, it still has them.
	idle *file[Log]
}

// frame is the entries of one write.
type frame[Log comparable] struct {
	data     []byte // Aligned, and begins with room for the header.
	receipts []Receipt[Log]

	// These are set when its write begins.
	number   uint64
	position int64
	known    extent
	buffers  [1][]byte // Scratch space for the write.
}

// New returns a journal for a directory that has none, and does not touch the disk.
func New[Log comparable](opts Options[Log]) *Journal[Log] {
	newFile := func(name string) *file[Log] {
		return &file[Log]{path: filepath.Join(opts.Dir, name), logs: map[Log]struct{}{}}
	}
	j := &Journal[Log]{opts: opts, active: newFile(logdir.JournalFiles[0]), idle: newFile(logdir.JournalFiles[1])}
	j.next = &frame[Log]{}
	j.active.generation = rand.Uint64() >> 1 // A client that knew it could make its records look like damage.
	j.work.L, j.finished.L = &j.mu, &j.mu
	return j
}

// Add copies an entry, whose batches are given as runs of size bytes in all, for the next Start or Wait.
// It never waits: if the disk is too far behind it refuses, and the caller syncs the segment instead.
func (j *Journal[Log]) Add(log Log, e *Entry, runs [][]byte, size int, end int64) (added bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	f := j.next
	need := max(len(f.data), frameHeaderSize) + entryHeaderSize + len(e.Partition.Topic) + size
	if j.closed || need > maxFrameSize {
		return false
	}
	if need > cap(f.data) {
		f.data = append(vfs.AlignedBuffer(wholeBlocks(min(2*need, maxFrameSize)))[:0], f.data...)
	}
	f.data = e.appendHeader(f.data[:max(len(f.data), frameHeaderSize)], size)
	for _, run := range runs {
		f.data = append(f.data, run...)
	}
	f.receipts = append(f.receipts, Receipt[Log]{Log: log, Token: e.Token, End: end})
	return true
}

// Start has the entries so far written, and does not wait.
func (j *Journal[Log]) Start() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.startLocked()
}

func (j *Journal[Log]) startLocked() {
	if len(j.next.receipts) == 0 || j.closed {
		return
	}
	j.wanted = j.started + 1
	if !j.running {
		j.running = true
		j.workers.Go(j.run)
	}
	j.work.Signal()
}

// Wait returns once the entries so far have been dealt with. Options.Written and Unwritten tell how.
func (j *Journal[Log]) Wait() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.startLocked()
	j.awaitLocked(j.wanted)
}

// awaitLocked returns once the frames up to a number have been dealt with.
func (j *Journal[Log]) awaitLocked(number uint64) {
	for j.done < number {
		j.finished.Wait()
	}
}

// Checkpoint begins to sync the logs that have entries, as if the file were full.
func (j *Journal[Log]) Checkpoint() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.switchWanted = true
	j.work.Signal()
}

// Close waits for the work that has been started, and leaves the files.
func (j *Journal[Log]) Close() (err error) {
	j.mu.Lock()
	j.closed = true
	j.work.Signal()
	j.mu.Unlock()
	j.workers.Wait()
	for _, f := range []*file[Log]{j.active, j.idle} {
		if f.handle != nil {
			err = errors.Join(err, f.handle.Close())
		}
	}
	return err
}
