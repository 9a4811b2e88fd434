package journal

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Outcome is what a journal holds for one log.
type Outcome struct {
	Partition kafka.Partition
	Dir       string // Empty if there is no such log.
	// Present entries were in their segments already, and Missing ones were not.
	Present, Missing int
	MissingBytes     int64
	// FirstMissing and LastMissing bound the offsets of the missing entries.
	FirstMissing, LastMissing int64
	// Void entries no longer apply: the log has been cut, compacted, deleted or opened by another broker since.
	Void int
}

func (o *Outcome) addMissing(batches []byte) {
	first := o.MissingBytes == 0
	o.Missing++
	o.MissingBytes += int64(len(batches))
	for b, rest, err := batch.Next(batches); err == nil; b, rest, err = batch.Next(rest) {
		if first || b.BaseOffset() < o.FirstMissing {
			o.FirstMissing, first = b.BaseOffset(), false
		}
		o.LastMissing = max(o.LastMissing, b.LastOffset())
	}
}

// Report is what a journal holds, by partition.
type Report struct {
	Logs   []Outcome
	Damage []Damage
}

// Patch is bytes that a segment lacks.
type Patch struct {
	Path     string
	Position int64
	Data     []byte
}

// Check compares a log directory's journal with its logs, and changes nothing.
// It shows missing what Replay would write, in that order. A patch's data is valid until missing returns.
func Check(fsys vfs.FS, dir string, logs []logdir.Found, missing func(Patch) error) (Report, error) {
	return newComparison(fsys, logs, missing).run(dir)
}

// Replay is Apply and then Remove.
func Replay(fsys vfs.FS, dir string, logs []logdir.Found, commit *vfs.Commit) (Report, error) {
	report, err := Apply(fsys, dir, logs, commit)
	if err != nil {
		return report, err
	}
	return report, Remove(fsys, dir)
}

// Apply durably gives the segments what a power cut has taken from them. Remove or Reset must follow before
// anything else changes the logs, and then recovery, to rebuild the indexes.
func Apply(fsys vfs.FS, dir string, logs []logdir.Found, commit *vfs.Commit) (Report, error) {
	c := newComparison(fsys, logs, func(p Patch) error {
		return vfs.With(fsys, p.Path, os.O_WRONLY, func(f vfs.File) error {
			_, err := f.WriteAt(p.Data, p.Position)
			return err
		})
	})
	report, err := c.run(dir)
	if err != nil {
		return report, err
	}
	// After the death of a process the entries are present, but only in the kernel's cache.
	for _, s := range c.segments {
		commit.SyncFile(s.path)
	}
	return report, commit.Run()
}

