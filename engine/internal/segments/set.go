// Package segments holds the segments of one log, and changes which there are in
// steps that a crash may interrupt anywhere.
//
// One goroutine at a time, the writer, may change a [Set]. Any number may read beside it.
package segments

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// Set is a log's segments, of which the last, the active one, is appended to.
type Set struct {
	FS *vfs.Cache

	// readers is read-locked during a read, and locked to take bytes or segments away.
	readers sync.RWMutex
	dir     atomic.Pointer[string]
	list    atomic.Pointer[List]

	// Only the writer touches these.
	Changed     bool      // The active segment's files need sealing and syncing at a stop.
	ActiveSince time.Time // When the active segment got its first batch.
	jitter      float64   // The active segment's share of RollPolicy.Jitter.
}

// New returns a set without segments, and does not touch the disk.
func New(fsys *vfs.Cache, dir string) *Set {
	s := &Set{FS: fsys, jitter: rand.Float64()}
	s.dir.Store(&dir)
	s.SetList(nil)
	return s
}

// Dir returns the partition's directory.
func (s *Set) Dir() string { return *s.dir.Load() }

// File returns the path of a name in the directory.
func (s *Set) File(name string) string { return filepath.Join(s.Dir(), name) }

// Path returns the path of a file that is named by an offset.
func (s *Set) Path(offset int64, suffix string) string { return segment.Path(s.Dir(), offset, suffix) }

// SyncDir makes the names in the directory durable.
func (s *Set) SyncDir() error { return s.FS.SyncDir(s.Dir()) }

// Segment returns a segment in the directory that is not yet created, loaded or part of the set.
func (s *Set) Segment(base int64, stage string) *segment.Segment {
	return segment.New(s.FS, s.Dir(), base, stage)
}

// List returns the segments as they are now.
func (s *Set) List() List { return *s.list.Load() }

// SetList replaces the segments, and does not touch the disk.
func (s *Set) SetList(list List) { s.list.Store(&list) }

// Active returns the last segment.
func (s *Set) Active() *segment.Segment { return s.List().Last() }

// BeginRead keeps all segments and their bytes in place until EndRead. More may be added meanwhile.
func (s *Set) BeginRead() { s.readers.RLock() }

// EndRead undoes BeginRead.
func (s *Set) EndRead() { s.readers.RUnlock() }

// WithoutReaders runs change while nobody reads.
func (s *Set) WithoutReaders(change func() error) error {
	s.readers.Lock()
	defer s.readers.Unlock()
	return change()
}

// Replace puts other segments, or none, in the place of a run of closed ones. It closes those and leaves their files.
func (s *Set) Replace(old List, with ...*segment.Segment) {
	s.readers.Lock()
	defer s.readers.Unlock()
	all := s.List()
	i := slices.Index(all, old[0])
	s.SetList(slices.Concat(all[:i], with, all[i+len(old):]))
	old.Close()
}

// Truncate drops the batch that holds offset and all after it, within WithoutReaders.
// It goes from the newest on, so that a crash leaves a prefix of the log. After an error it may be called again.
func (s *Set) Truncate(offset int64) error {
	all := s.List()
	s.Changed = true
	for last := len(all) - 1; last > all.Index(offset); last-- {
		s.RemoveAbortFlag(all[last])
		if err := errors.Join(all[last].Remove(), s.SyncDir()); err != nil {
			return err
		}
		s.SetList(slices.Clip(all[:last]))
	}
	return s.Active().Truncate(offset)
}

// Rename gives the directory another name, and syncs nothing.
func (s *Set) Rename(dir string) error {
	s.readers.Lock()
	defer s.readers.Unlock()
	if err := s.FS.Rename(s.Dir(), dir); err != nil {
		return err
	}
	for _, moved := range s.List() {
		moved.Moved(dir, "")
	}
	s.dir.Store(&dir)
	return nil
}

// Close releases the files, once the reads in progress have ended.
func (s *Set) Close() {
	s.readers.Lock()
	defer s.readers.Unlock()
	s.List().Close()
}
