package journal

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// Outcome is what a journal holds for one log.
type Outcome struct {
	Partition kafka.Partition
	// Present entries were in their segments already, and Missing ones were not.
	Present, Missing int
	MissingBytes     int64
	// Void entries no longer apply: the log has been cut, compacted, deleted or opened by another broker since.
	Void int
}

// Report is what a journal holds, by partition.
type Report struct {
	Logs   []Outcome
	Damage []Damage
}

// Check compares a log directory's journal with its logs, and changes nothing.
func Check(fsys vfs.FS, dir string, logs []logdir.Found) (Report, error) {
	return newReplay(fsys, logs, false).run(dir)
}

// Replay durably gives the segments what a power cut has taken from them, and then removes the journal.
// It comes before anything else changes the logs. Recovery must follow, to rebuild the indexes.
func Replay(fsys vfs.FS, dir string, logs []logdir.Found, commit *vfs.Commit) (Report, error) {
	r := newReplay(fsys, logs, true)
	report, err := r.run(dir)
	if err != nil {
		return report, err
	}
	// After the death of a process the entries are present, but only in the kernel's cache.
	for _, path := range slices.Sorted(maps.Keys(r.touched)) {
		commit.SyncFile(path)
	}
	if err := commit.Run(); err != nil {
		return report, err
	}
	return report, Remove(fsys, dir)
}

// Remove durably erases a journal whose entries are all on disk in their segments.
func Remove(fsys vfs.FS, dir string) error {
	removed := false
	for _, name := range logdir.JournalFiles {
		err := fsys.Remove(filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		removed = removed || err == nil
	}
	if !removed {
		return nil
	}
	return fsys.SyncDir(dir)
}

// replayedFiles bounds the descriptors that a replay holds.
const replayedFiles = 256

type replay struct {
	cache   *vfs.Cache
	write   bool
	logs    map[kafka.Partition]*replayedLog
	touched map[string]*replayedSegment
	found   []byte // Scratch space for what a segment holds.
}

type replayedLog struct {
	Outcome
	dir   string // Empty if there is no such log.
	files *layout.Files
}

type replayedSegment struct {
	*vfs.Handle
	size int64
}

func newReplay(fsys vfs.FS, logs []logdir.Found, write bool) *replay {
	r := &replay{
		cache: vfs.NewCache(fsys, replayedFiles, 0), write: write,
		logs: map[kafka.Partition]*replayedLog{}, touched: map[string]*replayedSegment{},
	}
	for _, found := range logs {
		r.logs[found.Partition] = &replayedLog{dir: found.Path}
	}
	return r
}

func (r *replay) run(dir string) (report Report, err error) {
	report.Damage, err = Scan(r.cache, dir, r.apply)
	for _, s := range r.touched {
		s.Close()
	}
	for _, p := range slices.SortedFunc(maps.Keys(r.logs), kafka.Partition.Compare) {
		if o := r.logs[p].Outcome; o != (Outcome{}) {
			o.Partition = p
			report.Logs = append(report.Logs, o)
		}
	}
	return report, err
}

func (r *replay) apply(e Entry) error {
	log := r.logs[e.Partition]
	if log == nil {
		log = &replayedLog{}
		r.logs[e.Partition] = log
	}
	s, err := r.segmentOf(log, e)
	if err != nil {
		return err
	}
	// An entry beyond the end followed a large append that was not synced, so it was not acknowledged either.
	if s == nil || e.Position > s.size {
		log.Void++
		return nil
	}
	f, err := s.Pin()
	if err != nil {
		return err
	}
	defer s.Unpin()
	r.found = slices.Grow(r.found[:0], len(e.Batches))[:len(e.Batches)]
	n, err := f.ReadAt(r.found, e.Position)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if bytes.Equal(r.found[:n], e.Batches) {
		log.Present++
		return nil
	}
	log.Missing++
	log.MissingBytes += int64(len(e.Batches))
	s.size = max(s.size, e.Position+int64(len(e.Batches)))
	if r.write {
		_, err = f.WriteAt(e.Batches, e.Position)
	}
	return err
}

// segmentOf returns nil if the entry is void.
func (r *replay) segmentOf(log *replayedLog, e Entry) (*replayedSegment, error) {
	if log.dir == "" {
		return nil, nil
	}
	if log.files == nil {
		files, err := layout.List(r.cache, log.dir)
		if err != nil {
			return nil, err
		}
		log.files = &files
	}
	// A repair leaves an order to recover. A segment's name is on disk before its first entry, so only retention removes it.
	repaired := len(log.files.Offsets(logdir.RecoverSuffix)) > 0
	if repaired || !log.files.Has(int64(e.Token), logdir.JournalTokenSuffix) || !log.files.Has(e.Base, segment.LogSuffix) {
		return nil, nil
	}
	path := segment.Path(log.dir, e.Base, segment.LogSuffix)
	if r.touched[path] == nil {
		info, err := r.cache.Stat(path)
		if err != nil {
			return nil, err
		}
		r.touched[path] = &replayedSegment{Handle: r.cache.Handle(path), size: info.Size}
	}
	return r.touched[path], nil
}