// Reset is Remove, but leaves both files without entries. At no moment is either one missing or blank, so [Exists] holds.
func Reset(dir string, commit *vfs.Commit) error {
	block := make([]byte, vfs.BlockSize)
	copy(block, spentMark)
	for _, name := range logdir.JournalFiles {
		if err := commit.Replace(filepath.Join(dir, name), block); err != nil {
			return err
		}
	}
	return commit.Run()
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

// maxGatheredBytes bounds the entries that wait to be compared.
const maxGatheredBytes = 8 << 20

// comparison holds entries against their segments. It gathers those that adjoin, as a read for each would take seconds.
type comparison struct {
	fs       vfs.FS
	missing  func(Patch) error
	logs     map[kafka.Partition]*comparedLog
	segments []*comparedSegment // Those that an entry applies to.
	gathered int
	found    []byte // Scratch space for what a segment holds.
}

type comparedLog struct {
	Outcome
	files    *layout.Files // Nil until an entry names the log.
	segments map[int64]*comparedSegment
}

type comparedSegment struct {
	log  *Outcome
	path string
	size int64 // With the entries so far.

	// The entries that are gathered lie end to end from position on.
	position int64
	batches  []byte
	lengths  []int
}

func newComparison(fsys vfs.FS, logs []logdir.Found, missing func(Patch) error) *comparison {
	c := &comparison{fs: fsys, missing: missing, logs: map[kafka.Partition]*comparedLog{}}
	for _, found := range logs {
		c.logs[found.Partition] = &comparedLog{Outcome: Outcome{Partition: found.Partition, Dir: found.Path}}
	}
	return c
}

func (c *comparison) run(dir string) (report Report, err error) {
	if report.Damage, err = Scan(c.fs, dir, c.add); err == nil {
		err = c.compareAll()
	}
	for _, p := range slices.SortedFunc(maps.Keys(c.logs), kafka.Partition.Compare) {
		if o := c.logs[p].Outcome; o.Present+o.Missing+o.Void > 0 {
			report.Logs = append(report.Logs, o)
		}
	}
	return report, err
}

func (c *comparison) add(e Stored) error {
	log := c.logs[e.Partition]
	if log == nil {
		log = &comparedLog{Outcome: Outcome{Partition: e.Partition}}
		c.logs[e.Partition] = log
	}
	s, err := c.segmentOf(log, e.Entry)
	if err != nil {
		return err
	}
	// An entry beyond the end followed a large append that was not synced, so it was not acknowledged either.
	if s == nil || e.Position > s.size {
		log.Void++
		return nil
	}
	if e.Position != s.position+int64(len(s.batches)) {
		if err := c.compare(s); err != nil {
			return err
		}
		s.position = e.Position
	}
	s.batches, s.lengths = append(s.batches, e.Batches...), append(s.lengths, len(e.Batches))
	s.size = max(s.size, e.Position+int64(len(e.Batches)))
	c.gathered += len(e.Batches)
	if c.gathered < maxGatheredBytes {
		return nil
	}
	return c.compareAll()
}

// segmentOf returns nil if the entry is void.
func (c *comparison) segmentOf(log *comparedLog, e Entry) (*comparedSegment, error) {
	if log.Dir == "" {
		return nil, nil
	}
	if log.files == nil {
		files, err := layout.List(c.fs, log.Dir)
		if err != nil {
			return nil, err
		}
		log.files, log.segments = &files, map[int64]*comparedSegment{}
	}
	// A segment's name is on disk before its first entry, so one that is gone was deleted.
	if !e.Token.isIn(log.files) || !log.files.Has(e.Base, segment.LogSuffix) {
		return nil, nil
	}
	if s := log.segments[e.Base]; s != nil {
		return s, nil
	}
	path := segment.Path(log.Dir, e.Base, segment.LogSuffix)
	info, err := c.fs.Stat(path)
	if err != nil {
		return nil, err
	}
	s := &comparedSegment{log: &log.Outcome, path: path, size: info.Size}
	log.segments[e.Base], c.segments = s, append(c.segments, s)
	return s, nil
}

func (c *comparison) compareAll() error {
	for _, s := range c.segments {
		if err := c.compare(s); err != nil {
			return err
		}
	}
	return nil
}

// compare deals with the entries that are gathered for a segment.
func (c *comparison) compare(s *comparedSegment) error {
	position, batches, lengths := s.position, s.batches, s.lengths
	if len(batches) == 0 {
		return nil
	}
	s.position, s.batches, s.lengths = position+int64(len(batches)), nil, nil
	c.gathered -= len(batches)
	found, err := c.read(s.path, position, len(batches))
	if err != nil {
		return err
	}
	at, from, to := 0, len(batches), 0
	for _, length := range lengths {
		end := at + length
		if end <= len(found) && bytes.Equal(found[at:end], batches[at:end]) {
			s.log.Present++
		} else {
			s.log.addMissing(batches[at:end])
			from, to = min(from, at), end
		}
		at = end
	}
	if from >= to {
		return nil
	}
	return c.missing(Patch{Path: s.path, Position: position + int64(from), Data: batches[from:to]})
}

// read returns fewer bytes at the end of the file.
func (c *comparison) read(path string, position int64, length int) ([]byte, error) {
	c.found = slices.Grow(c.found[:0], length)
	err := vfs.With(c.fs, path, os.O_RDONLY, func(f vfs.File) error {
		n, err := f.ReadAt(c.found[:length], position)
		c.found = c.found[:n]
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	return c.found, err
}
