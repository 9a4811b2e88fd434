// Package segment is one stretch of a partition's log: a file of batches laid
// end to end, and its three indexes. It appends, finds byte ranges for readers,
// scans, and rebuilds itself from the batches. Policy belongs to the caller:
// when to roll, when to sync, and what to do about damage.
//
// One goroutine at a time may change a segment. Readers may run beside Append,
// Seal and Rename, but not beside Truncate, Rebuild, Resume, Reindex, ReplaceAborts,
// SetHoles, Lengthen, Restore or Close. A [Range] stays readable through all of those.
//
// Nothing survives a crash unless it went through a [vfs.Commit].
package segment

import (
	"errors"
	"iter"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// MaxSpan is the furthest that an index entry can lie from the base offset, and from the start of the file.
const MaxSpan = math.MaxInt32

// Segment is a file of batches with its indexes.
type Segment struct {
	base    int64
	cache   *vfs.Cache
	log     *vfs.Handle
	offsets *index.Offsets
	times   *index.Times
	aborts  *index.Aborts

	// Only the writer touches these.
	indexedAt     int64 // The position of the last offset index entry.
	reservedTo    int64
	writeBackFrom int64
	firstMs       int64 // The first batch's timestamp, once known.
	unindexable   bool  // Reindex has met a bad batch.

	hasAborts atomic.Bool
	version   atomic.Uint64
	window    windowPolicy

	mu sync.Mutex // Never held during I/O. The writer reads without it.
	extent
	marks    [8]mark // Where the latest appends began and the latest reads ended, which is where most reads begin.
	nextMark int
	checked  checkedRun
	holes    []Hole // Readers need no lock for it, as it does not change beside them.
}

// extent is how far a segment reaches.
type extent struct {
	size      int64
	end       int64 // The offset after the last batch.
	lastBatch int64 // Its position.
	newest    index.TimeEntry
}

// mark says that the first batch to reach offset is at position.
type mark struct{ offset, position int64 }

// New returns an empty segment without touching the disk; Create, Load or
// Rebuild comes next. Every file name ends in stage, which is usually empty.
func New(cache *vfs.Cache, dir string, base int64, stage string) *Segment {
	stem := Path(dir, base, "")
	s := &Segment{
		base:    base,
		cache:   cache,
		log:     cache.Handle(stem + LogSuffix + stage),
		offsets: index.NewOffsets(cache, stem+OffsetIndexSuffix+stage, base),
		times:   index.NewTimes(cache, stem+TimeIndexSuffix+stage, base),
		aborts:  index.NewAborts(cache, stem+AbortIndexSuffix+stage, base),
	}
	s.setExtent(s.emptyExtent())
	return s
}

// Create makes the segment's files, empty. If it fails it leaves none behind.
func (s *Segment) Create() error {
	err := vfs.WriteFile(s.cache, s.log.Path(), nil)
	if err == nil {
		err = errors.Join(s.offsets.Create(), s.times.Create())
	}
	if err != nil {
		return errors.Join(err, s.Remove())
	}
	return nil
}

func (s *Segment) emptyExtent() extent {
	return extent{end: s.base, newest: index.TimeEntry{TimestampMs: batch.NoTimestamp, Offset: s.base}}
}

// setExtent forgets whatever was known about the bytes of the file.
func (s *Segment) setExtent(e extent) {
	s.reservedTo, s.writeBackFrom, s.firstMs = e.size, e.size, math.MinInt64
	s.version.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.extent = e
	s.holes = slices.DeleteFunc(slices.Clone(s.holes), func(h Hole) bool { return h.End > e.size })
	s.forgetMarksLocked()
}

func (s *Segment) forgetMarksLocked() {
	s.checked = checkedRun{}
	for i := range s.marks {
		s.marks[i] = mark{offset: s.base}
	}
}

func (s *Segment) snapshot() extent {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.extent
}

// Base returns the lowest offset that the segment may hold.
func (s *Segment) Base() int64 { return s.base }

// End returns the offset after the last batch, or Base if there is none.
func (s *Segment) End() int64 { return s.snapshot().end }

// Size returns the bytes of batches.
func (s *Segment) Size() int64 { return s.snapshot().size }

// Reach returns Size and End as of one moment.
func (s *Segment) Reach() (size, end int64) {
	e := s.snapshot()
	return e.size, e.end
}

// Newest returns the largest timestamp and the offset of the first batch that has it.
func (s *Segment) Newest() index.TimeEntry { return s.snapshot().newest }

// Path returns the name of the file of batches.
func (s *Segment) Path() string { return s.log.Path() }

// ModTime returns when the last batch was appended, or the time given to Backdate since.
func (s *Segment) ModTime() (time.Time, error) {
	info, err := s.cache.Stat(s.Path())
	return info.ModTime, unreadable(s.log, err)
}

// Backdate sets ModTime. If that fails, as for a file of another user, the segment only seems younger.
func (s *Segment) Backdate(t time.Time) { _ = s.cache.SetModTime(s.Path(), t) }

// keepingModTime runs a change to the file that appends nothing.
func (s *Segment) keepingModTime(change func() error) error {
	if modified, err := s.ModTime(); err == nil { // The change meets any error that matters.
		defer s.Backdate(modified)
	}
	return change()
}

// Sync makes the batches durable, which is all that an acknowledgement needs.
func (s *Segment) Sync() error { return s.log.Sync() }

// SyncBatchesIn adds what Sync does to a commit.
func (s *Segment) SyncBatchesIn(c *vfs.Commit) { c.SyncHandle(s.log) }

// SyncIn adds the batches and the index files, as far as they are written, to a commit.
func (s *Segment) SyncIn(c *vfs.Commit) {
	for _, h := range s.files() {
		c.SyncHandle(h)
	}
}

// files yields the files that exist, with their suffixes. The batches come
// first: a rename that stops half way is completed by that file's name.
func (s *Segment) files() iter.Seq2[string, *vfs.Handle] {
	return func(yield func(string, *vfs.Handle) bool) {
		suffixes := [...]string{LogSuffix, OffsetIndexSuffix, TimeIndexSuffix, AbortIndexSuffix}
		for i, h := range [...]*vfs.Handle{s.log, s.offsets.Handle(), s.times.Handle(), s.aborts.Handle()} {
			if h != nil && !yield(suffixes[i], h) {
				return
			}
		}
	}
}

// Paths returns the names of the segment's files, the batches first.
func (s *Segment) Paths() []string {
	var paths []string
	for _, h := range s.files() {
		paths = append(paths, h.Path())
	}
	return paths
}

// Rename gives the files a new stage. If between is not nil it runs once the
// file of batches has its new name and before any index has.
func (s *Segment) Rename(dir, stage string, between func() error) error {
	for suffix, h := range s.files() {
		if err := h.Rename(Path(dir, s.base, suffix+stage)); err != nil {
			return err
		}
		if h == s.log && between != nil {
			if err := between(); err != nil {
				return err
			}
		}
	}
	s.Moved(dir, stage)
	return nil
}

// Moved records that the files now have these names, as after their directory was renamed.
func (s *Segment) Moved(dir, stage string) {
	s.version.Add(1)
	s.log.Moved(Path(dir, s.base, LogSuffix+stage))
	s.offsets.Moved(Path(dir, s.base, OffsetIndexSuffix+stage))
	s.times.Moved(Path(dir, s.base, TimeIndexSuffix+stage))
	s.aborts.Moved(Path(dir, s.base, AbortIndexSuffix+stage))
}

// Close releases the files without writing to them.
func (s *Segment) Close() {
	s.log.Close()
	s.offsets.Close()
	s.times.Close()
	s.aborts.Close()
}

// Remove closes the segment and erases its files.
func (s *Segment) Remove() error {
	s.Close()
	for _, path := range s.Paths() {
		if err := vfs.RemoveIfPresent(s.cache, path); err != nil {
			return err
		}
	}
	return nil
}
