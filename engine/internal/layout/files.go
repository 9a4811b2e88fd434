// Package layout lists a partition's directory, and judges what its files say of records that
// are missing. Recovery and repair both go by it, so that they agree on what is damage.
package layout

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

var (
	// IndexSuffixes are those of the files that can be rebuilt from a segment's batches.
	IndexSuffixes = []string{segment.OffsetIndexSuffix, segment.TimeIndexSuffix, segment.AbortIndexSuffix}
	// SegmentSuffixes has the file of batches first.
	SegmentSuffixes = append([]string{segment.LogSuffix}, IndexSuffixes...)
)

// File is one that is named by an offset.
type File struct {
	Offset int64
	Suffix string // All that follows the offset, such as ".log.swap".
}

// Files is the listing of a partition's directory. Names that it does not know are left out.
type Files struct {
	// These are set if the directory has logdir.IncompleteFile, logdir.ShortFile and logdir.DamageFile.
	Incomplete, Short, Damaged bool
	// Orphans are the indexes whose segment was neither there nor being deleted, by rising offset.
	Orphans []File

	bySuffix map[string][]int64 // Rising.
}

// List reads a partition's directory, and changes nothing.
func List(fsys vfs.FS, dir string) (Files, error) {
	entries, err := fsys.ReadDir(dir)
	f := Files{bySuffix: map[string][]int64{}}
	for _, entry := range entries {
		if offset, suffix, ok := segment.ParseName(entry.Name); ok && !entry.IsDir {
			f.Add(offset, suffix)
		}
		f.Incomplete = f.Incomplete || entry.Name == logdir.IncompleteFile
		f.Damaged = f.Damaged || entry.Name == logdir.DamageFile
		f.Short = f.Short || entry.Name == logdir.ShortFile
	}
	for _, suffix := range IndexSuffixes {
		for _, base := range f.Offsets(suffix) {
			// The batches are renamed first. If the index has a deleted namesake too, those are a predecessor's files.
			deleting := f.Has(base, segment.LogSuffix+logdir.DeletedStage) && !f.Has(base, suffix+logdir.DeletedStage)
			if !f.Has(base, segment.LogSuffix) && !deleting {
				f.Orphans = append(f.Orphans, File{base, suffix})
			}
		}
	}
	slices.SortStableFunc(f.Orphans, func(a, b File) int { return cmp.Compare(a.Offset, b.Offset) })
	return f, err
}

// Suffixes yields those that occur, in order.
func (f *Files) Suffixes() iter.Seq[string] {
	return slices.Values(slices.Sorted(maps.Keys(f.bySuffix)))
}

// Offsets returns those of the files with a suffix, rising.
func (f *Files) Offsets(suffix string) []int64 { return f.bySuffix[suffix] }

// Has reports whether a file is listed.
func (f *Files) Has(offset int64, suffix string) bool {
	_, found := slices.BinarySearch(f.bySuffix[suffix], offset)
	return found
}

// Add lists a file.
func (f *Files) Add(offset int64, suffix string) {
	if i, found := slices.BinarySearch(f.bySuffix[suffix], offset); !found {
		f.bySuffix[suffix] = slices.Insert(f.bySuffix[suffix], i, offset)
	}
}

// Drop takes out of the listing the files with a suffix whose offsets doomed selects.
func (f *Files) Drop(suffix string, doomed func(offset int64) bool) {
	if len(f.bySuffix[suffix]) > 0 {
		f.bySuffix[suffix] = slices.DeleteFunc(f.bySuffix[suffix], doomed)
	}
}
