package producers

import (
	"slices"
	"sync"

	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// SnapshotFiles lists the snapshots in a partition's directory. One goroutine at a time may change it.
type SnapshotFiles struct {
	segments *segments.Set

	mu      sync.Mutex // Never held during I/O.
	offsets []int64    // Rising, and never changed in place.
}

// Offsets returns where there are snapshots, rising.
func (f *SnapshotFiles) Offsets() []int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.offsets
}

func (f *SnapshotFiles) set(offsets []int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.offsets = offsets
}

// Has reports whether there is a snapshot at offset.
func (f *SnapshotFiles) Has(offset int64) bool {
	_, found := slices.BinarySearch(f.Offsets(), offset)
	return found
}

// Path returns the name of a snapshot's file.
func (f *SnapshotFiles) Path(offset int64) string {
	return f.segments.Path(offset, logdir.SnapshotSuffix)
}

// Add lists files that have been written or found.
func (f *SnapshotFiles) Add(offsets ...int64) {
	all := slices.Concat(f.Offsets(), offsets)
	slices.Sort(all)
	f.set(slices.Compact(all))
}

// Remove erases the snapshots that doomed selects, and syncs nothing.
func (f *SnapshotFiles) Remove(doomed func(offset int64) bool) (err error) {
	f.set(slices.DeleteFunc(slices.Clone(f.Offsets()), func(offset int64) bool {
		if err != nil || !doomed(offset) {
			return false
		}
		err = vfs.RemoveIfPresent(f.segments.FS, f.Path(offset))
		return err == nil
	}))
	return err
}

// DropAbove durably erases the snapshots above offset.
func (f *SnapshotFiles) DropAbove(offset int64) error {
	before := len(f.Offsets())
	if err := f.Remove(func(at int64) bool { return at > offset }); err != nil || len(f.Offsets()) == before {
		return err
	}
	return f.segments.SyncDir()
}
